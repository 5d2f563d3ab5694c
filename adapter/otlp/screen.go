package otlp

import (
	"fmt"
	"time"

	"github.com/prometheus/otlptranslator"
	"github.com/prometheus/prometheus/model/exemplar"
	"github.com/prometheus/prometheus/model/histogram"
	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/storage/remote/otlptranslator/prometheusremotewrite"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/pmetric"

	"github.com/promtsd/promtsd/adapter/guard"
	"github.com/promtsd/promtsd/storage/format"
)

// maxLabelBytes is where Prometheus's labels panic.
const maxLabelBytes = 1<<24 - 1

// batch is a request that is ready for the translator. That gives up on a
// whole metric at its first bad point, so such points are taken out beforehand.
type batch struct {
	metrics  pmetric.Metrics
	settings prometheusremotewrite.Settings
	// oldest is the first millisecond that retention keeps.
	oldest int64
	// points are numbered from 1. Each carries its number through the translator
	// in place of its start time.
	points []screenedPoint
	// removed has a refusal for each point taken out, and warnings for whatever else was.
	removed, warnings []*guard.Refusal

	goodNames   map[string]bool
	lastRefusal guard.Refusal
	lastShared  *guard.Refusal
}

type screenedPoint struct {
	source     *pointSource
	attributes pcommon.Map
	start      pcommon.Timestamp
	// exemplars are those of a gauge, which the translator passes over.
	exemplars []exemplar.Exemplar
}

// dataPoint is what the four kinds of point share.
type dataPoint interface {
	Attributes() pcommon.Map
	Timestamp() pcommon.Timestamp
	StartTimestamp() pcommon.Timestamp
	SetStartTimestamp(start pcommon.Timestamp)
}

// aggregation is the data of a metric that has a temporality.
type aggregation interface {
	AggregationTemporality() pmetric.AggregationTemporality
	SetAggregationTemporality(temporality pmetric.AggregationTemporality)
}

// screen changes metrics in place.
func screen(metrics pmetric.Metrics, settings prometheusremotewrite.Settings, oldest int64) *batch {
	b := &batch{metrics: metrics, settings: settings, oldest: oldest, goodNames: map[string]bool{}}
	for _, resource := range metrics.ResourceMetrics().All() {
		attributes := resource.Resource().Attributes()
		nameInstance(attributes)
		common := pointSource{job: jobOf(attributes), instance: attributeText(attributes, serviceInstance)}
		for _, scope := range resource.ScopeMetrics().All() {
			common.scope = scope.Scope()
			common.scopeHash = hashScope(common.scope)
			scope.Metrics().RemoveIf(func(metric pmetric.Metric) bool {
				before := len(b.points)
				source := common
				source.metric = metric
				b.screenMetric(&source)
				return len(b.points) == before
			})
		}
	}
	return b
}

func (b *batch) screenMetric(s *pointSource) {
	switch m := s.metric; m.Type() {
	case pmetric.MetricTypeGauge:
		m.Gauge().DataPoints().RemoveIf(func(p pmetric.NumberDataPoint) bool {
			kept := b.admit(s, p, b.checkValue(s, p))
			if kept {
				b.screenExemplars(s, p.Exemplars())
				b.points[len(b.points)-1].exemplars = gaugeExemplars(p.Exemplars())
			}
			return !kept
		})
	case pmetric.MetricTypeSum:
		fault := b.takeTemporality(s, m.Sum())
		m.Sum().DataPoints().RemoveIf(func(p pmetric.NumberDataPoint) bool {
			b.screenExemplars(s, p.Exemplars())
			return !b.admit(s, p, fault, b.checkValue(s, p))
		})
	case pmetric.MetricTypeHistogram:
		fault := b.takeTemporality(s, m.Histogram())
		m.Histogram().DataPoints().RemoveIf(func(p pmetric.HistogramDataPoint) bool {
			b.screenExemplars(s, p.Exemplars())
			return !b.admit(s, p, fault, b.checkBuckets(s, p))
		})
	case pmetric.MetricTypeExponentialHistogram:
		fault := b.takeTemporality(s, m.ExponentialHistogram())
		m.ExponentialHistogram().DataPoints().RemoveIf(func(p pmetric.ExponentialHistogramDataPoint) bool {
			b.screenExemplars(s, p.Exemplars())
			return !b.admit(s, p, fault, b.checkScale(s, p))
		})
	case pmetric.MetricTypeSummary:
		s.temporality = pmetric.AggregationTemporalityCumulative
		m.Summary().DataPoints().RemoveIf(func(p pmetric.SummaryDataPoint) bool { return !b.admit(s, p) })
	case pmetric.MetricTypeEmpty:
		b.warnings = append(b.warnings, b.refusal(guard.InvalidSample, s, "its type is missing or not supported"))
	}
}

// admit numbers a point, unless it has a fault.
func (b *batch) admit(s *pointSource, p dataPoint, faults ...*guard.Refusal) bool {
	for _, fault := range append(faults, b.checkTime(s, p.Timestamp()), b.checkAttributes(s, p.Attributes())) {
		if fault != nil {
			b.removed = append(b.removed, fault)
			return false
		}
	}
	s.protect(p.Attributes())
	b.points = append(b.points, screenedPoint{source: s, attributes: p.Attributes(), start: p.StartTimestamp()})
	p.SetStartTimestamp(pcommon.Timestamp(len(b.points)) * pcommon.Timestamp(time.Millisecond))
	return true
}

