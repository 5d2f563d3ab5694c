// Package kerberos logs in to HBase's servers with SASL and GSSAPI, and signs or
// seals what follows. A Client is safe for concurrent use.
//
// gokrb5 talks to the KDC. The tokens are made here, because gokrb5 cannot verify
// a server or seal a token, and derives its keys anew for every message.
package kerberos

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/jcmturner/gokrb5/v8/messages"
	"github.com/jcmturner/gokrb5/v8/types"
	"golang.org/x/sync/singleflight"
)

// DefaultServerPrincipal is what most clusters call their servers.
const DefaultServerPrincipal = "hbase/_HOST"

const (
	// kdcPatience allows for a few dead KDCs, each of which costs five seconds.
	kdcPatience = 30 * time.Second
	// holdOff keeps the retries of connections from flooding the KDC.
	holdOff = 3 * time.Second
)

// Options says who logs in, and to whom. $KRB5_CONFIG and $KRB5CCNAME name the other files.
type Options struct {
	// Principal is NAME[@REALM]. It defaults to the keytab's first, or to the cache's.
	Principal string
	// Keytab is a path. Without it, kinit's cache is used.
	Keytab string
	// ServerPrincipal is NAME[@REALM], in which _HOST stands for a server's host name.
	ServerPrincipal string
	// Protection is the weakest to accept. Zero takes the strongest that a server offers.
	Protection Protection
}

// Client holds tickets. It never renews one: it reads its files and logs in afresh,
// so no state can outlast an outage, a new keytab or another kinit.
type Client struct {
	options           Options
	configPath, cache string
	fetches           singleflight.Group

	mu   sync.Mutex
	held map[string]outcome
}

// Ticket admits its holder to one server.
type Ticket struct {
	server     string
	clientName types.PrincipalName
	realm      string
	ticket     messages.Ticket
	key        types.EncryptionKey
	goodUntil  time.Time
}

// outcome is the KDC's last answer about a server.
type outcome struct {
	ticket *Ticket
	err    error
	until  time.Time
	// changed is when the keytab or the cache had last changed.
	changed time.Time
}

// New returns a Client. It reads nothing until a ticket is needed.
func New(options Options) *Client {
	options.ServerPrincipal = cmp.Or(options.ServerPrincipal, DefaultServerPrincipal)
	cache := cmp.Or(os.Getenv("KRB5CCNAME"), fmt.Sprint("/tmp/krb5cc_", os.Getuid()))
	return &Client{
		options:    options,
		configPath: cmp.Or(os.Getenv("KRB5_CONFIG"), "/etc/krb5.conf"),
		cache:      strings.TrimPrefix(cache, "FILE:"),
		held:       map[string]outcome{},
	}
}

// Ticket returns a ticket for the server on a host, which must be named as the cluster names it.
func (c *Client) Ticket(ctx context.Context, host string) (*Ticket, error) {
	server := strings.ReplaceAll(c.options.ServerPrincipal, "_HOST", strings.ToLower(host))
	// gokrb5 takes no context, so it is left to finish by itself.
	done := c.fetches.DoChan(server, func() (any, error) { return c.heldOrFetched(server) })
	select {
	case result := <-done:
		return result.Val.(*Ticket), result.Err
	case <-time.After(kdcPatience):
		return nil, fmt.Errorf("no Kerberos KDC answered within %s", kdcPatience)
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

func (c *Client) heldOrFetched(server string) (*Ticket, error) {
	changed := modified(cmp.Or(c.options.Keytab, c.cache))
	c.mu.Lock()
	last := c.held[server]
	c.mu.Unlock()
	if time.Now().Before(last.until) && changed.Equal(last.changed) {
		return last.ticket, last.err
	}

	ticket, err := c.fetch(server)
	next := outcome{ticket: ticket, err: err, until: time.Now().Add(holdOff), changed: changed}
	switch {
	case err == nil:
		next.until = ticket.goodUntil
	case last.ticket != nil && time.Now().Before(last.ticket.goodUntil):
		next.ticket, next.err = last.ticket, nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.held[server] = next
	return next.ticket, next.err
}

// expireSoon has a ticket that a server refused replaced soon, since the server's key may have changed.
func (c *Client) expireSoon(ticket *Ticket) {
	soon := time.Now().Add(holdOff)
	c.mu.Lock()
	defer c.mu.Unlock()
	last := c.held[ticket.server]
	if last.ticket == ticket && last.until.After(soon) {
		last.until = soon
		c.held[ticket.server] = last
	}
}

func modified(path string) time.Time {
	info, err := os.Stat(path)
	if err != nil {
		return time.Time{}
	}
	return info.ModTime()
}
