package hbase

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"time"

	rpc "github.com/tsuna/gohbase/region"
	"github.com/tsuna/gohbase/zk"
)

const (
	// user is the name under which HBase's access control sees us.
	user        = "promtsd"
	dialTimeout = 3 * time.Second
	// gohbase's read timeout misses a mute server and can cut an idle
	// connection, so it is put out of reach and conn keeps its own watch.
	noReadTimeout = 10 * 365 * 24 * time.Hour
)

var errKerberos = errors.New("the cluster requires Kerberos authentication, which promtsd does not support")

// connect returns the connection to a region server.
func (s *Store) connect(ctx context.Context, addr string) (*conn, error) {
	return s.connectTo(ctx, endpoint{addr, rpc.RegionClient})
}

func (s *Store) connectToMaster(ctx context.Context) (*conn, error) {
	if err := context.Cause(s.alive); err != nil {
		return nil, err
	}
	addr, err := s.zooKeeper.locate(ctx, zk.Master)
	if err != nil {
		return nil, err
	}
	return s.connectTo(ctx, endpoint{addr, rpc.MasterClient})
}

func (s *Store) connectTo(ctx context.Context, to endpoint) (*conn, error) {
	if c := s.openConn(to); c != nil {
		return c, nil
	}
	return share(ctx, &s.dials, to.addr+string(to.service), func() (*conn, error) {
		if c := s.openConn(to); c != nil {
			return c, nil
		}
		c, err := s.dial(to)
		s.mu.Lock()
		defer s.mu.Unlock()
		if closed := context.Cause(s.alive); closed != nil {
			if c != nil {
				c.close(closed)
			}
			return nil, closed
		}
		if err == nil {
			s.conns[to] = c
		}
		return c, err
	})
}

func (s *Store) openConn(to endpoint) *conn {
	s.mu.Lock()
	defer s.mu.Unlock()
	c := s.conns[to]
	if c != nil && c.closedBy.Load() != nil {
		delete(s.conns, to)
		return nil
	}
	return c
}

func (s *Store) dial(to endpoint) (*conn, error) {
	ctx, cancel := context.WithTimeoutCause(s.alive, dialTimeout, fmt.Errorf("no answer within %s", dialTimeout))
	defer cancel()
	c := &conn{endpoint: to, store: s, closed: make(chan struct{}), client: rpc.NewClient(to.addr, to.service, 0, 0, user, noReadTimeout, nil)}
	err := c.client.Dial(ctx)
	if err == nil {
		err = c.ping(ctx)
	}
	if err == nil {
		return c, nil
	}
	c.close(errClosed)
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	} else if refusal := findRefusal(ctx, to.addr); refusal != nil {
		err = refusal
	}
	return nil, fmt.Errorf("cannot reach the HBase server %s: %w", to.addr, err)
}

// findRefusal connects once more to learn why a server would not have us, which
// gohbase does not pass on. It returns nil if the server gives no reason.
func findRefusal(ctx context.Context, addr string) error {
	socket, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
	if err != nil {
		return err
	}
	defer socket.Close()
	const simpleAuthPreamble = "HBas\x00\x50"
	if err := socket.SetDeadline(time.Now().Add(500 * time.Millisecond)); err != nil {
		return err
	}
	if _, err := io.WriteString(socket, simpleAuthPreamble); err != nil {
		return err
	}
	// A server that accepts the preamble says nothing, and the read times out.
	reply, _ := io.ReadAll(io.LimitReader(socket, 4096))
	if strings.Contains(string(reply), "Authentication is required") {
		return permanent{errKerberos}
	}
	return nil
}
