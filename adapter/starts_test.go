package adapter_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"testing"

	"github.com/golang/snappy"
	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/histogram"
	"github.com/prometheus/prometheus/model/labels"
	writev2 "github.com/prometheus/prometheus/prompb/io/prometheus/write/v2"
	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/adapter/adaptertest"
	"github.com/promtsd/promtsd/storage"
	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/storagetest"
	"github.com/promtsd/promtsd/storage/table"
)

// startsEpoch is 10 minutes before the end of an hour, so that the tests' samples fill two rows.
const startsEpoch = 1_700_002_200_000

// inEachForm runs check on both kinds of cell, before a flush and after it.
func inEachForm(t *testing.T, fill func(*testing.T, *adaptertest.Server), check func(*testing.T, *adaptertest.Server)) {
	for name, store := range map[string]table.Store{"packed": storagetest.Store(t), "stock": storagetest.SharedStore(t)} {
		s := adaptertest.StartOn(t, store, storage.Options{FlushInterval: year})
		fill(t, s)
		t.Run(name+" unflushed", func(t *testing.T) { check(t, s) })
		require.NoError(t, s.DB.Flush(t.Context()))
		t.Run(name+" flushed", func(t *testing.T) { check(t, s) })
	}
}

// valueAt returns the only value of a query, some seconds after startsEpoch.
func valueAt(t *testing.T, s *adaptertest.Server, query string, second int) float64 {
	t.Helper()
	var reply struct {
		Data            struct{ Result model.Vector }
		Warnings, Infos []string
	}
	path := fmt.Sprintf("/api/v1/query?query=%s&time=%d", url.QueryEscape(query), startsEpoch/1000+second)
	require.NoError(t, json.Unmarshal([]byte(s.Get(t, path)), &reply))
	require.Len(t, reply.Data.Result, 1, query)
	require.Empty(t, reply.Warnings, query)
	return float64(reply.Data.Result[0].Value)
}

func startsTime(second int) int64 { return startsEpoch + 1000*int64(second) }

func writeV2(t *testing.T, s *adaptertest.Server, metric string, series writev2.TimeSeries) {
	t.Helper()
	series.LabelsRefs = []uint32{1, 2}
	body, err := (&writev2.Request{Symbols: []string{"", "__name__", metric}, Timeseries: []writev2.TimeSeries{series}}).Marshal()
	require.NoError(t, err)
	status, reply := s.Do(t, http.MethodPost, "/api/v1/write", string(snappy.Encode(nil, body)),
		"Content-Type: application/x-protobuf;proto=io.prometheus.write.v2.Request")
	require.Equal(t, http.StatusNoContent, status, reply)
}

func TestANewCountersFirstIncrementCounts(t *testing.T) {
	fill := func(t *testing.T, s *adaptertest.Server) {
		var with, without, restarted []writev2.Sample
		var histograms []writev2.Histogram
		for second := 30; second <= 900; second += 30 {
			at := startsTime(second)
			with = append(with, writev2.Sample{Timestamp: at, Value: 5, StartTimestamp: startsTime(10)})
			without = append(without, writev2.Sample{Timestamp: at, Value: 5})
			// It restarts at second 700, and is as high as before by the next scrape.
			restarted = append(restarted, writev2.Sample{Timestamp: at, Value: 5, StartTimestamp: startsTime(second / 700 * 700)})
			five := &histogram.Histogram{Count: 5, ZeroCount: 5}
			histograms = append(histograms, writev2.FromIntHistogram(startsTime(10), at, five))
		}
		writeV2(t, s, "with_total", writev2.TimeSeries{Samples: with})
		writeV2(t, s, "without_total", writev2.TimeSeries{Samples: without})
		writeV2(t, s, "restarted_total", writev2.TimeSeries{Samples: restarted})
		writeV2(t, s, "latency", writev2.TimeSeries{Histograms: histograms})
	}
	inEachForm(t, fill, func(t *testing.T, s *adaptertest.Server) {
		for query, want := range map[string]float64{
			"increase(with_total[15m])":                 5,
			"sum(increase(with_total[15m]))":            5,
			"increase(with_total[5m])":                  0,
			"increase(without_total[15m])":              0,
			"resets(restarted_total[15m])":              1,
			"increase(restarted_total[16m])":            10,
			"histogram_count(increase(latency[15m]))":   5,
			"sum(increase(with_total[15m] offset 14m))": 5,
		} {
			require.InDelta(t, want, valueAt(t, s, query, 900), 1e-9, query)
		}
	})
}

// A second cell for each row would double what HBase is sent.
func TestARepeatedStartTakesNoCellOfItsOwn(t *testing.T) {
	store := storagetest.SharedStore(t)
	s := adaptertest.StartOn(t, store, storage.Options{FlushInterval: year})
	for second := 60; second <= 3*3600; second += 60 {
		sample := writev2.Sample{Timestamp: startsTime(second), Value: 5, StartTimestamp: startsTime(10)}
		writeV2(t, s, "c_total", writev2.TimeSeries{Samples: []writev2.Sample{sample}})
		if second%600 == 0 {
			require.NoError(t, s.DB.Flush(t.Context()))
		}
	}
	cells := 0
	require.NoError(t, store.Table("tsdb-extra").Scan(t.Context(), []table.Range{{}}, table.Filter{}, func(row table.Row) error {
		cells += len(row.Cells)
		return nil
	}))
	require.Equal(t, 1, cells)
}

func TestDeltasAddUpExactly(t *testing.T) {
	delta := func(start, second int, v float64) format.Point {
		p := format.FloatPoint(startsTime(second), v)
		p.Start = format.DeltaStart(startsTime(start), p.T)
		return p
	}
	fill := func(t *testing.T, s *adaptertest.Server) {
		for range 2 { // A sender that retries changes nothing.
			storagetest.Write(t, s.DB, labels.FromStrings("__name__", "sparse_total"), delta(0, 60, 1), delta(540, 600, 3))
			// These have no start, a start that overlaps, and a rising value.
			storagetest.Write(t, s.DB, labels.FromStrings("__name__", "odd_total"),
				delta(30, 30, 1), delta(10, 60, 2), delta(90, 90, 6))
		}
	}
	inEachForm(t, fill, func(t *testing.T, s *adaptertest.Server) {
		for query, want := range map[string]float64{
			"increase(sparse_total[1h])":                    4,
			"sum(increase(sparse_total[1h]))":               4,
			"increase(sparse_total[301s])":                  3,
			"sum_over_time(increase(odd_total[1m])[1h:1m])": 9,
			"rate(sparse_total[1000s])":                     0.004,
			"irate(sparse_total[1h])":                       0.05,
			"increase(odd_total[1h])":                       9,
			"irate(odd_total[1h])":                          0.2,
			"resets(odd_total[1h])":                         0,
			"sum_over_time(odd_total[1h])":                  9,
		} {
			require.InDelta(t, want, valueAt(t, s, query, 900), 1e-9, query)
		}
	})
}
