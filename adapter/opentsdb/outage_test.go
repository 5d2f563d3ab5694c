package opentsdb_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/adapter/adaptertest"
	"github.com/promtsd/promtsd/adapter/ingest"
	"github.com/promtsd/promtsd/adapter/opentsdb"
	"github.com/promtsd/promtsd/query"
	"github.com/promtsd/promtsd/query/tsdquery"
	"github.com/promtsd/promtsd/storage"
	"github.com/promtsd/promtsd/storage/storagetest"
)

func startFaulty(t *testing.T) (*adaptertest.Server, *storagetest.Faulty) {
	store := &storagetest.Faulty{Store: storagetest.Store(t)}
	s := adaptertest.Serve(t, storagetest.OpenOn(t, store, storage.Options{}))
	t.Cleanup(func() { store.SetHook(nil) })
	return s, store
}

// newAPI returns a second edge on a server's database.
func newAPI(s *adaptertest.Server, limits query.Limits) *opentsdb.API {
	budgets := query.NewBudgets(limits)
	return opentsdb.New(opentsdb.Options{
		DB: s.DB, Ingester: ingest.New(s.DB, s.Guard, prometheus.NewRegistry()), Budgets: budgets,
		Engine: tsdquery.NewEngine(s.DB, budgets.Limits(), tsdquery.Site{}),
	})
}

// pipeTelnet serves a connection with no buffer, so a write returns only once it has been read.
func pipeTelnet(ctx context.Context, t *testing.T, s *adaptertest.Server) (net.Conn, <-chan struct{}) {
	api := newAPI(s, query.Limits{})
	client, server := net.Pipe()
	done := make(chan struct{})
	go func() {
		defer close(done)
		api.ServeTelnet(ctx, server)
	}()
	require.NoError(t, client.SetDeadline(time.Now().Add(time.Minute)))
	return client, done
}

func TestTelnetStopsReadingWhileStorageIsDown(t *testing.T) {
	s, store := startFaulty(t)
	conn, done := pipeTelnet(t.Context(), t, s)
	store.Cut()
	_, err := io.WriteString(conn, "put m 1700000000 1 a=b\n")
	require.NoError(t, err)
	require.NoError(t, conn.SetDeadline(time.Now().Add(300*time.Millisecond)))
	_, err = io.WriteString(conn, "put m 1700000001 2 a=b\n")
	require.ErrorIs(t, err, os.ErrDeadlineExceeded)
	status, _ := s.Do(t, http.MethodPost, "/api/put?summary", `{"metric":"other","timestamp":1700000000,"value":1}`)
	require.Equal(t, http.StatusServiceUnavailable, status)

	store.SetHook(nil)
	require.NoError(t, conn.SetDeadline(time.Now().Add(time.Minute)))
	_, err = io.WriteString(conn, "put m 1700000001 2 a=b\nexit\n")
	require.NoError(t, err)
	<-done
	require.Equal(t, `{"1700000000":1,"1700000001":2}`, dps(t, s, "sum:m"))
}

func TestTelnetStoresWhatItReadAtShutdown(t *testing.T) {
	s := adaptertest.Start(t)
	ctx, shutDown := context.WithCancel(t.Context())
	conn, done := pipeTelnet(ctx, t, s)
	var lines strings.Builder
	for i := range 5000 {
		fmt.Fprintf(&lines, "put m %d 1 a=b\n", 1700000000+i)
	}
	_, err := io.WriteString(conn, lines.String())
	require.NoError(t, err)
	shutDown()
	<-done
	require.Equal(t, `{"1":5000.0}`, dps(t, s, "sum:0all-count:m"))
}

func TestSyncTimeout(t *testing.T) {
	s, store := startFaulty(t)
	const point = `{"metric":"m","timestamp":1700000000,"value":1}`
	_, body := s.Do(t, http.MethodPost, "/api/put?sync&sync_timeout=60000&summary", point)
	require.JSONEq(t, `{"success":1,"failed":0,"timeouts":0}`, body)
	release := make(chan struct{})
	defer close(release)
	store.SetHook(func(_ string, _ bool, call func() error) error {
		<-release
		return call()
	})
	status, body := s.Do(t, http.MethodPost, "/api/put?sync&sync_timeout=10", point)
	require.Equal(t, http.StatusServiceUnavailable, status)
	require.Contains(t, body, "sync_timeout of 10ms")
}

// stalled is a client that takes no reply until the query's time is up.
type stalled struct {
	http.ResponseWriter
	wait time.Duration
}

func (w stalled) Write(p []byte) (int, error) {
	time.Sleep(w.wait)
	return len(p), nil
}

func TestASlowReaderIsCutOff(t *testing.T) {
	const timeout = 500 * time.Millisecond
	s := adaptertest.Start(t)
	s.MustPut(t, adaptertest.Point{Metric: "m", Timestamp: 1700000000, Value: 1})
	mux := http.NewServeMux()
	newAPI(s, query.Limits{Timeout: timeout}).Register(mux)
	for _, path := range []string{"/api/query?", "/q?ascii&"} {
		response := httptest.NewRecorder()
		aborted := func() (aborted bool) {
			defer func() { aborted = recover() != nil }()
			mux.ServeHTTP(stalled{response, timeout},
				httptest.NewRequest(http.MethodGet, path+"start=1700000000&end=1700010000&m=sum:1s-sum-zero:m", nil))
			return false
		}()
		// On a busy machine the time can be up before the first byte.
		require.True(t, aborted || response.Code == http.StatusServiceUnavailable, path)
	}
}
