// Package adapter is the server: it joins the edges in its sub-packages to one
// database and serves them on one port.
//
// Call Listen, then Attach once storage is open, then Shutdown, from one
// goroutine. Reload may be called from any.
package adapter

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/promtsd/promtsd/adapter/access"
	"github.com/promtsd/promtsd/adapter/config"
	"github.com/promtsd/promtsd/adapter/guard"
	"github.com/promtsd/promtsd/adapter/httpio"
	"github.com/promtsd/promtsd/adapter/opentsdb"
	"github.com/promtsd/promtsd/adapter/port"
	"github.com/promtsd/promtsd/adapter/siteconf"
	"github.com/promtsd/promtsd/adapter/watch"
	"github.com/promtsd/promtsd/query"
)

// The fixed limits on clients. docs/operations.md lists them.
const (
	maxRequests    = 4096
	maxHeaderBytes = 256 << 10
	// stallTimeout is how long a client may take over its headers, or leave a part of a reply unread.
	stallTimeout = time.Minute
	// idleTimeout is longer than senders keep an idle connection, so that we
	// never close one as they reuse it.
	idleTimeout = 10 * time.Minute
)

// Telnet says when the telnet protocol is served.
type Telnet string

// The choices of Telnet. The protocol has no passwords, so TelnetAuto serves it
// only while HTTP asks for none.
const (
	TelnetAuto Telnet = "auto"
	TelnetOn   Telnet = "on"
	TelnetOff  Telnet = "off"
)

// Options configures a Server. Start from DefaultOptions.
type Options struct {
	Listen         string
	Telnet         Telnet
	MaxConnections int
	// ConnectionsLimitedBy names, in a refusal, the setting that MaxConnections comes from.
	ConnectionsLimitedBy string
	WebConfigFile        string
	// AllowedHosts are further names under which browsers may reach a loopback address.
	AllowedHosts []string
	// CORSOrigin is --web.cors.origin. The origins that Site lists are allowed too.
	CORSOrigin access.OriginPattern
	AdminAPI   bool

	// Limits holds for each key that LimitsFile leaves out.
	Limits     guard.Limits
	LimitsFile string
	ConfigFile string
	Query      query.Limits
	// Lookback is --query.lookback-delta.
	Lookback time.Duration
	// Site is the file of --opentsdb.config.
	Site siteconf.Config

	Version string
	Logger  *slog.Logger
}

// DefaultOptions returns the defaults of "promtsd serve", with logging off.
func DefaultOptions() Options {
	return Options{
		Listen:               "127.0.0.1:4242",
		Telnet:               TelnetAuto,
		MaxConnections:       20_000,
		ConnectionsLimitedBy: "--web.max-connections",
		Limits:               guard.DefaultLimits(),
		Query:                query.DefaultLimits(),
		Lookback:             query.DefaultLookback,
		Logger:               slog.New(slog.DiscardHandler),
	}
}

// Server serves HTTP and telnet.
type Server struct {
	options  Options
	gate     *access.Gate
	port     *port.Port
	http     *http.Server
	requests chan struct{} // a token for each request in flight
	memory   *httpio.Memory
	registry *prometheus.Registry
	rejects  *rejects

	// ctx ends when requests and background work must stop.
	ctx        context.Context
	cancel     context.CancelFunc
	background sync.WaitGroup

	// attached is closed once the fields below it are set.
	attached chan struct{}
	storage  Storage
	guard    *guard.Guard
	opentsdb *opentsdb.API
	edges    http.Handler

	limitsFile, webFile *watch.File // nil if there is none
	limitsMu            sync.Mutex
	limits              guard.Limits

	configFile *watch.File // nil if there is none
	config     atomic.Pointer[config.Config]
}

