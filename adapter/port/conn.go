package port

import (
	"bytes"
	"net"
	"sync/atomic"
	"time"
)

type protocol int

const (
	undecided protocol = iota
	silence
	plainHTTP
	secureHTTP
	telnet
	binary
)

const (
	sniffBytes   = 512
	tlsHandshake = 0x16
	// writeBytes is the part of a reply that a client must take within its patience.
	writeBytes = 256 << 10
)

// classify tells a protocol from the first bytes of a connection.
//
// A stock TSD takes all that does not start with a capital for telnet. That
// would let a web page send it commands, inside a request with a lower-case
// method or inside a binary handshake. Browsers do turn the method "put" into
// capitals.
func classify(first []byte) protocol {
	line, _, whole := bytes.Cut(first, []byte("\n"))
	_, rest, _ := bytes.Cut(line, []byte(" "))
	c := first[0]
	switch {
	case c == tlsHandshake:
		return secureHTTP
	case 'A' <= c && c <= 'Z':
		return plainHTTP
	case c == ' ' || c == '\t' || c == '\r' || c == '\n' || bytes.HasPrefix(line, []byte("put ")):
		return telnet
	case c < ' ':
		return binary
	case c >= 0x80: // A byte-order mark. No HTTP method starts so.
		return telnet
	case bytes.HasPrefix(rest, []byte("/")):
		return plainHTTP
	case whole || len(rest) > 0:
		return telnet
	case len(first) == sniffBytes:
		return plainHTTP
	}
	return undecided
}

// conn is an accepted connection. It gives back the bytes that were sniffed.
type conn struct {
	net.Conn
	unread   []byte
	patience time.Duration // 0 leaves write deadlines to the user
	open     *atomic.Int64
	closed   atomic.Bool
}

func (c *conn) sniff() protocol {
	buffer := make([]byte, sniffBytes)
	for {
		n, err := c.Conn.Read(buffer[len(c.unread):])
		c.unread = buffer[:len(c.unread)+n]
		if len(c.unread) == 0 {
			return silence
		}
		if spoken := classify(c.unread); spoken != undecided {
			return spoken
		}
		if err != nil {
			return telnet // One word, and no more to come.
		}
	}
}

func (c *conn) Read(p []byte) (int, error) {
	if len(c.unread) == 0 {
		return c.Conn.Read(p)
	}
	n := copy(p, c.unread)
	c.unread = c.unread[n:]
	return n, nil
}

// Write bounds a client's slowness, where a deadline for the whole reply would
// also cut off a long export.
func (c *conn) Write(p []byte) (int, error) {
	if c.patience == 0 {
		return c.Conn.Write(p)
	}
	written := 0
	for written < len(p) {
		_ = c.SetWriteDeadline(time.Now().Add(c.patience))
		n, err := c.Conn.Write(p[written:min(len(p), written+writeBytes)])
		written += n
		if err != nil {
			return written, err
		}
	}
	return written, nil
}

func (c *conn) Close() error {
	// If the count fell first, a new connection could take one descriptor too many.
	err := c.Conn.Close()
	wasClosed := c.closed.Swap(true)
	if !wasClosed {
		c.open.Add(-1)
	}
	return err
}

// CloseWrite lets net/http deliver a refusal to a client that is still sending.
func (c *conn) CloseWrite() error { return closeWrite(c.Conn) }

func closeWrite(c net.Conn) error {
	if half, ok := c.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return nil
}
