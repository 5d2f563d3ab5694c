package otlp

import (
	"math"
	"math/rand/v2"
	"strings"
	"time"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/pmetric"
)

// generator draws names from few choices, so that streams recur and collide. What
// names a series comes from shape, and what changes between requests from values.
type generator struct{ shape, values *rand.Rand }

func newGenerator(shape, values uint64) generator {
	return generator{rand.New(rand.NewPCG(shape, 1)), rand.New(rand.NewPCG(values, 2))}
}

func pick[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

// rarely returns the usual value, or now and then one of the others.
func rarely[T any](r *rand.Rand, usual T, others ...T) T {
	if r.IntN(40) > 0 {
		return usual
	}
	return pick(r, others...)
}

func (g generator) attributes(into pcommon.Map, keys ...string) {
	for range g.shape.IntN(4) {
		key := rarely(g.shape, pick(g.shape, keys...), "", "job", "instance", "le", "quantile", "__name__")
		if g.shape.IntN(5) == 0 {
			into.PutInt(key, 1)
		} else {
			into.PutStr(key, pick(g.shape, "", "1", "x", strings.Repeat("long", 40)))
		}
	}
}

func (g generator) request() pmetric.Metrics {
	metrics := pmetric.NewMetrics()
	for range 1 + g.shape.IntN(3) {
		resource := metrics.ResourceMetrics().AppendEmpty()
		g.attributes(resource.Resource().Attributes(), "host.name", "zone", serviceName, serviceInstance)
		if g.shape.IntN(4) == 0 {
			metrics.ResourceMetrics().At(0).Resource().CopyTo(resource.Resource())
		}
		for range rarely(g.shape, 1, 0, 2, 2) {
			scope := resource.ScopeMetrics().AppendEmpty()
			scope.Scope().SetName(pick(g.shape, "", "one", "two"))
			scope.SetSchemaUrl(pick(g.shape, "", "url"))
			g.attributes(scope.Scope().Attributes(), "s")
			for range g.shape.IntN(4) {
				g.metric(scope.Metrics().AppendEmpty())
			}
		}
	}
	return metrics
}

func (g generator) metric(m pmetric.Metric) {
	m.SetName(rarely(g.shape, pick(g.shape, "a.b", "a_b", "c", "c_count", "d", "e", "f"), "", "target_info"))
	m.SetUnit(pick(g.shape, "", "s", "1"))
	m.SetDescription(pick(g.shape, "", "Help."))
	temporality := pmetric.AggregationTemporality(rarely(g.shape, 1+g.shape.IntN(2), 0))
	points := g.shape.IntN(3)
	switch rarely(g.shape, pick(g.shape, "gauge", "sum", "histogram", "summary", "exponential"), "none") {
	case "gauge":
		g.numbers(m.SetEmptyGauge().DataPoints(), points)
	case "sum":
		m.SetEmptySum().SetAggregationTemporality(temporality)
		m.Sum().SetIsMonotonic(g.shape.IntN(2) == 0)
		g.numbers(m.Sum().DataPoints(), points)
	case "histogram":
		m.SetEmptyHistogram().SetAggregationTemporality(temporality)
		for range points {
			g.histogram(m.Histogram().DataPoints().AppendEmpty())
		}
	case "summary":
		m.SetEmptySummary()
		for range points {
			g.summary(m.Summary().DataPoints().AppendEmpty())
		}
	case "exponential":
		m.SetEmptyExponentialHistogram().SetAggregationTemporality(temporality)
		for range points {
			g.exponential(m.ExponentialHistogram().DataPoints().AppendEmpty())
		}
	}
}

type anyPoint interface {
	dataPoint
	SetTimestamp(at pcommon.Timestamp)
	SetFlags(flags pmetric.DataPointFlags)
}

func (g generator) common(p anyPoint) {
	g.attributes(p.Attributes(), "k.l", "k_l", "m", "n")
	at := baseNanos + pcommon.Timestamp(pick(g.values, 0, 1, g.values.Int64N(int64(10*time.Minute))))
	p.SetTimestamp(rarely(g.values, at, 0, 1, math.MaxUint64, at+1e17))
	p.SetStartTimestamp(pick(g.values, 0, at, at-5e9, at+5e9, math.MaxUint64))
	p.SetFlags(rarely[pmetric.DataPointFlags](g.values, 0, 1, 1, 2))
}

func (g generator) float() float64 {
	const staleBits = 0x7ff0000000000002
	return rarely(g.values, 4*g.values.Float64(), 0, 1, math.NaN(), math.Inf(1), math.Float64frombits(staleBits))
}

func (g generator) numbers(points pmetric.NumberDataPointSlice, count int) {
	for range count {
		p := points.AppendEmpty()
		g.common(p)
		g.exemplars(p.Exemplars())
		switch rarely(g.values, pick(g.values, "int", "double"), "none") {
		case "int":
			p.SetIntValue(int64(g.values.Uint64()))
		case "double":
			p.SetDoubleValue(g.float())
		}
	}
}

func (g generator) histogram(p pmetric.HistogramDataPoint) {
	g.common(p)
	g.exemplars(p.Exemplars())
	p.SetCount(g.values.Uint64N(100))
	p.SetMin(g.float())
	p.SetMax(g.float())
	if rarely(g.values, true, false) {
		p.SetSum(g.float())
	}
	bounds := pick(g.shape, nil, []float64{1}, []float64{1, 2, 3})
	bounds = rarely(g.values, bounds, []float64{2}, []float64{1, 1}, []float64{1, math.Inf(1)}, []float64{3, math.NaN(), 1})
	p.ExplicitBounds().FromRaw(bounds)
	for range rarely(g.values, len(bounds)+1, 0, 1, len(bounds), len(bounds)+2) {
		p.BucketCounts().Append(rarely(g.values, g.values.Uint64N(9), math.MaxUint64))
	}
}

func (g generator) exponential(p pmetric.ExponentialHistogramDataPoint) {
	g.common(p)
	g.exemplars(p.Exemplars())
	p.SetScale(rarely[int32](g.values, 3, -9, 20))
	p.SetSum(g.float())
	count := g.values.Uint64N(9)
	p.Positive().BucketCounts().Append(count, 1)
	p.SetCount(rarely(g.values, count+1, 0))
}

func (g generator) summary(p pmetric.SummaryDataPoint) {
	g.common(p)
	p.SetCount(g.values.Uint64N(3))
	p.SetSum(g.float())
	for i := range g.shape.IntN(3) {
		quantile := p.QuantileValues().AppendEmpty()
		quantile.SetQuantile(rarely(g.values, float64(i)/2, 0, 0.9))
		quantile.SetValue(g.float())
	}
}

func (g generator) exemplars(into pmetric.ExemplarSlice) {
	for range pick(g.values, 0, 0, 0, 1, 3) {
		e := into.AppendEmpty()
		e.SetTimestamp(pick(g.values, 0, baseNanos, baseNanos-1e9, math.MaxUint64))
		e.SetTraceID(pcommon.TraceID{byte(g.values.IntN(3))})
		e.SetSpanID(pcommon.SpanID{byte(g.values.IntN(3))})
		switch rarely(g.values, pick(g.values, "int", "double"), "none", "attribute") {
		case "int":
			e.SetIntValue(g.values.Int64N(5) - 1)
		case "double":
			e.SetDoubleValue(g.float())
		case "attribute":
			e.SetIntValue(1)
			e.FilteredAttributes().PutStr("user", "u")
		}
	}
}
