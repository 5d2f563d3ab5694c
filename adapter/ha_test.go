package adapter_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/golang/snappy"
	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/model/value"
	"github.com/prometheus/prometheus/prompb"
	writev2 "github.com/prometheus/prometheus/prompb/io/prometheus/write/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/adapter"
	"github.com/promtsd/promtsd/adapter/adaptertest"
	"github.com/promtsd/promtsd/adapter/ha"
	"github.com/promtsd/promtsd/internal/memlimit"
	"github.com/promtsd/promtsd/storage"
	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/read"
	"github.com/promtsd/promtsd/storage/storagetest"
	"github.com/promtsd/promtsd/storage/table/memory"
)

// pair is two replicas that scrape one counter every 15 s, 7 s apart. The counter is the seconds since start.
type pair struct {
	t     *testing.T
	start time.Time
	// adapters take the requests in turn.
	adapters []*adaptertest.Server
	sent     int
}

const scrapeInterval = 15

var scrapeOffsets = map[string]int{"a": 0, "b": 7}

func newPair(t *testing.T, adapters ...*adaptertest.Server) *pair {
	return &pair{t: t, start: time.Now().Add(-time.Hour).Truncate(time.Minute), adapters: adapters}
}

func (p *pair) millis(second int) int64 { return p.start.UnixMilli() + 1000*int64(second) }

func seriesOf(ls labels.Labels, samples ...prompb.Sample) prompb.TimeSeries {
	return prompb.TimeSeries{Labels: prompb.FromLabels(ls, nil), Samples: samples}
}

func replicaLabels(replica string) labels.Labels {
	return labels.FromStrings("__name__", "ticks_total", "cluster", "prod", "__replica__", replica)
}

func writeSeries(t *testing.T, s *adaptertest.Server, series ...prompb.TimeSeries) (status int, reply string) {
	t.Helper()
	body, err := (&prompb.WriteRequest{Timeseries: series}).Marshal()
	require.NoError(t, err)
	return s.Do(t, http.MethodPost, "/api/v1/write", string(snappy.Encode(nil, body)), "Content-Encoding: snappy")
}

func (p *pair) send(series ...prompb.TimeSeries) {
	p.t.Helper()
	p.sent++
	status, reply := writeSeries(p.t, p.adapters[p.sent/2%len(p.adapters)], series...)
	require.Equal(p.t, http.StatusNoContent, status, reply)
}

// scrape sends the replicas' samples of the scrapes from one second up to another, in time order.
func (p *pair) scrape(from, to int, replicas ...string) {
	p.t.Helper()
	for round := from; round < to; round += scrapeInterval {
		for _, replica := range replicas {
			second := round + scrapeOffsets[replica]
			p.send(seriesOf(replicaLabels(replica), prompb.Sample{Timestamp: p.millis(second), Value: float64(second)}))
		}
	}
}

// stored returns the values of the series that has no replica label.
func (p *pair) stored() []float64 {
	everything := read.Selector{End: format.MaxTime}
	contents, err := storagetest.Read(p.t.Context(), p.adapters[0].DB, everything)
	require.NoError(p.t, err)
	var values []float64
	for _, e := range contents[`{__name__="ticks_total", cluster="prod"}`] {
		values = append(values, math.Float64frombits(e.Bits))
	}
	return values
}

// awaitStored waits, since held samples are released in the background.
func (p *pair) awaitStored(want ...float64) {
	p.t.Helper()
	require.EventuallyWithT(p.t, func(t *assert.CollectT) { assert.Equal(t, want, p.stored()) }, time.Minute, 10*time.Millisecond)
}

func (p *pair) clusters() []ha.Status {
	var reply struct{ Data []ha.Status }
	require.NoError(p.t, json.Unmarshal([]byte(p.adapters[0].Get(p.t, "/api/admin/ha")), &reply))
	return reply.Data
}

func withConfig(t *testing.T, text string) func(*adapter.Options) {
	path := filepath.Join(t.TempDir(), "config.yml")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return func(o *adapter.Options) { o.ConfigFile = path }
}

func TestAPairIsStoredOnceAndItsReplicaLabelSpendsNoUID(t *testing.T) {
	s := adaptertest.Start(t)
	p := newPair(t, s)
	p.scrape(0, 105, "a", "b")
	require.Equal(t, []float64{0, 15, 30, 45, 60, 75, 90}, p.stored())
	require.JSONEq(t, `["cluster"]`, s.Get(t, "/api/suggest?type=tagk"))
	require.JSONEq(t, `["prod"]`, s.Get(t, "/api/suggest?type=tagv"))

	// Held samples are settled in the background, so the two views are read while the counts stand still.
	var status ha.Status
	var metrics string
	for changed := true; changed; {
		status = p.clusters()[0]
		metrics = s.Get(t, "/metrics")
		changed = p.clusters()[0].Deduplicated != status.Deduplicated
	}
	require.Equal(t, "a", status.Leader)
	require.Positive(t, status.Deduplicated)
	require.EqualValues(t, 7, status.Deduplicated+int64(status.Held))
	require.Contains(t, metrics, `promtsd_ha_elected_timestamp_seconds{ha_cluster="prod",replica="a"}`)
	require.Contains(t, metrics, fmt.Sprint(`promtsd_ha_deduplicated_samples_total{ha_cluster="prod"} `, status.Deduplicated))
	require.Contains(t, metrics, `promtsd_samples_dropped_total{protocol="remote_write"} 0`)
}

