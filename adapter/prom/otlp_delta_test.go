package prom

import (
	"net/http"
	"testing"
	"time"

	"github.com/prometheus/prometheus/config"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/pmetric"
	"go.opentelemetry.io/collector/pdata/pmetric/pmetricotlp"
)

const (
	delta      = pmetric.AggregationTemporalityDelta
	cumulative = pmetric.AggregationTemporalityCumulative
)

// ago returns a time before base.
func ago(d time.Duration) pcommon.Timestamp { return baseNanos - pcommon.Timestamp(d) }

// addCount adds a point to the counter jobs_total.
func addCount(
	resource pmetric.ResourceMetrics, temporality pmetric.AggregationTemporality, start, at pcommon.Timestamp, count int64,
) pmetric.NumberDataPoint {
	sum := addMetric(resource, "", "jobs").SetEmptySum()
	sum.SetIsMonotonic(true)
	sum.SetAggregationTemporality(temporality)
	point := addPoint(sum.DataPoints(), "", count)
	point.SetStartTimestamp(start)
	point.SetTimestamp(at)
	return point
}

// addDeltaHistograms adds observations in (1, 2] and in (2, 4] to the explicit histogram h and the exponential one e.
func addDeltaHistograms(resource pmetric.ResourceMetrics, at pcommon.Timestamp, low, high uint64) {
	explicit := addMetric(resource, "", "h").SetEmptyHistogram()
	explicit.SetAggregationTemporality(delta)
	h := explicit.DataPoints().AppendEmpty()
	h.SetStartTimestamp(at - pcommon.Timestamp(time.Second))
	h.SetTimestamp(at)
	h.SetCount(low + high)
	h.SetSum(float64(2*low + 4*high))
	h.ExplicitBounds().Append(2, 4)
	h.BucketCounts().Append(low, high, 0)

	exponential := addMetric(resource, "", "e").SetEmptyExponentialHistogram()
	exponential.SetAggregationTemporality(delta)
	e := exponential.DataPoints().AppendEmpty()
	e.SetStartTimestamp(h.StartTimestamp())
	e.SetTimestamp(at)
	e.SetCount(h.Count())
	e.SetSum(h.Sum())
	e.Positive().BucketCounts().Append(low, high)
}

// exportOne sends a request with one resource.
func (s *server) exportOne(fill func(pmetric.ResourceMetrics)) {
	s.t.Helper()
	request := pmetricotlp.NewExportRequest()
	fill(addResource(request, "host.name=a"))
	s.exportAll(request)
}

// requirePlainValues demands answers with no warning or hint, from the head and then from rows.
func (s *server) requirePlainValues(want map[string]string) {
	s.t.Helper()
	for range 2 {
		for expression, value := range want {
			body := s.form("query", "query", expression, "time", "1800000000").body
			require.Contains(s.t, body, `[1800000000,"`+value+`"]`, expression)
			require.NotContains(s.t, body, `"warnings"`, expression)
			require.NotContains(s.t, body, `"infos"`, expression)
		}
		require.NoError(s.t, s.db.Flush(s.t.Context()))
	}
}

func TestOTLPDeltasAddUpExactlyThroughRetries(t *testing.T) {
	s := start(t)
	for range 2 {
		for _, p := range []struct {
			start, at pcommon.Timestamp
			count     int64
		}{
			{ago(50 * time.Minute), ago(49 * time.Minute), 7},
			{0, ago(20 * time.Minute), 7},
			{ago(4 * time.Minute), ago(4 * time.Minute), 1},
			{ago(time.Minute), ago(0), 15},
		} {
			s.exportOne(func(r pmetric.ResourceMetrics) { addCount(r, delta, p.start, p.at, p.count) })
		}
	}
	s.requirePlainValues(map[string]string{
		"jobs_total":               "15",
		"increase(jobs_total[1h])": "30",
		"increase(jobs_total[5m])": "16",
		"increase(jobs_total[1m])": "15",
		"rate(jobs_total[1m])":     "0.25",
		"irate(jobs_total[1h])":    "0.25",
		"resets(jobs_total[1h])":   "0",
	})
	require.Contains(t, s.data("metadata", "metric", "jobs_total"), `"type":"counter"`)
}

func TestOTLPDeltasOfAnUpDownCounter(t *testing.T) {
	s := start(t)
	for i, change := range []int64{5, -7, 1} {
		s.exportOne(func(r pmetric.ResourceMetrics) {
			addCount(r, delta, 0, ago(time.Duration(i)*time.Minute), change)
			r.ScopeMetrics().At(0).Metrics().At(0).Sum().SetIsMonotonic(false)
		})
	}
	s.requireValue("increase(jobs[5m])", "-1")
	require.Contains(t, s.data("metadata", "metric", "jobs"), `"type":"gauge"`)
}

