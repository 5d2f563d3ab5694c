package adapter_test

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/adapter"
	"github.com/promtsd/promtsd/adapter/adaptertest"
	"github.com/promtsd/promtsd/adapter/guard"
	"github.com/promtsd/promtsd/storage"
	"github.com/promtsd/promtsd/storage/storagetest"
)

const goodPoint = `{"metric":"m","tags":{"a":"b"},"timestamp":1700000000,"value":1}`

func requireRefused(t *testing.T, s *adaptertest.Server, reason guard.Reason, samples int) {
	t.Helper()
	require.Contains(t, s.Get(t, "/metrics"), fmt.Sprintf("promtsd_samples_refused_total{reason=%q} %d\n", reason, samples))
	require.Contains(t, s.Get(t, "/api/admin/refusals"), string(reason))
}

func TestRequestsRefusedWholeAreCounted(t *testing.T) {
	s := adaptertest.Start(t)
	total := 0
	for _, c := range []struct {
		path, contentType, body string
		samples                 int
	}{
		{"/api/v1/write", "text/plain", "x", 1},
		{"/api/v1/write", "application/x-protobuf", "not snappy", 1},
		{"/api/v1/write", "application/x-protobuf", "\x01\x00\xff", 1},
		{"/api/v1/otlp/v1/metrics", "text/plain", "x", 1},
		{"/api/v1/otlp/v1/metrics", "application/json", "{", 1},
		{"/api/put", "application/json", "put m", 1},
		{"/api/put", "application/json; charset=none", goodPoint, 1},
		{"/api/put?sync_timeout=soon", "application/json", goodPoint, 1},
		{"/api/put", "application/json", "[" + goodPoint + "," + goodPoint + ",{", 2},
		{"/api/rollup", "application/json", goodPoint, 1},
		{"/api/histogram", "application/json", goodPoint, 1},
		{"/api/promtsd/import", "text/plain", strings.Repeat("m 1 1\n", 250_001), 250_001},
	} {
		status, reply := s.Do(t, http.MethodPost, c.path, c.body, "Content-Type: "+c.contentType)
		require.GreaterOrEqual(t, status, http.StatusBadRequest, reply)
		total += c.samples
		requireRefused(t, s, guard.InvalidRequest, total)
	}
}

func TestTelnetLinesThatAreNoPutAreCounted(t *testing.T) {
	s := adaptertest.Start(t)
	conn, err := net.DialTimeout("tcp", s.Address, 10*time.Second)
	require.NoError(t, err)
	defer conn.Close()
	require.NoError(t, conn.SetDeadline(time.Now().Add(10*time.Second)))
	_, err = io.WriteString(conn, "version\nrollup 1h-sum m 1 1 a=b\nhistogram m 1 x a=b\nm 1 1 a=b\nexit\n")
	require.NoError(t, err)
	_, err = io.ReadAll(conn)
	require.NoError(t, err)
	requireRefused(t, s, guard.InvalidRequest, 3)
}

func TestWritesToAReadOnlyServerAreCounted(t *testing.T) {
	store := storagetest.SharedStore(t)
	storagetest.OpenOn(t, store, storage.Options{})
	s := adaptertest.StartOn(t, store, storage.Options{ReadOnly: true})
	status, reply := s.Do(t, http.MethodPost, "/api/put", "["+goodPoint+","+goodPoint+"]")
	require.Equal(t, http.StatusForbidden, status, reply)
	requireRefused(t, s, guard.ReadOnly, 2)
}

func TestRelabellingDropsAreCounted(t *testing.T) {
	limits, err := guard.ParseLimits([]byte("relabel: [{action: drop, source_labels: [a], regex: b}]"), guard.DefaultLimits())
	require.NoError(t, err)
	s := adaptertest.Start(t, func(o *adapter.Options) { o.Limits = limits })
	for range 2 {
		status, reply := s.Do(t, http.MethodPost, "/api/promtsd/import", "m 1700000000 1 a=b\nm 1700000000 1 a=c\n")
		require.Equal(t, http.StatusOK, status, reply)
	}
	require.Regexp(t, `promtsd_samples_dropped_total\{protocol="[a-z_]*import"\} 2\n`, s.Get(t, "/metrics"))
	require.Empty(t, s.Guard.Refusals())
}
