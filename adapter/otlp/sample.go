package otlp

import (
	"fmt"
	"math"
	"time"

	"github.com/prometheus/prometheus/model/histogram"
	"github.com/prometheus/prometheus/model/value"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/pmetric"

	"github.com/promtsd/promtsd/storage/format"
)

// maxSummedBuckets bounds the work of adding one more histogram to those of its millisecond.
const maxSummedBuckets = 1 << 14

func millisOf(t pcommon.Timestamp) int64 { return int64(t / pcommon.Timestamp(time.Millisecond)) }

// startOf returns what is stored of a point's start time. A gauge has no temporality, and gets none.
func startOf(temporality pmetric.AggregationTemporality, start pcommon.Timestamp, at int64) format.Start {
	switch temporality {
	case pmetric.AggregationTemporalityCumulative:
		return format.CumulativeStart(millisOf(start), at)
	case pmetric.AggregationTemporalityDelta:
		return format.DeltaStart(millisOf(start), at)
	default:
		return 0
	}
}

// sample is one of the values that the translator makes of a point.
type sample struct {
	point int32
	start format.Start
	v     float64
	h     *histogram.Histogram
	// sum takes the place of h where histograms were added up.
	sum *histogram.FloatHistogram
}

// setStart leaves a stale marker without one, since it counts nothing.
func (s *sample) setStart(start format.Start) {
	if s.isStale() {
		return
	}
	s.start = start
	if s.h != nil && start.IsDelta() {
		// A lower count than the last is no reset.
		s.h.CounterResetHint = histogram.GaugeType
	}
}

func (s sample) isHistogram() bool { return s.h != nil || s.sum != nil }

func (s sample) isStale() bool {
	return value.IsStaleNaN(s.v) || s.h != nil && value.IsStaleNaN(s.h.Sum)
}

// differsFrom compares histograms only by their sums and counts.
func (s sample) differsFrom(other sample) bool {
	if s.h != nil && other.h != nil {
		return math.Float64bits(s.h.Sum) != math.Float64bits(other.h.Sum) || s.h.Count != other.h.Count
	}
	return s.isHistogram() || other.isHistogram() || math.Float64bits(s.v) != math.Float64bits(other.v)
}

// addsTo reports a delta that a later sample of its instant must not replace.
func (s sample) addsTo(later sample) bool {
	if !s.start.IsDelta() || s.isHistogram() != later.isHistogram() {
		return false
	}
	return later.start.IsDelta() || later.isStale()
}

// plus adds an earlier delta of the same instant. A stale marker gives way to it.
func (s sample) plus(earlier sample) (sample, error) {
	if s.isStale() {
		earlier.point = s.point
		return earlier, nil
	}
	s.start = max(s.start, earlier.start)
	if s.h == nil {
		s.v += earlier.v
		return s, nil
	}
	if earlier.buckets() > maxSummedBuckets {
		return s, fmt.Errorf("the deltas of one millisecond have more than %d buckets together", maxSummedBuckets)
	}
	addend := earlier.sum
	if addend == nil {
		addend = earlier.h.ToFloat(nil)
	}
	sum, _, _, err := s.h.ToFloat(nil).Add(addend)
	s.h = nil
	s.sum = sum
	return s, err
}

func (s sample) buckets() int {
	if s.sum != nil {
		return len(s.sum.PositiveBuckets) + len(s.sum.NegativeBuckets) + len(s.sum.CustomValues)
	}
	return len(s.h.PositiveBuckets) + len(s.h.NegativeBuckets) + len(s.h.CustomValues)
}