// Listen reads the configuration files and takes the port, so that their faults
// show before storage is touched. Until Attach, the server is healthy but not
// ready, and answers 503.
func Listen(options Options) (*Server, error) {
	s := &Server{
		options:  options,
		gate:     newGate(options),
		requests: make(chan struct{}, maxRequests),
		memory:   httpio.NewMemory(options.Query.Memory.Requests()),
		registry: prometheus.NewRegistry(),
		attached: make(chan struct{}),
		limits:   options.Limits,
	}
	if err := s.openFiles(); err != nil {
		return nil, err
	}
	if err := options.Site.CheckLogin(s.gate.Identifies(), options.Telnet == TelnetOn); err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", options.Listen)
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, fmt.Errorf("%s is taken, perhaps by a TSD or another promtsd: stop that, or choose another --listen",
			options.Listen)
	}
	if err != nil {
		return nil, fmt.Errorf("--listen wants HOST:PORT, such as 127.0.0.1:4242 or :4242: %w", err)
	}

	s.ctx, s.cancel = context.WithCancel(context.Background())
	s.rejects = newRejects(options.Logger, s.registry)
	portOptions := port.Options{
		MaxConnections: options.MaxConnections, LimitedBy: options.ConnectionsLimitedBy,
		Patience: stallTimeout, TLS: s.gate.TLS(), Refused: s.rejects.note,
	}
	if s.servesTelnet() {
		portOptions.Telnet = s.serveTelnet
	}
	s.port = port.New(listener, portOptions)
	s.registerMetrics()
	s.http = &http.Server{
		Handler:           http.HandlerFunc(s.serveHTTP),
		BaseContext:       func(net.Listener) context.Context { return s.ctx },
		ReadHeaderTimeout: stallTimeout,
		ReadTimeout:       httpio.BodyTimeout,
		IdleTimeout:       idleTimeout,
		MaxHeaderBytes:    maxHeaderBytes,
		ErrorLog:          slog.NewLogLogger(options.Logger.Handler(), slog.LevelWarn),
	}
	// The port fails only by being closed.
	s.background.Go(func() { _ = s.http.Serve(s.port) })
	for _, file := range s.files() {
		s.background.Go(func() { file.Run(s.ctx) })
	}
	options.Logger.Info("Listening", "url", s.URL(), "telnet", portOptions.Telnet != nil, "login", s.gate.Identifies())
	return s, nil
}

func (s *Server) servesTelnet() bool {
	if s.options.Telnet == TelnetAuto {
		return !s.gate.Identifies()
	}
	return s.options.Telnet == TelnetOn
}

// Address returns the host and port that the server listens on.
func (s *Server) Address() string { return s.port.Addr().String() }

// URL returns the address of the admin page, less its final slash.
func (s *Server) URL() string {
	if s.gate.TLS() != nil {
		return "https://" + s.Address()
	}
	return "http://" + s.Address()
}

// Registry holds what /metrics shows.
func (s *Server) Registry() *prometheus.Registry { return s.registry }

// Guard returns the guard of an attached server.
func (s *Server) Guard() *guard.Guard { return s.guard }

// Shutdown stops listening, lets requests finish until ctx ends, and cancels
// the rest. Once it returns, nothing uses the database.
func (s *Server) Shutdown(ctx context.Context) {
	_ = s.port.Close()
	// The error for the port that we have just closed is of no interest.
	_ = s.http.Shutdown(ctx)
	if len(s.requests) > 0 {
		s.options.Logger.Warn("Cancelling the requests that are still running", "requests", len(s.requests))
	}
	s.cancel()
	_ = s.http.Close()
	// Taking every token waits for the requests in flight, and admits no more.
	for range cap(s.requests) {
		s.requests <- struct{}{}
	}
	s.port.Wait()
	s.background.Wait()
	if s.isAttached() {
		s.guard.Close()
	}
}

func (s *Server) isAttached() bool { return isClosed(s.attached) }

func isClosed(signal <-chan struct{}) bool {
	select {
	case <-signal:
		return true
	default:
		return false
	}
}

// serveTelnet holds a connection until storage is open, since the protocol has
// no way to say "try again".
func (s *Server) serveTelnet(ctx context.Context, conn net.Conn) {
	select {
	case <-s.attached:
	case <-ctx.Done():
	}
	if s.isAttached() {
		ctx, account := s.memory.Open(ctx)
		defer account.Release()
		s.opentsdb.ServeTelnet(ctx, conn)
	}
}
