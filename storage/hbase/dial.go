package hbase

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strings"
	"time"

	"github.com/tsuna/gohbase/pb"

	"github.com/promtsd/promtsd/internal/retry"
	"github.com/promtsd/promtsd/storage/hbase/kerberos"
)

const (
	// user is the name under which HBase's access control sees us, without Kerberos.
	user        = "promtsd"
	dialTimeout = 3 * time.Second
)

var errKerberos = errors.New("the cluster requires Kerberos authentication: " +
	"give --hbase.keytab, or --hbase.principal after kinit")

// dialer opens connections and logs in on them.
type dialer struct {
	// kerberos is nil for simple authentication.
	kerberos *kerberos.Client
	logger   *slog.Logger
}

func (d dialer) dial(ctx context.Context, to endpoint) (*conn, error) {
	// A slow KDC must not use up the time that the server has to answer.
	ticket, err := d.ticketFor(ctx, to)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, dialTimeout, fmt.Errorf("no answer within %s", dialTimeout))
	defer cancel()
	c, err := d.greet(ctx, to, ticket)
	switch {
	case err == nil:
		return c, nil
	case ctx.Err() != nil:
		err = context.Cause(ctx)
	case isException(err, "AccessDeniedException") && strings.Contains(err.Error(), "Authentication is required"):
		err = retry.Permanent(errKerberos)
	}
	return nil, fmt.Errorf("cannot reach the HBase server %s: %w", to.addr, err)
}

// ticketFor returns nil without Kerberos.
func (d dialer) ticketFor(ctx context.Context, to endpoint) (*kerberos.Ticket, error) {
	if d.kerberos == nil {
		return nil, nil
	}
	host, _, err := net.SplitHostPort(to.addr)
	if err != nil {
		return nil, err
	}
	return d.kerberos.Ticket(ctx, host)
}

// greet opens a connection. A server that accepts it says nothing, so a ping follows.
func (d dialer) greet(ctx context.Context, to endpoint, ticket *kerberos.Ticket) (*conn, error) {
	socket, err := new(net.Dialer).DialContext(ctx, "tcp", to.addr)
	if err != nil {
		return nil, err
	}
	introduced, err := d.introduce(ctx, socket, to.service, ticket)
	if err != nil {
		_ = socket.Close() // The first error is the cause.
		return nil, err
	}
	c := newConn(to, streamOf(introduced), d.logger)
	if err := c.ping(ctx); err != nil {
		c.close(errClosed)
		return nil, err
	}
	return c, nil
}

// introduce says who we are and which service we want, and returns the socket for calls.
func (d dialer) introduce(ctx context.Context, socket net.Conn, service string, ticket *kerberos.Ticket) (net.Conn, error) {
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
		socket, err = d.kerberos.Secure(ctx, socket, ticket)
		if err != nil {
			return nil, err
		}
	}
	encoded := encode(header)
	greeting = binary.BigEndian.AppendUint32(greeting, uint32(len(encoded)))
	_, err = socket.Write(append(greeting, encoded...))
	return socket, err
}
