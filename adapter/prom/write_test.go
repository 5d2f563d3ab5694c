package prom

import (
	"bytes"
	"encoding/binary"
	"net/http"
	"strings"
	"testing"

	"github.com/golang/snappy"
	"github.com/prometheus/prometheus/model/histogram"
	"github.com/prometheus/prometheus/prompb"
	writev2 "github.com/prometheus/prometheus/prompb/io/prometheus/write/v2"
	"github.com/prometheus/prometheus/tsdb/tsdbutil"
	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/adapter/httpio"
	"github.com/promtsd/promtsd/adapter/ingest"
	"github.com/promtsd/promtsd/internal/wire"
)

func written(a answer) []string {
	const prefix = "X-Prometheus-Remote-Write-"
	return []string{
		a.header.Get(prefix + "Samples-Written"),
		a.header.Get(prefix + "Histograms-Written"),
		a.header.Get(prefix + "Exemplars-Written"),
	}
}

func TestWriteStatuses(t *testing.T) {
	s := start(t)
	v1, v2 := scrape(t)
	pack := func(body []byte) []byte { return snappy.Encode(nil, body) }
	manySamples := wire.Append(nil, seriesV1, bytes.Repeat([]byte{wire.BytesTag(sampleV1), 0}, ingest.MaxEntries+1))
	for name, c := range map[string]struct {
		body                  []byte
		contentType, encoding string
		status                int
		text                  string
	}{
		"no headers":          {pack(v1), "", "", 204, ""},
		"named 1.0":           {pack(v1), httpio.ProtobufType + ";proto=" + messageV1, "snappy", 204, ""},
		"2.0 after a space":   {pack(v2), httpio.ProtobufType + "; proto=" + messageV2, "snappy", 204, ""},
		"empty":               {pack(nil), httpio.ProtobufType, "snappy", 204, ""},
		"zstd":                {pack(v1), httpio.ProtobufType, "zstd", 415, "zstd"},
		"JSON":                {pack(v1), httpio.JSONType, "snappy", 415, "Content-Type"},
		"unknown message":     {pack(v1), httpio.ProtobufType + ";proto=x", "snappy", 415, "Content-Type"},
		"2.0 sent as 1.0":     {pack(v2), httpio.ProtobufType, "snappy", 400, "a 2.0 request"},
		"1.0 sent as 2.0":     {pack(v1), typeV2, "snappy", 400, "a 1.0 request"},
		"not snappy":          {v1, httpio.ProtobufType, "snappy", 400, "snappy"},
		"cut short":           {pack(v1[:1001]), httpio.ProtobufType, "snappy", 400, "cut short"},
		"declared too large":  {binary.AppendUvarint(nil, 33<<20), httpio.ProtobufType, "snappy", 413, ""},
		"expands in the heap": {pack(manySamples), httpio.ProtobufType, "snappy", 413, "smaller batches"},
	} {
		got := s.do(http.MethodPost, "/api/v1/write", c.body, "Content-Type", c.contentType, "Content-Encoding", c.encoding)
		require.Equal(t, c.status, got.status, "%s: %s", name, got.body)
		require.Contains(t, got.body, c.text, name)
	}
}

func TestWriteStoresTheValidPart(t *testing.T) {
	s := start(t)
	unsorted := prompb.TimeSeries{
		Samples: series("x", 7).Samples,
		Labels:  []prompb.Label{{Name: "b", Value: "2"}, {Name: "empty"}, {Name: "__name__", Value: "good"}},
	}
	twice := series("bad a=1", 1)
	twice.Labels = append(twice.Labels, prompb.Label{Name: "a", Value: "2"})
	huge := series("bad a=1", 1)
	huge.Labels[1].Value = strings.Repeat("x", 17<<20)

	got := s.send(&prompb.WriteRequest{Timeseries: []prompb.TimeSeries{twice, unsorted, huge}}, httpio.ProtobufType)
	require.Equal(t, http.StatusBadRequest, got.status)
	require.Equal(t, []string{"", "", ""}, written(got))
	require.JSONEq(t, `[{"__name__":"good","b":"2"}]`, s.data("series", "match[]", `{__name__=~".+"}`))
}

