// Package port shares one TCP port between HTTP, HTTPS and OpenTSDB's telnet
// protocol, and bounds its connections.
//
// Each connection is told apart once, by its first bytes, in a goroutine of its
// own, so a silent client delays nobody. A Port is safe for concurrent use.
package port

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/promtsd/promtsd/internal/retry"
)

// maxLingering bounds the connections past the limit that wait for their clients to read the refusal.
const maxLingering = 14

// SpareDescriptors is how many file descriptors a Port takes beyond MaxConnections:
// the lingering connections, the one just accepted, and the listener.
const SpareDescriptors = maxLingering + 2

// Options configures a Port.
type Options struct {
	// MaxConnections bounds the open connections of all protocols.
	MaxConnections int
	// LimitedBy names, in a refusal, the setting that MaxConnections comes from.
	LimitedBy string
	// Patience is how long an HTTP client may leave a part of a reply unread,
	// and, without telnet, how long a new connection may stay silent.
	Patience time.Duration
	// TLS serves HTTPS, if it is set.
	TLS *tls.Config
	// Telnet serves one connection until it ends or ctx does. Nil refuses telnet.
	Telnet func(ctx context.Context, conn net.Conn)
	// Refused is told of each connection that is turned away.
	Refused func(reason, peer, message string)
}

// Port is a net.Listener that yields the HTTP and HTTPS connections, and serves
// the telnet ones itself.
type Port struct {
	net.Listener
	options Options
	ctx     context.Context
	stop    context.CancelFunc
	http    chan net.Conn
	open    atomic.Int64
	running sync.WaitGroup
	// lingering has a token for each connection past the limit.
	lingering chan struct{}
}

// New starts to accept connections from listener.
func New(listener net.Listener, options Options) *Port {
	p := &Port{Listener: listener, options: options, http: make(chan net.Conn)}
	p.lingering = make(chan struct{}, maxLingering)
	p.ctx, p.stop = context.WithCancel(context.Background())
	p.running.Go(p.acceptAll)
	return p
}

// Accept returns the next HTTP connection, which is a *tls.Conn for HTTPS.
func (p *Port) Accept() (net.Conn, error) {
	select {
	case conn := <-p.http:
		return conn, nil
	case <-p.ctx.Done():
		return nil, net.ErrClosed
	}
}

// Close stops accepting, and tells the telnet connections to finish.
func (p *Port) Close() error {
	p.stop()
	return p.Listener.Close()
}

// Wait returns once the Port is closed and its telnet connections have finished.
func (p *Port) Wait() { p.running.Wait() }

// Connections returns how many are open.
func (p *Port) Connections() int { return int(p.open.Load()) }

func (p *Port) acceptAll() {
	for {
		raw, err := p.accept()
		switch {
		case err != nil:
			return
		case p.Connections() >= p.options.MaxConnections:
			p.refuseExcess(raw)
		default:
			p.open.Add(1)
			p.running.Go(func() { p.route(&conn{Conn: raw, open: &p.open}) })
		}
	}
}

// accept returns the next connection, or an error once the port is closed.
func (p *Port) accept() (raw net.Conn, err error) {
	backoff := retry.Backoff{First: 100 * time.Millisecond, Longest: 100 * time.Millisecond}
	err = backoff.Do(p.ctx, func() (err error) {
		raw, err = p.Listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return retry.Permanent(err)
		}
		if err != nil {
			// Running out of file descriptors is the usual cause, and it passes.
			p.options.Refused("accept_failed", "", err.Error())
		}
		return err
	})
	return raw, err
}

// unavailable begins a refusal sent before the protocol is known. People at a
// telnet prompt can read it too.
const unavailable = "HTTP/1.1 503 Service Unavailable\r\nConnection: close\r\nContent-Type: text/plain\r\n\r\n"

// badRequest begins the refusal of a TLS handshake.
const badRequest = "HTTP/1.1 400 Bad Request\r\n\r\n"

// refuseExcess turns away a connection past the limit. A flood of them must not
// take the descriptors that storage needs, so only a few may linger.
func (p *Port) refuseExcess(c net.Conn) {
	const reason = "max_connections"
	message := fmt.Sprintf("promtsd has reached its limit of %d connections (%s)",
		p.options.MaxConnections, p.options.LimitedBy)
	select {
	case p.lingering <- struct{}{}:
		go func() {
			p.refuse(c, reason, message, unavailable)
			<-p.lingering
		}()
	default:
		_ = p.sendRefusal(c, reason, message, unavailable) // The client may be gone.
		_ = c.Close()
	}
}

func (p *Port) route(c *conn) {
	if p.options.Telnet == nil {
		// Only telnet senders connect long before they speak.
		_ = c.SetReadDeadline(time.Now().Add(p.options.Patience))
	}
	cancelClose := context.AfterFunc(p.ctx, func() { _ = c.Close() })
	spoken := c.sniff()
	if stillOpen := cancelClose(); !stillOpen {
		return
	}
	_ = c.SetReadDeadline(time.Time{})
	switch {
	case spoken == silence:
		_ = c.Close()
	case spoken == plainHTTP:
		c.patience = p.options.Patience
		p.handOver(c)
	case spoken == secureHTTP && p.options.TLS != nil:
		c.patience = p.options.Patience
		p.handOver(tls.Server(c, p.options.TLS))
	case spoken == secureHTTP:
		p.refuse(c, "tls_off", "this port does not use TLS: use http://, or set up --web.config.file", badRequest)
	case spoken == telnet && p.options.Telnet != nil:
		p.options.Telnet(p.ctx, c)
		_ = c.Close()
	case spoken == telnet:
		p.refuse(c, "telnet_off", "the telnet protocol is off: use HTTP's /api/put, or start promtsd with --telnet=on", "")
	default:
		p.refuse(c, "unknown_protocol", "this port speaks HTTP and OpenTSDB's telnet protocol", "")
	}
}

func (p *Port) handOver(c net.Conn) {
	select {
	case p.http <- c:
	case <-p.ctx.Done():
		_ = c.Close()
	}
}

// refuse reads on for a moment after its reply: closing with input unread would
// reset the connection, and the client could lose the reason.
func (p *Port) refuse(c net.Conn, reason, message, prefix string) {
	defer c.Close()
	if err := p.sendRefusal(c, reason, message, prefix); err == nil {
		_, _ = io.Copy(io.Discard, c)
	}
}

func (p *Port) sendRefusal(c net.Conn, reason, message, prefix string) error {
	p.options.Refused(reason, c.RemoteAddr().String(), message)
	_ = c.SetDeadline(time.Now().Add(250 * time.Millisecond))
	if _, err := io.WriteString(c, prefix+message+"\n"); err != nil {
		return err
	}
	return closeWrite(c)
}