// refusal lets a run of like faults share one message, since a request may hold millions.
func (b *batch) refusal(reason guard.Reason, s *pointSource, fault string) *guard.Refusal {
	key := guard.Refusal{Reason: reason, Metric: s.metric.Name(), Message: fault}
	if key != b.lastRefusal {
		message := fmt.Sprintf("%s: OTLP metric %.100q is refused: %s", reason, key.Metric, fault)
		b.lastRefusal = key
		b.lastShared = &guard.Refusal{Reason: reason, Metric: key.Metric, Message: message}
	}
	return b.lastShared
}

// takeTemporality moves a metric's temporality to its source. The translator is shown
// every metric as cumulative, so that a delta gets the same names and type.
func (b *batch) takeTemporality(s *pointSource, data aggregation) *guard.Refusal {
	s.temporality = data.AggregationTemporality()
	if s.temporality != pmetric.AggregationTemporalityCumulative && s.temporality != pmetric.AggregationTemporalityDelta {
		return b.refusal(guard.Temporality, s, "its temporality is not set: send cumulative or delta")
	}
	data.SetAggregationTemporality(pmetric.AggregationTemporalityCumulative)
	return nil
}

// checkValue finds the point that the translator would turn into a 0.
func (b *batch) checkValue(s *pointSource, p pmetric.NumberDataPoint) *guard.Refusal {
	if p.ValueType() != pmetric.NumberDataPointValueTypeEmpty || p.Flags().NoRecordedValue() {
		return nil
	}
	return b.refusal(guard.InvalidSample, s, "a point has no value")
}

// checkBuckets finds the histogram whose surplus the translator would cut off.
func (b *batch) checkBuckets(s *pointSource, p pmetric.HistogramDataPoint) *guard.Refusal {
	surplus := p.BucketCounts().Len() - p.ExplicitBounds().Len()
	if surplus == 0 || surplus == 1 || p.BucketCounts().Len() == 0 {
		return nil
	}
	return b.refusal(guard.InvalidSample, s, "a point's bucket counts do not match its bounds")
}

func (b *batch) checkScale(s *pointSource, p pmetric.ExponentialHistogramDataPoint) *guard.Refusal {
	if p.Scale() >= histogram.ExponentialSchemaMin {
		return nil
	}
	return b.refusal(guard.InvalidSample, s, fmt.Sprintf("a point's scale is below %d", histogram.ExponentialSchemaMin))
}

// checkTime comes before the append path's check, or target_info would be repeated up to such a time.
func (b *batch) checkTime(s *pointSource, t pcommon.Timestamp) *guard.Refusal {
	reason, fault := timeFault(t, b.oldest)
	if fault == "" {
		return nil
	}
	return b.refusal(reason, s, fault)
}

// timeFault returns no fault for a time that can be stored.
func timeFault(t pcommon.Timestamp, oldest int64) (reason guard.Reason, fault string) {
	switch {
	case t == 0:
		return guard.TimeOutOfRange, "a point has no time"
	case millisOf(t) < oldest:
		return guard.Retention, "a point is older than --retention keeps"
	case millisOf(t) > format.MaxTime:
		return guard.TimeOutOfRange, "a point's time is later than row keys can hold"
	default:
		return "", ""
	}
}

func (b *batch) checkAttributes(s *pointSource, attributes pcommon.Map) *guard.Refusal {
	for key, value := range attributes.All() {
		if len(key) > maxLabelBytes || len(value.Str()) > maxLabelBytes {
			return b.refusal(guard.MaxValueBytes, s, fmt.Sprintf("the attribute %.100q is too long for a label", key))
		}
		if b.goodNames[key] {
			continue
		}
		namer := otlptranslator.LabelNamer{UTF8Allowed: b.settings.AllowUTF8}
		_, err := namer.Build(key)
		if err != nil {
			return b.refusal(guard.InvalidLabels, s, fmt.Sprintf("the attribute %.100q makes no label name", key))
		}
		b.goodNames[key] = true
	}
	return nil
}

// screenExemplars keeps a bad exemplar from taking its point with it.
func (b *batch) screenExemplars(s *pointSource, exemplars pmetric.ExemplarSlice) {
	exemplars.RemoveIf(func(e pmetric.Exemplar) bool {
		empty := e.ValueType() == pmetric.ExemplarValueTypeEmpty
		if empty {
			b.warnings = append(b.warnings, b.refusal(guard.InvalidSample, s, "an exemplar has no value"))
		}
		return empty
	})
}

// gaugeExemplars keeps each exemplar's value, time, trace and span.
func gaugeExemplars(sent pmetric.ExemplarSlice) (exemplars []exemplar.Exemplar) {
	for _, e := range sent.All() {
		value := e.DoubleValue()
		if e.ValueType() == pmetric.ExemplarValueTypeInt {
			value = float64(e.IntValue())
		}
		exemplars = append(exemplars, traceExemplar(e.TraceID(), e.SpanID(), e.Timestamp(), value))
	}
	return exemplars
}

func traceExemplar(trace pcommon.TraceID, span pcommon.SpanID, at pcommon.Timestamp, value float64) exemplar.Exemplar {
	ids := make([]labels.Label, 0, 2)
	if !span.IsEmpty() {
		ids = append(ids, labels.Label{Name: "span_id", Value: span.String()})
	}
	if !trace.IsEmpty() {
		ids = append(ids, labels.Label{Name: "trace_id", Value: trace.String()})
	}
	return exemplar.Exemplar{Labels: labels.New(ids...), Value: value, Ts: at.AsTime().UnixMilli(), HasTs: true}
}
