// Package adaptertest runs the whole server inside a test's process, on a free
// loopback port. A Server is safe for concurrent use.
package adaptertest

import (
	"context"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/adapter"
	"github.com/promtsd/promtsd/adapter/guard"
	"github.com/promtsd/promtsd/storage"
	"github.com/promtsd/promtsd/storage/storagetest"
	"github.com/promtsd/promtsd/storage/table"
)

// Server is a running server, which stops with its test.
type Server struct {
	// URL has no final slash. Address is its host and port, for telnet.
	URL, Address string
	DB           *storage.DB
	Guard        *guard.Guard
	// Client is what Do uses.
	Client *http.Client
}

// Start serves an empty in-memory database, with the default options as changed
// by configure.
func Start(t testing.TB, configure ...func(*adapter.Options)) *Server {
	t.Helper()
	return StartOn(t, storagetest.Store(t), storage.Options{}, configure...)
}

// AnyDate turns max_future off, for a test whose fixed times must not depend on today's date.
func AnyDate(o *adapter.Options) { o.Limits.MaxFuture.Lead = 0 }

// StartOn is Start for a store and database options of the test's choice.
func StartOn(t testing.TB, store table.Store, options storage.Options, configure ...func(*adapter.Options)) *Server {
	t.Helper()
	server := listen(t, configure)
	options.Registerer = server.Registry()
	return attach(t, server, storagetest.OpenOn(t, store, options))
}

// Serve is Start for a database that the test has opened. /metrics leaves it out.
func Serve(t testing.TB, db *storage.DB, configure ...func(*adapter.Options)) *Server {
	t.Helper()
	return attach(t, listen(t, configure), db)
}

func listen(t testing.TB, configure []func(*adapter.Options)) *adapter.Server {
	options := adapter.DefaultOptions()
	options.Listen = "127.0.0.1:0"
	options.Version = "test"
	for _, change := range configure {
		change(&options)
	}
	server, err := adapter.Listen(options)
	require.NoError(t, err)
	return server
}

func attach(t testing.TB, server *adapter.Server, db *storage.DB) *Server {
	server.Attach(adapter.Storage{DB: db, Name: "embedded store"})
	t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), 100*time.Millisecond)
		defer cancel()
		server.Shutdown(ctx)
	})
	s := At(server.URL())
	s.DB = db
	s.Guard = server.Guard()
	return s
}

// Do sends a request, with headers written as "Name: value".
func (s *Server) Do(t testing.TB, method, path, body string, headers ...string) (status int, reply string) {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), method, s.URL+path, strings.NewReader(body))
	require.NoError(t, err)
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		request.Header.Set(name, value)
	}
	response, err := s.Client.Do(request)
	require.NoError(t, err)
	defer response.Body.Close()
	content, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	return response.StatusCode, string(content)
}

// Get returns the reply to a request that must succeed.
func (s *Server) Get(t testing.TB, path string) string {
	t.Helper()
	status, reply := s.Do(t, http.MethodGet, path, "")
	require.Equal(t, http.StatusOK, status, reply)
	return reply
}