func TestAFailoverLeavesNoGapAndACatchUpChangesNothing(t *testing.T) {
	shared := memory.New(memory.Options{})
	for name, adapters := range map[string][]*adaptertest.Server{
		"one adapter":  {adaptertest.Start(t)},
		"two adapters": {adaptertest.StartOn(t, shared, storage.Options{}), adaptertest.StartOn(t, shared, storage.Options{})},
	} {
		t.Run(name, func(t *testing.T) {
			p := newPair(t, adapters...)
			p.scrape(0, 60, "a", "b")
			p.scrape(60, 150, "b")
			// The standby's sample of second 52 is too near the leader's last.
			want := []float64{0, 15, 30, 45, 67, 82, 97, 112, 127, 142}
			p.awaitStored(want...)

			// The old leader could not scrape while it was cut off.
			marker := prompb.Sample{Timestamp: p.millis(60), Value: math.Float64frombits(value.StaleNaN)}
			p.send(seriesOf(replicaLabels("a"), marker))
			p.scrape(75, 150, "a")
			p.scrape(150, 180, "a", "b")
			p.awaitStored(append(want, 157, 172)...)
			require.Equal(t, "b", p.clusters()[0].Leader)
		})
	}
}

func TestAStandbyFillsAPauseTooShortForAFailover(t *testing.T) {
	p := newPair(t, adaptertest.Start(t, withConfig(t, "ha: {failover_timeout: 1m}")))
	p.scrape(0, 60, "a", "b")
	p.scrape(60, 90, "b")
	p.scrape(90, 165, "a", "b")
	p.awaitStored(0, 15, 30, 45, 67, 90, 105, 120, 135, 150)
	require.Equal(t, "a", p.clusters()[0].Leader)
}

func TestAStandbysBackfillIsStoredAndElectsNobody(t *testing.T) {
	p := newPair(t, adaptertest.Start(t))
	p.scrape(600, 630, "a", "b")
	p.scrape(0, 45, "b")
	require.Equal(t, []float64{7, 22, 37, 600, 615}, p.stored())
	require.Equal(t, "a", p.clusters()[0].Leader)
}

func TestEachSeriesOfARequestIsJudged(t *testing.T) {
	s := adaptertest.Start(t)
	p := newPair(t, s)
	p.scrape(0, 15, "a")
	sample := prompb.Sample{Timestamp: p.millis(1), Value: 1}
	p.send(
		seriesOf(replicaLabels("b"), sample),
		seriesOf(labels.FromStrings("__name__", "m", "cluster", "other", "__replica__", "b"), sample),
		seriesOf(labels.FromStrings("__name__", "m", "cluster", "prod"), sample),
		seriesOf(labels.FromStrings("__name__", "m", "__replica__", "b"), sample),
	)
	contents, err := storagetest.Read(t.Context(), s.DB, read.Selector{Start: p.millis(1), End: format.MaxTime})
	require.NoError(t, err)
	require.ElementsMatch(t, []string{
		`{__name__="m", cluster="other"}`, `{__name__="m", cluster="prod"}`, `{__name__="m", __replica__="b"}`,
	}, slices.Collect(maps.Keys(contents)))
}

func TestAStandbysSamplesCountAsWritten(t *testing.T) {
	s := adaptertest.Start(t)
	p := newPair(t, s)
	p.scrape(0, 15, "a")
	body, err := (&writev2.Request{
		Symbols: []string{"", "__name__", "ticks_total", "__replica__", "b", "cluster", "prod"},
		Timeseries: []writev2.TimeSeries{
			{LabelsRefs: []uint32{1, 2, 3, 4, 5, 6}, Samples: []writev2.Sample{{Timestamp: p.millis(7), Value: 7}}},
		},
	}).Marshal()
	require.NoError(t, err)
	reply, err := s.Client.Post(s.URL+"/api/v1/write", "application/x-protobuf;proto=io.prometheus.write.v2.Request",
		bytes.NewReader(snappy.Encode(nil, body)))
	require.NoError(t, err)
	require.NoError(t, reply.Body.Close())
	require.Equal(t, "1", reply.Header.Get("X-Prometheus-Remote-Write-Samples-Written"))
	require.Equal(t, []float64{0}, p.stored())
}

