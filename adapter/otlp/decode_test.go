package otlp

import (
	"testing"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/pmetric"
	"go.opentelemetry.io/collector/pdata/pmetric/pmetricotlp"
)

// counter returns a request that holds one.
func counter() pmetricotlp.ExportRequest {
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
	point.SetTimestamp(pcommon.Timestamp(1_800_000_000_000 * 1e6))
	point.SetIntValue(42)
	point.Attributes().PutStr("http.method", "GET")
	exemplar := point.Exemplars().AppendEmpty()
	exemplar.SetIntValue(1)
	exemplar.SetSpanID(pcommon.SpanID{1})
	return request
}

func FuzzDecode(f *testing.F) {
	request := counter()
	seed, err := request.MarshalProto()
	require.NoError(f, err)
	f.Add(seed)
	f.Fuzz(func(t *testing.T, body []byte) {
		if metrics, err := decode(body, false); err == nil {
			require.LessOrEqual(t, metrics.DataPointCount(), len(body))
		}
	})
}