func TestOTLPDeltaHistograms(t *testing.T) {
	for name, apart := range map[string]time.Duration{"minutes apart": 4 * time.Minute, "in one millisecond": 1} {
		t.Run(name, func(t *testing.T) {
			s := start(t)
			send := func(r pmetric.ResourceMetrics) {
				first := ago(20 * time.Minute)
				addDeltaHistograms(r, first, 3, 1)
				addDeltaHistograms(r, first+pcommon.Timestamp(apart), 0, 1)
				addDeltaHistograms(r, first+pcommon.Timestamp(2*apart), 2, 3)
			}
			s.exportOne(send)
			s.exportOne(send)
			s.requirePlainValues(map[string]string{
				"increase(h_count[1h])":                           "10",
				"increase(h_sum[1h])":                             "30",
				"histogram_quantile(0.5, increase(h_bucket[1h]))": "2",
				"histogram_count(increase(e[1h]))":                "10",
				"histogram_sum(increase(e[1h]))":                  "30",
				"histogram_quantile(0.5, increase(e[1h]))":        "2",
			})
			require.Contains(t, s.data("metadata", "metric", "e"), `"type":"histogram"`)

			s.api.options.OTLP = func() config.OTLPConfig { return config.OTLPConfig{ConvertHistogramsToNHCB: true} }
			s.exportOne(send)
			s.requirePlainValues(map[string]string{
				"histogram_count(increase(h[1h]))":         "10",
				"histogram_quantile(0.5, increase(h[1h]))": "2",
			})
		})
	}
}

func TestOTLPDeltasOfOneMillisecondAddUp(t *testing.T) {
	s := start(t)
	for range 2 {
		s.exportOne(func(r pmetric.ResourceMetrics) {
			addCount(r, delta, ago(10*time.Second), ago(0), 2)
			addCount(r, delta, ago(0), ago(0)+1, 2)
			addCount(r, delta, 0, ago(0)+2, 0).SetFlags(pmetric.DefaultDataPointFlags.WithNoRecordedValue(true))
			addCount(r, delta, 0, ago(0)+3, 1)
		})
	}
	s.requirePlainValues(map[string]string{"increase(jobs_total[1m])": "5", "irate(jobs_total[1m])": "0.5"})
}

func TestOTLPBadDeltaHistogramSpoilsNoSum(t *testing.T) {
	s, request := start(t), pmetricotlp.NewExportRequest()
	resource := addResource(request, "")
	for range 3 {
		addDeltaHistograms(resource, ago(0), 1, 1)
	}
	resource.ScopeMetrics().At(3).Metrics().At(0).ExponentialHistogram().DataPoints().At(0).SetCount(9)
	got := s.export(request)
	require.Equal(t, http.StatusOK, got.status, got.body)
	require.Contains(t, got.body, "1 of 6 data points were refused")
	s.requireValue("histogram_count(increase(e[1m]))", "4")
}

func TestOTLPDeltaWithNoRecordedValueEndsASeries(t *testing.T) {
	s := start(t)
	s.exportOne(func(r pmetric.ResourceMetrics) { addCount(r, delta, 0, ago(time.Minute), 3) })
	s.exportOne(func(r pmetric.ResourceMetrics) {
		gone := addCount(r, delta, ago(time.Minute), ago(time.Second), 9)
		gone.SetFlags(pmetric.DefaultDataPointFlags.WithNoRecordedValue(true))
	})
	s.requirePlainValues(map[string]string{"absent(jobs_total)": "1", "increase(jobs_total[5m])": "3"})
}

func TestOTLPNewCountersFirstIncrementCounts(t *testing.T) {
	s := start(t)
	began := ago(2 * time.Minute)
	for _, at := range []pcommon.Timestamp{ago(time.Minute), ago(0)} {
		s.exportOne(func(r pmetric.ResourceMetrics) {
			addCount(r, cumulative, began, at, 5)
			histogram := addHistogram(r, "h")
			exponential := addExponential(r)
			exponential.SetCount(2)
			exponential.SetZeroCount(2)
			summary := addMetric(r, "", "q").SetEmptySummary().DataPoints().AppendEmpty()
			summary.SetCount(4)
			gauge := addGauge(r, "", "level", "", 6)
			for _, point := range []interface {
				SetStartTimestamp(start pcommon.Timestamp)
				SetTimestamp(at pcommon.Timestamp)
			}{histogram, exponential, summary, gauge} {
				point.SetStartTimestamp(began)
				point.SetTimestamp(at)
			}
		})
	}
	s.requirePlainValues(map[string]string{
		"increase(jobs_total[5m])":         "5",
		"increase(h_count[5m])":            "3",
		"histogram_count(increase(e[5m]))": "2",
		"increase(q_count[5m])":            "4",
	})
	s.requireValue("increase(level[5m])", "0")
	s.requireValue("increase(target_info[5m])", "0")
}
