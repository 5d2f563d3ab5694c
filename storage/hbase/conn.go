package hbase

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/promtsd/promtsd/internal/retry"
)

// A slow server and a mute one look alike to one call. So a connection that has
// been silent for quietTime is pinged, past the server's queue, and it is closed if nothing
// at all arrives within pingTimeout. An idle one is too, so that none outlasts a long pause.
const (
	quietTime   = time.Second
	pingTimeout = 5 * time.Second
	maxSilence  = quietTime + pingTimeout
	// callTimeout ends a call that a responsive server never answers. It is that of HBase's own client.
	callTimeout = time.Minute
	// scanTimeout does so for a scan, whose heartbeats come every 30 s by default.
	scanTimeout = 2 * time.Minute
)

// The services that servers offer.
const (
	regionService = "ClientService"
	masterService = "MasterService"
)

// endpoint is one service of one server.
type endpoint struct{ addr, service string }

// conn is a connection. Once closed it stays so, and the pool makes another.
type conn struct {
	endpoint
	stream stream
	logger *slog.Logger
	// awakeSince is when the server began to answer, on this connection or those
	// before it, with no silence as long as maxSilence.
	awakeSince time.Time

	// outbox feeds the one goroutine that writes, so calls never interleave.
	outbox   chan *call
	closedBy atomic.Pointer[error]
	closed   chan struct{}
	// arrivals rises whenever bytes arrive.
	arrivals atomic.Uint64
	// manyConditions is whether a Multi can carry a condition for each row. It
	// is known once probed is set.
	probed, manyConditions atomic.Bool

	mu        sync.Mutex
	lastID    uint32
	pending   map[uint32]*call
	lastReply time.Time
}

// call is one request. It owns its bytes, so it can outlive a caller that gives up.
type call struct {
	method  string
	timeout time.Duration
	// urgent has the server's priority handlers take the call.
	urgent   bool
	request  []byte
	response proto.Message
	// cells and replyCells are the cell blocks that follow the two messages.
	cells, replyCells []byte

	sent    time.Time
	written chan struct{}
	reply   chan response
}

func newCall(method string, request, reply proto.Message) (*call, error) {
	encoded, err := proto.Marshal(request)
	if err != nil {
		return nil, retry.Permanent(fmt.Errorf("encode a %s request: %w", method, err))
	}
	return &call{
		method: method, timeout: callTimeout, request: encoded, response: reply,
		written: make(chan struct{}), reply: make(chan response, 1),
	}, nil
}

// newConn takes over a stream on which the connection's header has been sent.
func newConn(to endpoint, stream stream, logger *slog.Logger) *conn {
	c := &conn{
		endpoint: to, stream: stream, logger: logger,
		outbox: make(chan *call), closed: make(chan struct{}), pending: map[uint32]*call{},
	}
	// A large protected reply can be read only once it is whole, and until then the server is not mute.
	stream.OnProgress(c.noteArrival)
	go c.write()
	go c.read()
	go c.watch()
	return c
}

// ask sends a request that carries no cells and expects none.
func (c *conn) ask(ctx context.Context, method string, request, response proto.Message) error {
	call, err := newCall(method, request, response)
	if err != nil {
		return err
	}
	return c.send(ctx, call)
}

// send makes a call and waits for its reply. If that comes, the caller may reuse the cells.
func (c *conn) send(ctx context.Context, call *call) error {
	if err := c.exchange(ctx, call); err != nil {
		return fmt.Errorf("%s: %w", c.addr, err)
	}
	return nil
}

