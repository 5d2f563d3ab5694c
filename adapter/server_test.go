package adapter_test

import (
	"bufio"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/adapter"
	"github.com/promtsd/promtsd/adapter/adaptertest"
	"github.com/promtsd/promtsd/storage"
	"github.com/promtsd/promtsd/storage/read"
	"github.com/promtsd/promtsd/storage/storagetest"
)

func dial(t *testing.T, address, input string) *net.TCPConn {
	conn, err := net.Dial("tcp", address)
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	require.NoError(t, conn.SetDeadline(time.Now().Add(time.Minute)))
	_, err = io.WriteString(conn, input)
	require.NoError(t, err)
	return conn.(*net.TCPConn)
}

func readLine(t *testing.T, conn net.Conn) string {
	line, err := bufio.NewReader(conn).ReadString('\n')
	require.NoError(t, err)
	return line
}

func metricNames(t *testing.T, db *storage.DB) []string {
	names, err := db.LabelValues(t.Context(), "__name__", read.Selector{End: time.Now().UnixMilli()})
	require.NoError(t, err)
	return names
}

func TestFromListeningToShutdown(t *testing.T) {
	options := adapter.DefaultOptions()
	options.Listen = "127.0.0.1:0"
	server, err := adapter.Listen(options)
	require.NoError(t, err)
	client := adaptertest.At(server.URL())

	client.Get(t, "/-/healthy")
	for _, path := range []string{"/-/ready", "/api/v1/write"} {
		status, _ := client.Do(t, http.MethodPost, path, "")
		require.Equal(t, http.StatusServiceUnavailable, status)
	}
	early := dial(t, server.Address(), "put early 1700000000 1 a=b\nversion\n")

	db := storagetest.Open(t)
	server.Attach(adapter.Storage{DB: db})
	client.Get(t, "/-/ready")
	require.NotEmpty(t, readLine(t, early))

	// A request that has begun is finished, and a silent client is not waited for.
	dial(t, server.Address(), "")
	body := `{"metric":"late","timestamp":1700000000,"value":1}`
	late := dial(t, server.Address(),
		fmt.Sprintf("POST /api/put HTTP/1.1\r\nHost: a\r\nExpect: 100-continue\r\nContent-Length: %d\r\n\r\n", len(body)))
	require.Contains(t, readLine(t, late), "100 Continue")
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		server.Shutdown(context.Background())
	}()
	_, err = io.ReadAll(early)
	require.NoError(t, err, "telnet connections end")
	_, err = io.WriteString(late, body)
	require.NoError(t, err)
	require.Contains(t, readLine(t, late), "204")
	<-stopped
	require.Equal(t, []string{"early", "late"}, metricNames(t, db))
}

func TestWrongPathsNameTheRightOnes(t *testing.T) {
	s := adaptertest.Start(t)
	for _, path := range []string{"/", "/write", "/api/v1/push", "/api/prom/push", "/receive"} {
		status, reply := s.Do(t, http.MethodPost, path, "", "Content-Encoding: snappy",
			"X-Prometheus-Remote-Write-Version: 0.1.0")
		require.Equal(t, http.StatusNotFound, status, path)
		require.Contains(t, reply, "/api/v1/write", path)
	}
	for _, request := range []string{"POST /v1/metrics", "POST /api/v1/otlp", "POST /api/v1/otlp/v1/traces"} {
		method, path, _ := strings.Cut(request, " ")
		status, reply := s.Do(t, method, path, "")
		require.Equal(t, http.StatusNotFound, status, request)
		require.Contains(t, reply, "use /api/v1/otlp/v1/metrics", request)
	}
}

func TestBrowsersCannotWrite(t *testing.T) {
	s := adaptertest.Start(t)
	for _, request := range []string{"POST /api/put", "POST /", "patch /", "GET /api/uid/assign?metric=m"} {
		method, path, _ := strings.Cut(request, " ")
		status, _ := s.Do(t, method, path, "\nput m 1700000000 1 a=b\n", "Sec-Fetch-Site: cross-site")
		require.Equal(t, http.StatusForbidden, status, request)
	}
	rebound := dial(t, s.Address, "GET /api/v1/labels HTTP/1.1\r\nHost: other.example\r\nConnection: keep-alive\r\n\r\n")
	require.Contains(t, readLine(t, rebound), "403")
	require.Equal(t, "[]", strings.TrimSpace(s.Get(t, "/api/suggest?type=metrics")))
}

func TestLimitsReload(t *testing.T) {
	path := filepath.Join(t.TempDir(), "limits.yml")
	save := func(content string) { require.NoError(t, os.WriteFile(path, []byte(content), 0o600)) }
	save("max_series_per_metric: 1\n")
	s := adaptertest.Start(t, func(o *adapter.Options) { o.LimitsFile = path })
	status, reply := s.Put(t, adaptertest.Explosion("m", "id", 0, 2)...)
	require.Equal(t, http.StatusBadRequest, status)
	require.Contains(t, reply, "max_series_per_metric")

	save("max_series_per_metric: 2\nmax_serie: 5\n")
	status, reply = s.Do(t, http.MethodPost, "/-/reload", "")
	require.Equal(t, http.StatusInternalServerError, status)
	require.Contains(t, reply, "line 2")
	require.Contains(t, s.Get(t, "/metrics"), "promtsd_config_last_reload_successful 0")
	require.Contains(t, s.Get(t, "/api/admin/status"), "line 2")
	require.Equal(t, 1, s.Guard.Limits().MaxSeriesPerMetric)

	save("max_series_per_metric: 2\n")
	require.Eventually(t, func() bool { return s.Guard.Limits().MaxSeriesPerMetric == 2 }, time.Minute, 50*time.Millisecond)
	s.MustPut(t, adaptertest.Explosion("m", "id", 0, 2)...)
	require.Contains(t, s.Get(t, "/metrics"), "promtsd_config_last_reload_successful 1")
}

func TestTLSAndPasswords(t *testing.T) {
	web := adaptertest.NewWebConfig(t)
	s := adaptertest.Start(t, func(o *adapter.Options) { o.WebConfigFile = web.File })
	s.Client.Transport = &http.Transport{TLSClientConfig: &tls.Config{RootCAs: web.Roots}, ForceAttemptHTTP2: true}
	plain := adaptertest.At("http://" + s.Address)
	for _, path := range []string{"/-/healthy", "/-/ready"} {
		s.Get(t, path)
		plain.Get(t, path)
	}
	for _, path := range []string{"/", "/metrics", "/api/v1/labels", "/api/put", "/-/reload", "/-/ready/../../metrics"} {
		status, _ := s.Do(t, http.MethodGet, path, "")
		require.Equal(t, http.StatusUnauthorized, status, path)
	}
	_, reply := plain.Do(t, http.MethodGet, "/metrics", "")
	require.Contains(t, reply, "use https://")
	require.Contains(t, readLine(t, dial(t, s.Address, "put m 1700000000 1 a=b\n")), "--telnet=on")

	s.URL = "https://" + web.Login + "@" + s.Address
	s.MustPut(t, adaptertest.Point{Metric: "secured", Timestamp: 1700000000})
	require.Equal(t, []string{"secured"}, metricNames(t, s.DB))

	s = adaptertest.Start(t, func(o *adapter.Options) { o.WebConfigFile, o.Telnet = web.File, adapter.TelnetOn })
	readLine(t, dial(t, s.Address, "put m 1700000000 1 a=b\nversion\n"))
	require.Equal(t, []string{"m"}, metricNames(t, s.DB))
}
