package kerberos

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"time"
)

const (
	preamble = "HBas\x00\x51"

	statusRefused = 1
	// switchToSimple, in place of a length, is the answer of a server without Kerberos.
	switchToSimple = -88
	// maxLoginBytes bounds what is read from a server that has not proved who it is.
	maxLoginBytes = 64 << 10
)

var errNotSecured = errors.New("the server does not use Kerberos, and promtsd never falls back to simple authentication")

// Secure logs in on a new socket, and verifies the server. The connection's header comes next.
// The result is a *Conn, or the socket itself if only authentication was agreed.
func (c *Client) Secure(ctx context.Context, socket net.Conn, ticket *Ticket) (net.Conn, error) {
	stop := context.AfterFunc(ctx, func() {
		_ = socket.SetDeadline(time.Now()) // It fails only if the socket is closed, which ends the wait too.
	})
	secured, err := c.negotiate(socket, ticket)
	interrupted := !stop()
	if interrupted {
		return nil, context.Cause(ctx)
	}
	return secured, err
}

func (c *Client) negotiate(socket net.Conn, ticket *Ticket) (net.Conn, error) {
	request, authenticator, err := ticket.request()
	if err != nil {
		return nil, err
	}
	reply, err := exchange(socket, appendSized([]byte(preamble), request))
	if errors.As(err, new(refusal)) {
		c.expireSoon(ticket)
		return nil, fmt.Errorf(
			"the server refuses a ticket for %s (check --hbase.server-principal, its keytab and its clock): %w",
			ticket.server, err)
	}
	if err != nil {
		return nil, err
	}
	in, out, err := ticket.verify(reply, authenticator)
	if err != nil {
		return nil, fmt.Errorf("the server did not prove that it is %s: %w", ticket.server, err)
	}

	token, err := exchange(socket, appendSized(nil, nil))
	if err != nil {
		return nil, err
	}
	offer, err := in.unwrap(token, false)
	if err != nil {
		return nil, err
	}
	if len(offer) != 4 {
		return nil, errBadToken
	}
	chosen, err := c.options.Protection.choose(Protection(offer[0]))
	if err != nil {
		return nil, err
	}
	const bufferSize = "\x01\x00\x00"
	choice := out.wrap(nil, false, []byte{byte(chosen)}, []byte(bufferSize))
	if _, err := socket.Write(appendSized(nil, choice)); err != nil {
		return nil, err
	}
	if chosen == Authentication {
		return socket, nil
	}
	return &Conn{Conn: socket, sealed: chosen == Privacy, from: bufio.NewReaderSize(socket, 16<<10), in: in, out: out}, nil
}

// exchange sends one step of the login, and returns the server's token.
func exchange(socket net.Conn, step []byte) ([]byte, error) {
	if _, err := socket.Write(step); err != nil {
		return nil, err
	}
	status, err := readInt(socket)
	switch {
	case err != nil:
		return nil, fmt.Errorf("the Kerberos login broke off: %w", err)
	case status == statusRefused:
		return nil, readRefusal(socket)
	case status != 0:
		return nil, errBadToken
	}
	return readSized(socket)
}

// refusal is a server's reason for ending a login.
type refusal string

func (r refusal) Error() string { return string(r) }

func readRefusal(from io.Reader) error {
	_, err := readSized(from) // The exception's class adds nothing.
	if err != nil {
		return err
	}
	message, err := readSized(from)
	if err != nil {
		return err
	}
	line, _, _ := strings.Cut(string(message), "\n")
	return refusal(fmt.Sprintf("%.300q", line))
}

func appendSized(to, data []byte) []byte {
	return append(binary.BigEndian.AppendUint32(to, uint32(len(data))), data...)
}

func readSized(from io.Reader) ([]byte, error) {
	size, err := readInt(from)
	switch {
	case err != nil:
		return nil, err
	case size == switchToSimple:
		return nil, errNotSecured
	case size < 0 || size > maxLoginBytes:
		return nil, errBadToken
	}
	data := make([]byte, size)
	_, err = io.ReadFull(from, data)
	return data, err
}

func readInt(from io.Reader) (int, error) {
	var word [4]byte
	_, err := io.ReadFull(from, word[:])
	return int(int32(binary.BigEndian.Uint32(word[:]))), err
}
