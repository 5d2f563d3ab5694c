package port

import (
	"context"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func echo(ctx context.Context, c net.Conn) {
	defer context.AfterFunc(ctx, func() { _ = c.SetDeadline(time.Now()) })()
	input, _ := io.ReadAll(c)
	_, _ = io.WriteString(c, "telnet got "+string(input))
}

func start(t *testing.T, options Options, handler http.HandlerFunc) *Port {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	options.Refused = func(_, _, _ string) {}
	p := New(listener, options)
	server := &http.Server{Handler: handler, ReadHeaderTimeout: time.Minute}
	go func() { _ = server.Serve(p) }()
	t.Cleanup(func() {
		_, _ = server.Close(), p.Close()
		p.Wait()
	})
	return p
}

func dial(t *testing.T, p *Port) net.Conn {
	c, err := net.Dial("tcp", p.Addr().String())
	require.NoError(t, err)
	t.Cleanup(func() { _ = c.Close() })
	require.NoError(t, c.SetDeadline(time.Now().Add(30*time.Second)))
	return c
}

func exchange(t *testing.T, p *Port, input string) string {
	c := dial(t, p)
	_, err := io.WriteString(c, input)
	require.NoError(t, err)
	require.NoError(t, closeWrite(c))
	reply, err := io.ReadAll(c)
	require.NoError(t, err)
	return string(reply)
}

func TestProtocolsShareThePort(t *testing.T) {
	options := Options{MaxConnections: 100, Patience: time.Minute, Telnet: echo}
	p := start(t, options, func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, "served by HTTP")
	})
	dial(t, p) // A silent client holds nobody up.

	for _, input := range []string{
		"put m 1 1 a=b\n", "put /m 1 1\n", "version\n", "version", "\r\nput m 1 1\n", "\ufeffput m 1 1\n",
		strings.Repeat("put m 1 1\n", 1000),
	} {
		require.Equal(t, "telnet got "+input, exchange(t, p, input))
	}
	for _, method := range []string{"POST", "patch", "version", strings.Repeat("x", 2*sniffBytes)} {
		reply := exchange(t, p, method+" / HTTP/1.1\r\nHost: a\r\nContent-Length: 11\r\n\r\n\nput m 1 1\n")
		require.Contains(t, reply, "served by HTTP", method)
	}
	require.Contains(t, exchange(t, p, "\x16\x03\x01\nput m 1 1\n"), "does not use TLS")
	require.Contains(t, exchange(t, p, "\x00\x03\nput m 1 1\n"), "this port speaks")
}

func TestConnectionLimit(t *testing.T) {
	p := start(t, Options{MaxConnections: 1, LimitedBy: "--web.max-connections", Patience: time.Minute, Telnet: echo}, nil)
	first := dial(t, p)
	reply := exchange(t, p, "GET / HTTP/1.0\r\n\r\n")
	require.Contains(t, reply, "503")
	require.Contains(t, reply, "limit of 1 connections (--web.max-connections)")

	require.NoError(t, first.Close())
	require.Eventually(t, func() bool { return p.Connections() == 0 }, 30*time.Second, time.Millisecond)
	require.Equal(t, "telnet got version\n", exchange(t, p, "version\n"))
}

// countingListener notes the most connections that were open at once.
type countingListener struct {
	net.Listener
	open, most atomic.Int64
}

func (l *countingListener) Accept() (net.Conn, error) {
	c, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	open := l.open.Add(1)
	l.most.Store(max(l.most.Load(), open))
	return &conn{Conn: c, open: &l.open}, nil
}

func TestRefusedConnectionsAreBoundedToo(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	counted := &countingListener{Listener: listener}
	p := New(counted, Options{MaxConnections: 1, Telnet: echo, Refused: func(_, _, _ string) {}})
	defer p.Close()
	dial(t, p)
	for range 100 {
		reply, err := io.ReadAll(dial(t, p))
		require.NoError(t, err)
		require.Contains(t, string(reply), "limit of 1 connections")
	}
	require.LessOrEqual(t, counted.most.Load(), int64(1+SpareDescriptors))
}

func TestTelnetOff(t *testing.T) {
	p := start(t, Options{MaxConnections: 10, Patience: time.Minute}, nil)
	require.Contains(t, exchange(t, p, "put m 1 1\n"), "--telnet=on")
}

func TestSlowClientsAreDropped(t *testing.T) {
	failed := make(chan error, 1)
	p := start(t, Options{MaxConnections: 10, Patience: 500 * time.Millisecond}, func(w http.ResponseWriter, _ *http.Request) {
		var err error
		for block := make([]byte, 1<<20); err == nil; {
			_, err = w.Write(block)
		}
		failed <- err
	})
	_, err := io.WriteString(dial(t, p), "GET / HTTP/1.0\r\n\r\n")
	require.NoError(t, err)

	_, err = dial(t, p).Read(make([]byte, 1))
	require.ErrorIs(t, err, io.EOF, "a client that never speaks")
	require.ErrorIs(t, <-failed, os.ErrDeadlineExceeded, "a client that never reads")
}

func FuzzClassify(f *testing.F) {
	f.Add("patch", "x")
	f.Fuzz(func(t *testing.T, method, path string) {
		if _, err := http.NewRequest(method, "/", nil); err != nil || method == "" || method == "put" {
			return
		}
		request := []byte(method + " /" + path)
		for n := 1; n <= min(len(request), sniffBytes); n++ {
			if spoken := classify(request[:n]); spoken != undecided {
				require.Equal(t, plainHTTP, spoken)
				return
			}
		}
		t.Fatal("undecided after the start of the path")
	})
}