func (c *conn) exchange(ctx context.Context, call *call) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	select {
	case c.outbox <- call:
	case <-c.closed:
		return *c.closedBy.Load()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	// An abandoned call stays pending, since its reply may still come.
	select {
	case r := <-call.reply:
		if r.err != nil {
			return r.err
		}
		<-call.written
		call.replyCells = r.cells
		return proto.Unmarshal(r.message, call.response)
	case <-c.closed:
		return *c.closedBy.Load()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (c *conn) write() {
	for {
		select {
		case call := <-c.outbox:
			id := c.register(call)
			err := c.stream.WriteParts(requestFrame(id, call), call.cells)
			close(call.written)
			if err != nil {
				// A server that has refused us says why before it hangs up, and the reader is about to see that.
				time.AfterFunc(100*time.Millisecond, func() { c.close(fmt.Errorf("the connection was lost: %w", err)) })
				return
			}
		case <-c.closed:
			return
		}
	}
}

func (c *conn) register(call *call) (id uint32) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.lastID = c.lastID%math.MaxInt32 + 1 // Servers keep the negative IDs for themselves.
	call.sent = time.Now()
	c.pending[c.lastID] = call
	return c.lastID
}

func (c *conn) noteArrival() { c.arrivals.Add(1) }

func (c *conn) read() {
	from := bufio.NewReaderSize(c.stream, 64<<10)
	for {
		r, err := readResponse(from, c.noteArrival)
		if err != nil {
			c.close(fmt.Errorf("the connection was lost: %w", err))
			return
		}
		c.mu.Lock()
		call := c.pending[r.id]
		delete(c.pending, r.id)
		c.lastReply = time.Now()
		c.mu.Unlock()
		switch {
		case call != nil:
			call.reply <- r
		case r.err != nil: // It is about the connection.
			c.close(r.err)
		default:
			c.close(errBadFrame)
		}
	}
}

// watch closes the connection if the server goes mute, or never answers a call.
func (c *conn) watch() {
	ticker := time.NewTicker(quietTime / 2)
	defer ticker.Stop()
	arrivals := c.arrivals.Load()
	silentSince := time.Now()
	pinged := false
	for {
		select {
		case <-ticker.C:
		case <-c.closed:
			return
		}
		overdue := c.overdue()
		if now := c.arrivals.Load(); now != arrivals {
			arrivals = now
			silentSince = time.Now()
			pinged = false
		}
		silence := time.Since(silentSince)
		switch {
		case overdue != nil:
			c.close(overdue)
		case silence >= maxSilence && pinged:
			c.close(fmt.Errorf("the server has been mute for %s", pingTimeout))
		case silence >= quietTime && !pinged:
			// After a pause of this process, the server still gets its whole time.
			silentSince = time.Now().Add(-quietTime)
			pinged = true
			go c.ping(context.Background()) //nolint:errcheck // Only the silence counts.
		}
	}
}

// overdue returns an error if a call has waited too long for its reply.
func (c *conn) overdue() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, call := range c.pending {
		if time.Since(call.sent) > call.timeout {
			return fmt.Errorf("no reply to a %s request within %s", call.method, call.timeout)
		}
	}
	return nil
}

// noteAwake records that the server has just answered its first call. The previous connection may be nil.
func (c *conn) noteAwake(previous *conn) {
	c.awakeSince = time.Now()
	if previous == nil {
		return
	}
	previous.mu.Lock()
	defer previous.mu.Unlock()
	if time.Since(previous.lastReply) < maxSilence {
		c.awakeSince = previous.awakeSince
	}
}

// ping makes a call that does nothing.
func (c *conn) ping(ctx context.Context) error {
	method := "Multi"
	if c.service == masterService {
		method = "IsMasterRunning"
	}
	call, err := newCall(method, new(emptypb.Empty), new(emptypb.Empty))
	if err != nil {
		return err
	}
	call.urgent = true
	return c.send(ctx, call)
}

// close fails the calls in flight with the cause.
func (c *conn) close(cause error) {
	if !c.closedBy.CompareAndSwap(nil, &cause) {
		return
	}
	const refusalReads = 1 // A connection that read no more than this never served.
	if c.arrivals.Load() > refusalReads && !errors.Is(cause, errClosed) {
		c.logger.Warn("Dropped a connection to HBase", "server", c.addr, "cause", cause)
	}
	close(c.closed)
	_ = c.stream.Close() // Nothing more can be done with it.
}
