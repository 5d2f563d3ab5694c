package prom

import (
	"bytes"
	"compress/gzip"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/pmetric"
	"go.opentelemetry.io/collector/pdata/pmetric/pmetricotlp"

	"github.com/promtsd/promtsd/adapter/httpio"
	"github.com/promtsd/promtsd/adapter/otlp"
)

const otlpPath = "/api/v1/otlp/v1/metrics"

// otlpCounter returns a request that holds one counter, and that counter.
func otlpCounter() (pmetricotlp.ExportRequest, pmetric.Metric) {
	request := pmetricotlp.NewExportRequest()
	resource := request.Metrics().ResourceMetrics().AppendEmpty()
	resource.Resource().Attributes().PutStr("service.name", "shop")
	resource.Resource().Attributes().PutStr("host.name", "web1")
	metric := resource.ScopeMetrics().AppendEmpty().Metrics().AppendEmpty()
	metric.SetName("http.requests")
	metric.SetDescription("Requests served.")
	sum := metric.SetEmptySum()
	sum.SetIsMonotonic(true)
	sum.SetAggregationTemporality(pmetric.AggregationTemporalityCumulative)
	point := sum.DataPoints().AppendEmpty()
	point.SetTimestamp(pcommon.Timestamp(base * 1e6))
	point.SetIntValue(42)
	point.Attributes().PutStr("http.method", "GET")
	exemplar := point.Exemplars().AppendEmpty()
	exemplar.SetIntValue(1)
	exemplar.SetSpanID(pcommon.SpanID{1})
	return request, metric
}

func (s *server) export(request pmetricotlp.ExportRequest) answer {
	body, err := request.MarshalProto()
	require.NoError(s.t, err)
	return s.do(http.MethodPost, otlpPath, body, "Content-Type", httpio.ProtobufType)
}

func TestOTLP(t *testing.T) {
	request, _ := otlpCounter()
	native := request.Metrics().ResourceMetrics().At(0).ScopeMetrics().At(0).Metrics().AppendEmpty()
	native.SetName("size")
	native.SetEmptyExponentialHistogram().SetAggregationTemporality(pmetric.AggregationTemporalityCumulative)
	point := native.ExponentialHistogram().DataPoints().AppendEmpty()
	point.SetTimestamp(pcommon.Timestamp(base * 1e6))
	point.SetCount(5)
	point.Positive().BucketCounts().Append(2, 3)

	text, err := request.MarshalJSON()
	require.NoError(t, err)
	var packed bytes.Buffer
	packer := gzip.NewWriter(&packed)
	_, _ = packer.Write(text)
	require.NoError(t, packer.Close())

	for name, send := range map[string]func(*server) answer{
		"protobuf": func(s *server) answer { return s.export(request) },
		"JSON": func(s *server) answer {
			return s.do(http.MethodPost, otlpPath, packed.Bytes(),
				"Content-Type", httpio.JSONType+"; charset=utf-8", "Content-Encoding", "gzip")
		},
	} {
		s := start(t)
		got := send(s)
		require.Equal(t, http.StatusOK, got.status, "%s: %s", name, got.body)
		// The hash is pinned, because a change would split every stored series.
		require.JSONEq(t, `{"resultType":"vector","result":[{"metric":{"__name__":"http_requests_total",`+
			`"http_method":"GET","instance":"web1-0ac2662ecb3b","job":"shop"},"value":[1800000000,"42"]}]}`,
			s.data("query", "query", "http_requests_total", "time", "1800000000"))
		require.Contains(t, s.data("query", "query", "histogram_count(size)", "time", "1800000000"), `"5"`)
		require.Contains(t, s.data("series", "match[]", "target_info"), `"host_name":"web1"`)
		require.Contains(t, s.data("metadata", "metric", "http_requests_total"), "Requests served.")
		require.Contains(t, s.data("query_exemplars", "query", "http_requests_total"), `"span_id":"0100000000000000"`)
	}
}

func TestOTLPRefusals(t *testing.T) {
	s := start(t)
	for text, c := range map[string]struct {
		status int
		spoil  func(pmetric.Sum, pcommon.Map)
	}{
		"cumulative": {400, func(sum pmetric.Sum, _ pcommon.Map) {
			sum.SetAggregationTemporality(pmetric.AggregationTemporalityUnspecified)
		}},
		"max_value_bytes": {400, func(_ pmetric.Sum, a pcommon.Map) { a.PutStr("url", strings.Repeat("x", 5000)) }},
		"too long":        {400, func(_ pmetric.Sum, a pcommon.Map) { a.PutStr("url", strings.Repeat("x", 17<<20)) }},
		"smaller batches": {413, func(sum pmetric.Sum, _ pcommon.Map) { addPoint(sum.DataPoints(), "", 1).SetTimestamp(1) }},
		"nested": {400, func(_ pmetric.Sum, a pcommon.Map) {
			for range otlp.MaxDepth {
				a = a.PutEmptySlice("k").AppendEmpty().SetEmptyMap()
			}
		}},
	} {
		request, metric := otlpCounter()
		c.spoil(metric.Sum(), metric.Sum().DataPoints().At(0).Attributes())
		got := s.export(request)
		require.Equal(t, c.status, got.status, got.body)
		require.Contains(t, got.body, text)
	}
	require.Equal(t, http.StatusUnsupportedMediaType, s.do(http.MethodPost, otlpPath, nil, "Content-Type", "text/plain").status)
	require.Equal(t, http.StatusRequestEntityTooLarge,
		s.do(http.MethodPost, otlpPath, make([]byte, 32<<20+1), "Content-Type", httpio.ProtobufType).status)
	got := s.do(http.MethodPost, otlpPath, bytes.Repeat([]byte("["), 1<<20), "Content-Type", httpio.JSONType)
	require.Equal(t, http.StatusBadRequest, got.status)
	require.Contains(t, got.body, `{"message":`)
}
