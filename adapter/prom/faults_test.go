package prom

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/prometheus/prompb"
	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/adapter/httpio"
	"github.com/promtsd/promtsd/query"
	"github.com/promtsd/promtsd/storage"
	"github.com/promtsd/promtsd/storage/storagetest"
	"github.com/promtsd/promtsd/storage/table"
)

// fault is asked before each call of a table, and fails it by returning an error.
type fault func(ctx context.Context, table string) error

type faultyStore struct {
	table.Store
	fault atomic.Pointer[fault]
}

func (s *faultyStore) set(f fault) { s.fault.Store(&f) }

func (s *faultyStore) Table(name string) table.Table {
	return faultyTable{s.Store.Table(name), func(ctx context.Context) error {
		if f := s.fault.Load(); f != nil {
			return (*f)(ctx, name)
		}
		return nil
	}}
}

type faultyTable struct {
	table.Table
	check func(context.Context) error
}

func (t faultyTable) Mutate(ctx context.Context, mutations []table.Mutation) error {
	if err := t.check(ctx); err != nil {
		return err
	}
	return t.Table.Mutate(ctx, mutations)
}

func (t faultyTable) Get(ctx context.Context, keys [][]byte, filter table.Filter, visit func(int, table.Row) error) error {
	if err := t.check(ctx); err != nil {
		return err
	}
	return t.Table.Get(ctx, keys, filter, visit)
}

func (t faultyTable) Scan(ctx context.Context, ranges []table.Range, filter table.Filter, visit func(table.Row) error) error {
	if err := t.check(ctx); err != nil {
		return err
	}
	return t.Table.Scan(ctx, ranges, filter, visit)
}

// startFaulty serves flushed data: the series "small", and a large metric "m".
func startFaulty(t *testing.T, limits query.Limits) (*server, *faultyStore) {
	store := &faultyStore{Store: storagetest.Store(t)}
	db := storagetest.OpenOn(t, store, storage.Options{})
	t.Cleanup(func() { store.fault.Store(nil) })
	s := startWith(t, db, limits)
	batch := []prompb.TimeSeries{series("small", 1)}
	for i := range 100 {
		values := make([]float64, 200)
		for j := range values {
			values[j] = rand.Float64()
		}
		batch = append(batch, series(fmt.Sprint("m i=", i), values...))
	}
	s.write(batch...)
	require.NoError(t, db.Flush(t.Context()))
	return s, store
}

// reads returns the answers to every kind of read of a selector's samples.
func (s *server) reads(selector string) map[string]answer {
	return map[string]answer{
		"query": s.form("query", "query", selector+"[1h]", "time", "1800003000"),
		"query_range": s.form("query_range", "query", "sum(rate("+selector+"[5m]))",
			"start", "1800000000", "end", "1800003000", "step", "1"),
		"sampled":  s.do(http.MethodPost, "/api/v1/read", s.readBody(sampled, s.selectAll(selector))),
		"streamed": s.do(http.MethodPost, "/api/v1/read", s.readBody(streamed, s.selectAll(selector))),
	}
}

var errDisk = errors.New("the disk is on fire")

func TestStorageFaultsAreErrors(t *testing.T) {
	s, store := startFaulty(t, query.DefaultLimits())
	store.set(func(context.Context, string) error { return errDisk })
	request, _ := otlpCounter()
	answers := s.reads("m")
	answers["write"] = s.send(&prompb.WriteRequest{Timeseries: []prompb.TimeSeries{series("new", 1)}}, httpio.ProtobufType)
	answers["otlp"] = s.export(request)
	answers["exemplars"] = s.form("query_exemplars", "query", "m")
	answers["series"] = s.form("series", "match[]", "never")
	for name, got := range answers {
		require.Equal(t, http.StatusServiceUnavailable, got.status, "%s: %s", name, got.body)
		require.Contains(t, got.body, errDisk.Error(), name)
	}
}

func TestAStreamThatFailsDoesNotEndCleanly(t *testing.T) {
	s, _ := startFaulty(t, query.Limits{MaxSeries: 150})
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, s.url+"/api/v1/read",
		bytes.NewReader(s.readBody(streamed, s.selectAll("m"), s.selectAll("m"))))
	require.NoError(t, err)
	response, err := (&http.Client{Timeout: time.Minute}).Do(request)
	require.NoError(t, err)
	defer response.Body.Close()
	require.Equal(t, http.StatusOK, response.StatusCode)
	_, err = io.Copy(io.Discard, response.Body)
	require.ErrorIs(t, err, io.ErrUnexpectedEOF)
}