func TestWriteV2CountsExactly(t *testing.T) {
	s := start(t)
	symbols := []string{"", "__name__", "latency_bucket", "native", "trace", "abc", "How long.", "seconds"}
	good, bad := tsdbutil.GenerateTestHistogram(1), tsdbutil.GenerateTestHistogram(1)
	bad.Count++
	metadata := writev2.Metadata{Type: writev2.Metadata_METRIC_TYPE_HISTOGRAM, HelpRef: 6, UnitRef: 7}
	request := &writev2.Request{Symbols: symbols, Timeseries: []writev2.TimeSeries{
		{LabelsRefs: []uint32{1, 2}, Metadata: metadata, Samples: []writev2.Sample{
			{Timestamp: base, Value: 1}, {Timestamp: base + 1, StartTimestamp: 5},
		}},
		{LabelsRefs: []uint32{1, 2}, Exemplars: []writev2.Exemplar{{LabelsRefs: []uint32{4, 5}, Timestamp: base, Value: 0.5}}},
		{LabelsRefs: []uint32{1, 3}, Metadata: metadata, Histograms: []writev2.Histogram{
			writev2.FromIntHistogram(5, base, good),
		}},
	}}
	got := s.send(request, typeV2)
	require.Equal(t, http.StatusNoContent, got.status, got.body)
	require.Equal(t, []string{"2", "1", "1"}, written(got))
	described := `[{"type":"histogram","help":"How long.","unit":"seconds"}]`
	require.JSONEq(t, `{"latency":`+described+`,"native":`+described+`}`, s.data("metadata"))
	require.JSONEq(t, `[{"seriesLabels":{"__name__":"latency_bucket"},`+
		`"exemplars":[{"labels":{"trace":"abc"},"value":"0.5","timestamp":1800000000}]}]`,
		s.data("query_exemplars", "query", "latency_bucket + latency_bucket"))

	request.Timeseries[0].Samples[0].Timestamp = -1
	request.Timeseries[2].Histograms = append(request.Timeseries[2].Histograms, writev2.FromIntHistogram(0, base+1, bad))
	got = s.send(request, typeV2)
	require.Equal(t, http.StatusBadRequest, got.status)
	require.Equal(t, []string{"1", "1", "1"}, written(got))

	for text, refs := range map[string][]uint32{"odd number": {1}, "outside the table": {1, 8}} {
		request.Timeseries[1].LabelsRefs = refs
		got = s.send(request, typeV2)
		require.Equal(t, http.StatusBadRequest, got.status)
		require.Contains(t, got.body, text)
		require.Equal(t, []string{"0", "0", "0"}, written(got))
	}
}

func TestInvalidHistogramIsRefusedByName(t *testing.T) {
	h := tsdbutil.GenerateTestHistogram(1)
	h.PositiveBuckets = h.PositiveBuckets[1:]
	sent := series("latency")
	sent.Histograms = []prompb.Histogram{prompb.FromIntHistogram(base, h)}
	got := start(t).send(&prompb.WriteRequest{Timeseries: []prompb.TimeSeries{sent}}, httpio.ProtobufType)
	require.Equal(t, http.StatusBadRequest, got.status)
	require.Contains(t, got.body, `"latency"`)
	require.Contains(t, got.body, "spans")
}

func TestTooFineAHistogramIsReduced(t *testing.T) {
	blob, err := ingest.HistogramBlob(&histogram.Histogram{
		Schema: 9, Count: 3, PositiveSpans: []histogram.Span{{Offset: 1, Length: 2}}, PositiveBuckets: []int64{1, 1},
	})
	require.NoError(t, err)
	var stored prompb.Histogram
	require.NoError(t, stored.Unmarshal(blob))
	require.EqualValues(t, 8, stored.Schema)
	require.Equal(t, []int64{3}, stored.PositiveDeltas)
}