func TestOneClusterTooManyIsRefusedAndSpendsNoUID(t *testing.T) {
	s := adaptertest.Start(t, withConfig(t, "ha: {max_clusters: 1}"))
	p := newPair(t, s)
	p.scrape(0, 15, "a")
	other := labels.FromStrings("__name__", "m", "cluster", "other", "__replica__", "a")
	status, reply := writeSeries(t, s, seriesOf(other, prompb.Sample{Timestamp: p.millis(0)}))
	require.Equal(t, http.StatusBadRequest, status)
	require.Contains(t, reply, "ha.max_clusters")
	require.JSONEq(t, `["prod"]`, s.Get(t, "/api/suggest?type=tagv"))
}

// remoteRead returns the values of each series that a reader with those external labels gets.
func remoteRead(t *testing.T, s *adaptertest.Server, matching labels.Labels) map[string][]float64 {
	t.Helper()
	query := &prompb.Query{EndTimestampMs: format.MaxTime}
	matching.Range(func(l labels.Label) {
		query.Matchers = append(query.Matchers, &prompb.LabelMatcher{Name: l.Name, Value: l.Value})
	})
	body, err := (&prompb.ReadRequest{Queries: []*prompb.Query{query}}).Marshal()
	require.NoError(t, err)
	status, packed := s.Do(t, http.MethodPost, "/api/v1/read", string(snappy.Encode(nil, body)))
	require.Equal(t, http.StatusOK, status, packed)
	unpacked, err := snappy.Decode(nil, []byte(packed))
	require.NoError(t, err)
	var response prompb.ReadResponse
	require.NoError(t, response.Unmarshal(unpacked))
	found := map[string][]float64{}
	for _, series := range response.Results[0].Timeseries {
		name := series.ToLabels(new(labels.ScratchBuilder), nil).String()
		require.NotContains(t, found, name)
		for _, sample := range series.Samples {
			found[name] = append(found[name], sample.Value)
		}
	}
	return found
}

func TestAReplicaReadsItsOldSamplesAndThePairsAsOneSeries(t *testing.T) {
	const series = `{__name__="ticks_total", cluster="prod"}`
	var path string
	s := adaptertest.Start(t, withConfig(t, `ha: {replica_label: ""}`), func(o *adapter.Options) { path = o.ConfigFile })
	p := newPair(t, s)
	p.scrape(0, 30, "a", "b")
	require.Empty(t, p.stored())

	require.NoError(t, os.WriteFile(path, []byte("ha:\n"), 0o600))
	status, reply := s.Do(t, http.MethodPost, "/-/reload", "")
	require.Equal(t, http.StatusOK, status, reply)
	p.scrape(30, 60, "a", "b")
	require.Equal(t, map[string][]float64{series: {0, 15, 30, 45}}, remoteRead(t, s, replicaLabels("a")))
	require.Equal(t, map[string][]float64{series: {7, 22, 30, 45}}, remoteRead(t, s, replicaLabels("b")))
	require.Equal(t, map[string][]float64{series: {30, 45}}, remoteRead(t, s, replicaLabels("c")))
}

func TestHeldSamplesStayWithinTheirShareOfMemory(t *testing.T) {
	const memoryLimit, series, requests = 8 << 20, 500, 100
	s := adaptertest.StartOn(t, storagetest.Store(t), storage.Options{Memory: memoryLimit})
	p := newPair(t, s)
	p.scrape(0, 15, "a")
	for request := range int64(requests) {
		var all []prompb.TimeSeries
		for n := range series {
			ls := labels.NewBuilder(replicaLabels("b")).Set("n", strconv.Itoa(n)).Labels()
			all = append(all, seriesOf(ls, prompb.Sample{Timestamp: p.millis(1) + request}))
		}
		p.send(all...)
	}
	status := p.clusters()[0]
	const leastSampleBytes = 48
	require.LessOrEqual(t, int64(status.Held*leastSampleBytes), memlimit.Limit(memoryLimit).Standby())
	require.Positive(t, status.Held)
	require.EqualValues(t, series*requests, int64(status.Held)+status.Overflowed)
}

func TestAStandbysSampleJustBeforeAPausesEndWaitsForTheLeaders(t *testing.T) {
	p := newPair(t, adaptertest.Start(t, withConfig(t, "ha: {failover_timeout: 1m}")))
	p.scrape(0, 60, "a")
	// Another series of the leader's ends the pause.
	other := labels.NewBuilder(replicaLabels("a")).Set("__name__", "other").Labels()
	p.send(seriesOf(other, prompb.Sample{Timestamp: p.millis(90)}))
	p.send(seriesOf(replicaLabels("b"),
		prompb.Sample{Timestamp: p.millis(74), Value: 74}, prompb.Sample{Timestamp: p.millis(89), Value: 89}))
	p.scrape(90, 165, "a")
	p.awaitStored(0, 15, 30, 45, 74, 90, 105, 120, 135, 150)
}

func TestOneClosePairLetsInNoOther(t *testing.T) {
	p := newPair(t, adaptertest.Start(t))
	p.send(seriesOf(replicaLabels("a"), prompb.Sample{Timestamp: p.millis(-3), Value: -3}))
	p.scrape(0, 60, "a")
	p.scrape(45, 120, "b")
	p.awaitStored(-3, 0, 15, 30, 45, 67, 82, 97, 112)
}