func TestBudgetsNameTheirFlag(t *testing.T) {
	for flag, limits := range map[string]query.Limits{
		"--query.max-series=99":     {MaxSeries: 99},
		"--query.max-samples=10000": {MaxSamples: 10_000},
	} {
		s, _ := startFaulty(t, limits)
		for name, got := range s.reads("m") {
			if name == "streamed" && limits.MaxSamples > 0 {
				require.Equal(t, http.StatusOK, got.status, "a stream's samples are not limited")
				continue
			}
			require.Equal(t, http.StatusUnprocessableEntity, got.status, name)
			require.Contains(t, got.body, flag, name)
		}
		for name, got := range s.reads("small") {
			require.Equal(t, http.StatusOK, got.status, name)
		}
	}

	s := startWith(t, storagetest.Open(t), query.Limits{MaxSamples: 100})
	got := s.form("query", "query", "vector(1)[1h:1s]")
	require.Equal(t, http.StatusUnprocessableEntity, got.status)
	require.Contains(t, got.body, "--query.max-samples=100")
}

// hang makes reads of the data table wait for their context, and tells when one
// begins and when it ends.
func hang(store *faultyStore) (begun, ended chan struct{}) {
	begun, ended = make(chan struct{}, 1000), make(chan struct{}, 1000)
	store.set(func(ctx context.Context, table string) error {
		if table != "tsdb" {
			return nil
		}
		begun <- struct{}{}
		<-ctx.Done()
		ended <- struct{}{}
		return ctx.Err()
	})
	return begun, ended
}

func TestTimeoutNamesItsFlag(t *testing.T) {
	s, store := startFaulty(t, query.Limits{Timeout: 50 * time.Millisecond})
	hang(store)
	for name, got := range s.reads("m") {
		require.Equal(t, http.StatusServiceUnavailable, got.status, name)
		require.Contains(t, got.body, "--query.timeout=50ms", name)
	}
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
	s, _ := startFaulty(t, query.Limits{Timeout: timeout})
	mux := http.NewServeMux()
	s.api.Register(mux)
	for _, request := range []*http.Request{
		httptest.NewRequest(http.MethodGet, "/api/v1/query?query=m[1h]&time=1800003000", nil),
		httptest.NewRequest(http.MethodPost, "/api/v1/read", bytes.NewReader(s.readBody(streamed, s.selectAll("m")))),
	} {
		response := httptest.NewRecorder()
		aborted := func() (aborted bool) {
			defer func() { aborted = recover() != nil }()
			mux.ServeHTTP(stalled{response, timeout}, request)
			return false
		}()
		// On a busy machine the time can be up before the first byte.
		require.True(t, aborted || response.Code == http.StatusServiceUnavailable, request.URL)
	}
}

func TestAClientThatLeavesCancelsItsReadAndFreesItsTurn(t *testing.T) {
	s, store := startFaulty(t, query.Limits{MaxConcurrent: 1})
	begun, ended := hang(store)
	ctx, leave := context.WithTimeout(t.Context(), time.Minute)
	defer leave()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, s.url+"/api/v1/query?query=m&time=1800000000", nil)
	require.NoError(t, err)
	go func() {
		if response, err := http.DefaultClient.Do(request); err == nil {
			_ = response.Body.Close()
		}
	}()
	<-begun

	got := s.form("query", "query", "1", "timeout", "10ms")
	require.Equal(t, http.StatusServiceUnavailable, got.status)
	require.Contains(t, got.body, "--query.max-concurrency=1")

	leave()
	<-ended
	require.Contains(t, s.data("query", "query", "1"), "scalar")
}

func TestWarningsThatFillTheSendBufferEndTheReply(t *testing.T) {
	s := start(t)
	// For some of these sizes it is the warning that fills the buffer.
	for size := sendBytes - 300; size < sendBytes; size += 10 {
		expression := fmt.Sprintf(`label_replace(vector(1), "a", "%0*d", "", "") or vector(2)`, size, 0)
		require.Contains(t, s.form("query", "query", expression, "limit", "1").body,
			`"warnings":["results truncated due to limit"]}`)
	}
}
