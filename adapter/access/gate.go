package access

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"os"
	"sync/atomic"

	"github.com/promtsd/promtsd/adapter/httpio"
)

// Options says what browsers may do.
type Options struct {
	// Hosts are further names under which browsers may reach a loopback address.
	Hosts []string
	// Pages from an origin that either of these allows may use the APIs.
	CORSOrigin  OriginPattern
	CORSDomains []string
	// AdminAPI says that a query may delete.
	AdminAPI bool
}

// Gate checks requests.
type Gate struct {
	options  Options
	hosts    []string
	origins  *http.CrossOriginProtection
	settings atomic.Pointer[settings]
	loaded   atomic.Bool
}

// New returns a gate with no TLS and no passwords. Browsers may reach a loopback
// address by its number, as localhost, by this machine's name and by options.Hosts.
func New(options Options) *Gate {
	g := &Gate{options: options, hosts: []string{"localhost"}, origins: http.NewCrossOriginProtection()}
	if name, err := os.Hostname(); err == nil {
		g.hosts = append(g.hosts, name)
	}
	for _, host := range options.Hosts {
		g.hosts = append(g.hosts, httpio.Host(host))
	}
	g.settings.Store(&settings{})
	return g
}

// Load applies a web configuration whose relative paths start at dir. Only the
// first may choose which protections are on, so that a file cut short can never
// open the server.
func (g *Gate) Load(content []byte, dir string) error {
	next, err := parse(content, dir)
	if err != nil {
		return err
	}
	old := g.settings.Load()
	isReload := g.loaded.Swap(true)
	if isReload && old.protections() != next.protections() {
		return errors.New("turning TLS, passwords or client certificates on or off takes a restart")
	}
	g.settings.Store(next)
	return nil
}

// TLS returns a configuration that follows reloads, or nil if TLS is off.
func (g *Gate) TLS() *tls.Config {
	if g.settings.Load().tls == nil {
		return nil
	}
	return &tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) {
		return g.settings.Load().tls, nil
	}}
}

// Identifies reports whether clients must show a password or a certificate.
func (g *Gate) Identifies() bool { return g.settings.Load().identifies() }

// Denial is the answer to a request that may not pass.
type Denial struct {
	Status int
	// Reason is one of a few fixed words, and Message says what to do.
	Reason, Message string
}

// Check sets the configured reply headers, and returns nil if r may pass.
func (g *Gate) Check(w http.ResponseWriter, r *http.Request) *Denial {
	s := g.settings.Load()
	for name, value := range s.headers {
		w.Header().Set(name, value)
	}
	level := g.applyCORS(w, r, s)
	switch {
	case s.tls != nil && r.TLS == nil:
		return &Denial{http.StatusBadRequest, "tls_required", "this port uses TLS: use https://"}
	case level == untrusted && (IsPreflight(r) || g.crossSite(r)):
		return g.refuseOrigin(r)
	case IsPreflight(r): // Browsers send no password with it.
		return nil
	case s.passwords == nil && level != named && g.rebound(r):
		message := fmt.Sprintf("%q is not a name of this server: if it should be, add it with --web.allowed-host", r.Host)
		return &Denial{http.StatusForbidden, "unknown_host", message}
	}
	return s.admit(w, r)
}

// admit checks the password, and then counts the request against the rate limit.
func (s *settings) admit(w http.ResponseWriter, r *http.Request) *Denial {
	if s.passwords != nil && !s.passwords.verify(r) {
		w.Header().Set("WWW-Authenticate", `Basic realm="promtsd", charset="UTF-8"`)
		return &Denial{http.StatusUnauthorized, "password", "a user name and its password are required"}
	}
	if s.limiter == nil {
		return nil
	}
	if allowed := s.limiter.Allow(); !allowed {
		// Not 429, after which Prometheus drops its samples.
		return &Denial{http.StatusServiceUnavailable, "rate_limit", "past the rate_limit of --web.config.file"}
	}
	return nil
}
