package hbase

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"strings"
	"time"

	"github.com/tsuna/gohbase/pb"
)

const (
	// user is the name under which HBase's access control sees us.
	user        = "promtsd"
	dialTimeout = 3 * time.Second
)

var errKerberos = errors.New("the cluster requires Kerberos authentication, which promtsd does not support")

// connect returns the connection to a region server.
func (s *Store) connect(ctx context.Context, addr string) (*conn, error) {
	return s.connectTo(ctx, endpoint{addr, regionService})
}

func (s *Store) connectToMaster(ctx context.Context) (*conn, error) {
	if err := context.Cause(s.alive); err != nil {
		return nil, err
	}
	addr, err := s.zooKeeper.locate(ctx, masterZnode)
	if err != nil {
		return nil, err
	}
	return s.connectTo(ctx, endpoint{addr, masterService})
}

func (s *Store) connectTo(ctx context.Context, to endpoint) (*conn, error) {
	if c := s.openConn(to); c != nil {
		return c, nil
	}
	return share(ctx, &s.dials, to.addr+to.service, func() (*conn, error) {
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
	c, err := s.greet(ctx, to)
	switch {
	case err == nil:
		return c, nil
	case ctx.Err() != nil:
		err = context.Cause(ctx)
	case isException(err, "AccessDeniedException") && strings.Contains(err.Error(), "Authentication is required"):
		err = permanent{errKerberos}
	}
	return nil, fmt.Errorf("cannot reach the HBase server %s: %w", to.addr, err)
}

// greet opens a connection. A server that accepts it says nothing, so a ping follows.
func (s *Store) greet(ctx context.Context, to endpoint) (*conn, error) {
	socket, err := new(net.Dialer).DialContext(ctx, "tcp", to.addr)
	if err != nil {
		return nil, err
	}
	header := encode(&pb.ConnectionHeader{
		UserInfo:            &pb.UserInformation{EffectiveUser: new(user)},
		ServiceName:         &to.service,
		CellBlockCodecClass: new("org.apache.hadoop.hbase.codec.KeyValueCodec"),
	})
	const simplePreamble = "HBas\x00\x50"
	greeting := append(binary.BigEndian.AppendUint32([]byte(simplePreamble), uint32(len(header))), header...)
	if _, err := socket.Write(greeting); err != nil {
		_ = socket.Close() // The first error is the cause.
		return nil, err
	}
	c := newConn(to, socket, s.logger)
	if err := c.ping(ctx); err != nil {
		c.close(errClosed)
		return nil, err
	}
	return c, nil
}
