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

	"github.com/promtsd/promtsd/storage/hbase/kerberos"
)

const (
	// user is the name under which HBase's access control sees us, without Kerberos.
	user        = "promtsd"
	dialTimeout = 3 * time.Second
)

var errKerberos = errors.New("the cluster requires Kerberos authentication: give --hbase.keytab, or --hbase.principal after kinit")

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
			c.noteAwake(s.conns[to])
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
		return nil
	}
	return c
}

func (s *Store) dial(to endpoint) (*conn, error) {
	// A slow KDC must not use up the time that the server has to answer.
	ticket, err := s.ticketFor(to)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeoutCause(s.alive, dialTimeout, fmt.Errorf("no answer within %s", dialTimeout))
	defer cancel()
	c, err := s.greet(ctx, to, ticket)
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

// ticketFor returns nil without Kerberos.
func (s *Store) ticketFor(to endpoint) (*kerberos.Ticket, error) {
	if s.kerberos == nil {
		return nil, nil
	}
	host, _, err := net.SplitHostPort(to.addr)
	if err != nil {
		return nil, err
	}
	return s.kerberos.Ticket(s.alive, host)
}

// greet opens a connection. A server that accepts it says nothing, so a ping follows.
func (s *Store) greet(ctx context.Context, to endpoint, ticket *kerberos.Ticket) (*conn, error) {
	socket, err := new(net.Dialer).DialContext(ctx, "tcp", to.addr)
	if err != nil {
		return nil, err
	}
	stream, err := s.introduce(ctx, socket, to.service, ticket)
	if err != nil {
		_ = socket.Close() // The first error is the cause.
		return nil, err
	}
	c := newConn(to, stream, s.logger)
	if err := c.ping(ctx); err != nil {
		c.close(errClosed)
		return nil, err
	}
	return c, nil
}

// introduce says who we are and which service we want, and returns the stream for calls.
func (s *Store) introduce(ctx context.Context, socket net.Conn, service string, ticket *kerberos.Ticket) (net.Conn, error) {
	header := &pb.ConnectionHeader{
		ServiceName:         &service,
		CellBlockCodecClass: new("org.apache.hadoop.hbase.codec.KeyValueCodec"),
	}
	var greeting []byte
	var err error
	if ticket == nil {
		const simplePreamble = "HBas\x00\x50"
		greeting = []byte(simplePreamble)
		header.UserInfo = &pb.UserInformation{EffectiveUser: new(user)}
	} else {
		// The ticket names the user. A name in the header would count as impersonation.
		socket, err = s.kerberos.Secure(ctx, socket, ticket)
		if err != nil {
			return nil, err
		}
	}
	encoded := encode(header)
	greeting = binary.BigEndian.AppendUint32(greeting, uint32(len(encoded)))
	_, err = socket.Write(append(greeting, encoded...))
	return socket, err
}
