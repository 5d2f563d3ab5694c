package hbase

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/tsuna/gohbase/hrpc"
	rpc "github.com/tsuna/gohbase/region"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"
)

// A slow server and a mute one look alike to one call. So a call that has
// waited for quietTime has the connection pinged, and the connection is closed
// if nothing at all arrives within pingTimeout.
const (
	quietTime   = time.Second
	pingTimeout = 5 * time.Second
	// callTimeout ends a call that a responsive server never answers.
	callTimeout = 20 * time.Second
	// scanTimeout does so for a scan, whose heartbeats come every 30 s by default.
	scanTimeout = 2 * time.Minute
)

// endpoint is one service of one server.
type endpoint struct {
	addr    string
	service rpc.ClientType
}

// conn is a connection. Once closed it stays so, and the Store makes another.
type conn struct {
	endpoint
	store  *Store
	client hrpc.RegionClient

	closedBy atomic.Pointer[error]
	closed   chan struct{}
	replies  atomic.Uint64
	pinging  atomic.Bool
	// manyConditions is whether a Multi can carry a condition for each row. It
	// is known once probed is set.
	probed, manyConditions atomic.Bool
}

// call is one request, in the form that gohbase sends. It owns its bytes, so it
// can outlive a caller that gives up.
type call struct {
	hrpc.Call // Only for routing, which a connection never asks for.

	method   string
	timeout  time.Duration
	request  emptypb.Empty // Its unknown fields are the marshalled request.
	response proto.Message
	// cells and replyCells are the cell blocks that follow the two messages.
	cells, replyCells []byte
	result            chan hrpc.RPCResult
}

func newCall(method string, request, response proto.Message) (*call, error) {
	c := &call{method: method, timeout: callTimeout, response: response, result: make(chan hrpc.RPCResult, 1)}
	encoded, err := proto.Marshal(request)
	if err != nil {
		return nil, permanent{fmt.Errorf("encode a %s request: %w", method, err)}
	}
	c.request.ProtoReflect().SetUnknown(encoded)
	return c, nil
}

func (c *call) Name() string                    { return c.method }
func (c *call) ToProto() proto.Message          { return &c.request }
func (c *call) NewResponse() proto.Message      { return c.response }
func (c *call) ResultChan() chan hrpc.RPCResult { return c.result }
func (c *call) CellBlocksEnabled() bool         { return len(c.cells) > 0 }

// Context never ends, so that gohbase does not drop the call's result.
func (c *call) Context() context.Context { return context.Background() }

func (c *call) SerializeCellBlocks() (proto.Message, [][]byte, uint32) {
	return &c.request, [][]byte{c.cells}, uint32(len(c.cells))
}

func (c *call) DeserializeCellBlocks(_ proto.Message, cells []byte) (uint32, error) {
	c.replyCells = cells
	return uint32(len(cells)), nil
}

// ask sends a request that carries no cells and expects none.
func (c *conn) ask(ctx context.Context, method string, request, response proto.Message) error {
	call, err := newCall(method, request, response)
	if err != nil {
		return err
	}
	return c.send(ctx, call)
}

// send makes a call and waits for its reply.
func (c *conn) send(ctx context.Context, call *call) error {
	if ctx.Err() != nil {
		return fmt.Errorf("%s: %w", c.addr, context.Cause(ctx))
	}
	// The write has no deadline, and blocks until the connection is closed if
	// the server has stopped reading.
	written := make(chan struct{})
	go func() {
		c.client.QueueRPC(call)
		close(written)
	}()
	deadline := time.Now().Add(call.timeout)
	abandoned, err := c.await(ctx, call, deadline)
	if abandoned {
		// Keep watch, or impatient callers would never expose a mute server.
		go c.await(context.Background(), call, deadline) //nolint:errcheck // Nobody is left to tell.
	}
	if err != nil {
		return fmt.Errorf("%s: %w", c.addr, err)
	}
	<-written // The caller may now reuse the cells.
	return nil
}

func (c *conn) await(ctx context.Context, call *call, deadline time.Time) (abandoned bool, err error) {
	quiet := time.NewTimer(quietTime)
	defer quiet.Stop()
	for {
		select {
		case result := <-call.result:
			return false, c.outcome(result.Error)
		case <-c.closed: // gohbase loses a call whose reply is arriving just then.
			return false, *c.closedBy.Load()
		case <-ctx.Done():
			return true, context.Cause(ctx)
		case <-quiet.C:
			if time.Now().After(deadline) {
				c.close(fmt.Errorf("no reply to a %s request within %s", call.method, call.timeout))
			} else if c.pinging.CompareAndSwap(false, true) {
				go c.checkAlive()
			}
			quiet.Reset(quietTime)
		}
	}
}

func (c *conn) outcome(err error) error {
	if err == nil {
		c.replies.Add(1)
		return nil
	}
	cause := asException(err)
	if errors.As(err, new(rpc.ServerError)) {
		// gohbase has closed the connection, and tells only its log why.
		if cause == nil {
			cause = errors.New("the connection was lost")
		}
		c.close(cause)
		return *c.closedBy.Load()
	}
	c.replies.Add(1)
	if cause == nil {
		return err
	}
	return cause
}

func (c *conn) checkAlive() {
	defer c.pinging.Store(false)
	before := c.replies.Load()
	ctx, cancel := context.WithTimeout(context.Background(), pingTimeout)
	defer cancel()
	if c.ping(ctx) != nil && c.replies.Load() == before {
		c.close(fmt.Errorf("the server has been mute for %s", pingTimeout))
	}
}

// ping makes a call that does nothing.
func (c *conn) ping(ctx context.Context) error {
	method := "Multi"
	if c.service == rpc.MasterClient {
		method = "IsMasterRunning"
	}
	return c.ask(ctx, method, new(emptypb.Empty), new(emptypb.Empty))
}

// close fails the calls in flight with the cause.
func (c *conn) close(cause error) {
	if c.closedBy.CompareAndSwap(nil, &cause) {
		if c.replies.Load() > 0 && !errors.Is(cause, errClosed) {
			c.store.logger.Warn("Dropped a connection to HBase", "server", c.addr, "cause", cause)
		}
		close(c.closed)
		c.client.Close()
	}
}
