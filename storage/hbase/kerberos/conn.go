package kerberos

import (
	"bufio"
	"encoding/binary"
	"io"
	"net"
	"slices"
	"sync"
)

const (
	// maxTokenBytes matches the largest reply, because servers ignore the agreed size of a buffer.
	maxTokenBytes = 3<<29 + 1<<10
	// maxKeptBytes bounds each buffer that an idle connection holds.
	maxKeptBytes = 1 << 20
)

// Conn signs or seals a stream. One goroutine may read while others write.
type Conn struct {
	net.Conn
	sealed bool

	from             *bufio.Reader
	in               direction
	received, unread []byte
	readErr          error
	progress         func()

	// writing keeps tokens in the order of their sequence numbers.
	writing sync.Mutex
	out     direction
	sent    []byte
}

// OnProgress has progress called when bytes arrive that do not complete a token.
// It must come before the first Read.
func (c *Conn) OnProgress(progress func()) { c.progress = progress }

func (c *Conn) Write(data []byte) (int, error) {
	if err := c.WriteParts(data); err != nil {
		return 0, err
	}
	return len(data), nil
}

// WriteParts sends all the parts as one token.
func (c *Conn) WriteParts(parts ...[]byte) error {
	c.writing.Lock()
	defer c.writing.Unlock()
	frame := c.out.wrap(append(c.sent[:0], 0, 0, 0, 0), c.sealed, parts...)
	binary.BigEndian.PutUint32(frame, uint32(len(frame)-4))
	if cap(frame) <= maxKeptBytes {
		c.sent = frame
	}
	_, err := c.Conn.Write(frame)
	return err
}

// Read returns only data that has been verified. An error is final.
func (c *Conn) Read(into []byte) (int, error) {
	for len(c.unread) == 0 {
		if c.readErr != nil {
			return 0, c.readErr
		}
		c.unread, c.readErr = c.readToken()
	}
	n := copy(into, c.unread)
	c.unread = c.unread[n:]
	if len(c.unread) == 0 {
		c.unread = nil // A large token can now be collected.
	}
	return n, nil
}

func (c *Conn) readToken() ([]byte, error) {
	size, err := readInt(c.from)
	switch {
	case err != nil:
		return nil, err
	case size == statusRefused: // The last step of a login is answered only if it fails.
		return nil, readRefusal(c.from)
	case size < 0 || size > maxTokenBytes:
		return nil, errBadToken
	}
	token := slices.Grow(c.received[:0], size)[:size]
	if cap(token) <= maxKeptBytes {
		c.received = token
	}
	for rest := token; len(rest) > 0; {
		n, err := io.ReadAtLeast(c.from, rest, 1)
		if err != nil {
			return nil, err
		}
		rest = rest[n:]
		if len(rest) > 0 && c.progress != nil {
			c.progress()
		}
	}
	return c.in.unwrap(token, c.sealed)
}
