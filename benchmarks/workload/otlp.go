package workload

import (
	"bytes"
	"cmp"
	"strings"
	"time"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/labels"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/pmetric"
)

// resourceAttributes has the attributes that a receiver turns into these labels.
var resourceAttributes = map[string]string{"job": "service.name", "instance": "service.instance.id"}

// resource is a target in OTLP's terms. Each scrape writes into the same message.
type resource struct {
	generation int64
	message    pmetric.Metrics
	// Each stream has the point at its own position.
	streams []stream
	points  []pmetric.NumberDataPoint
}

func (w Workload) otlpShard(sender, senders, batch int) (bodies [][]byte) {
	var body []byte
	held := 0
	cut := func() {
		bodies = append(bodies, bytes.Clone(body))
		body = body[:0]
		held = 0
	}
	resources := make([]*resource, w.Targets)
	for at := range w.scrapes {
		if at.target%senders != sender {
			continue
		}
		if resources[at.target] == nil || resources[at.target].generation != at.generation {
			resources[at.target] = w.newResource(at)
		}
		r := resources[at.target]
		for i, point := range r.points {
			point.SetTimestamp(pcommon.NewTimestampFromTime(time.UnixMilli(at.time)))
			point.SetDoubleValue(w.nextValue(&r.streams[i], at))
		}
		encoded, _ := new(pmetric.ProtoMarshaler).MarshalMetrics(r.message) // It has no field that can fail.
		// Messages that follow each other read as one, with the resources of all.
		body = append(body, encoded...)
		held += len(r.points)
		if held >= batch {
			cut()
		}
	}
	if held > 0 {
		cut()
	}
	return bodies
}

func (w Workload) newResource(at scrape) *resource {
	r := &resource{generation: at.generation, message: pmetric.NewMetrics()}
	target := r.message.ResourceMetrics().AppendEmpty()
	for _, set := range []labels.Labels{w.Shape.target(at.target, at.identity()), w.External} {
		set.Range(func(l labels.Label) {
			target.Resource().Attributes().PutStr(cmp.Or(resourceAttributes[l.Name], l.Name), l.Value)
		})
	}
	list := target.ScopeMetrics().AppendEmpty().Metrics()
	metrics := map[string]pmetric.Metric{}
	started := pcommon.NewTimestampFromTime(time.UnixMilli(at.time).Add(-w.Interval))
	for position, series := range w.Shape.series {
		metric, isListed := metrics[series.metric()]
		if !isListed {
			metric = appendMetric(list, series.metric())
			metrics[series.metric()] = metric
		}
		point := pointsOf(metric).AppendEmpty()
		if metric.Type() == pmetric.MetricTypeSum {
			point.SetStartTimestamp(started)
		}
		series.labels.Range(func(l labels.Label) {
			if l.Name != model.MetricNameLabel {
				point.Attributes().PutStr(l.Name, l.Value)
			}
		})
		r.streams = append(r.streams, w.newStream(at, position))
		r.points = append(r.points, point)
	}
	return r
}

// appendMetric makes a sum only of a name that ends in _total, so that no receiver renames it.
func appendMetric(list pmetric.MetricSlice, name string) pmetric.Metric {
	metric := list.AppendEmpty()
	metric.SetName(name)
	if !strings.HasSuffix(name, "_total") {
		metric.SetEmptyGauge()
		return metric
	}
	sum := metric.SetEmptySum()
	sum.SetIsMonotonic(true)
	sum.SetAggregationTemporality(pmetric.AggregationTemporalityCumulative)
	return metric
}

func pointsOf(metric pmetric.Metric) pmetric.NumberDataPointSlice {
	if metric.Type() == pmetric.MetricTypeSum {
		return metric.Sum().DataPoints()
	}
	return metric.Gauge().DataPoints()
}
