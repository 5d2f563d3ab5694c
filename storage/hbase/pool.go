package hbase

import (
	"context"
	"errors"
	"sync"

	"golang.org/x/sync/singleflight"

	"github.com/promtsd/promtsd/internal/retry"
)

var errClosed = retry.Permanent(errors.New("the HBase client is closed"))

var errOldRoutes = errors.New("the regions have not been looked up since their server began to answer")

// connPool keeps one connection to each endpoint, and replaces those that have closed.
type connPool struct {
	zooKeeper zooKeeper
	dialer    dialer

	// alive ends at close. Work that callers share runs under it, so that one
	// caller's cancellation fails no other.
	alive  context.Context
	cancel context.CancelCauseFunc
	dials  singleflight.Group

	mu    sync.Mutex
	conns map[endpoint]*conn
}

func newConnPool(zooKeeper zooKeeper, dialer dialer) *connPool {
	p := &connPool{zooKeeper: zooKeeper, dialer: dialer, conns: map[endpoint]*conn{}}
	p.alive, p.cancel = context.WithCancelCause(context.Background())
	return p
}

// regionServer returns the connection to a server that the routes name. A server that wakes
// from a long pause still answers for regions that it has lost, so routes are
// believed only if the server has been answering ever since they were looked up.
func (p *connPool) regionServer(ctx context.Context, routes *routes, addr string) (*conn, error) {
	c, err := p.connect(ctx, endpoint{addr, regionService})
	if err == nil && routes.asked.Before(c.awakeSince) {
		return nil, errOldRoutes
	}
	return c, err
}

// master returns the connection to the master that ZooKeeper names now.
func (p *connPool) master(ctx context.Context) (*conn, error) {
	if err := context.Cause(p.alive); err != nil {
		return nil, err
	}
	addr, err := p.zooKeeper.locate(ctx, masterZnode)
	if err != nil {
		return nil, err
	}
	return p.connect(ctx, endpoint{addr, masterService})
}

func (p *connPool) connect(ctx context.Context, to endpoint) (*conn, error) {
	if c := p.openConn(to); c != nil {
		return c, nil
	}
	return share(ctx, &p.dials, to.addr+to.service, func() (*conn, error) { return p.reconnect(to) })
}

// openConn returns nil unless the pool has an open connection to the endpoint.
func (p *connPool) openConn(to endpoint) *conn {
	p.mu.Lock()
	defer p.mu.Unlock()
	c := p.conns[to]
	if c != nil && c.closedBy.Load() != nil {
		return nil
	}
	return c
}

func (p *connPool) reconnect(to endpoint) (*conn, error) {
	if c := p.openConn(to); c != nil {
		return c, nil // Another caller's dial has just ended.
	}
	c, err := p.dialer.dial(p.alive, to)
	p.mu.Lock()
	defer p.mu.Unlock()
	if closed := context.Cause(p.alive); closed != nil {
		if c != nil {
			c.close(closed)
		}
		return nil, closed
	}
	if err != nil {
		return nil, err
	}
	c.noteAwake(p.conns[to])
	p.conns[to] = c
	return c, nil
}

func (p *connPool) close() {
	p.cancel(errClosed)
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, c := range p.conns {
		c.close(errClosed)
	}
}

// share runs work once for all who ask under one key at the same time.
func share[T any](ctx context.Context, group *singleflight.Group, key string, work func() (T, error)) (T, error) {
	select {
	case result := <-group.DoChan(key, func() (any, error) { return work() }):
		return result.Val.(T), result.Err
	case <-ctx.Done():
		var none T
		return none, context.Cause(ctx)
	}
}
