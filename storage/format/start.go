package format

import (
	"math"

	"github.com/prometheus/prometheus/model/value"
)

// Start says since when a sample's value has been counted. The zero Start says nothing.
//
// Its lowest bit marks a delta. The rest is how long before the sample the count began, in milliseconds.
type Start int32

const (
	deltaBit Start = 1
	// maxStartAge is about 12 days.
	maxStartAge = math.MaxInt32 >> 1
)

// CumulativeStart returns that of a sample at t of a counter that was zero at start. It is
// zero where the start is absent, or so long ago that earlier samples tell more.
//
// A target's clock may be ahead of its scraper's, and the start after t. That is kept,
// or the same start on the next sample would pass for a reset.
func CumulativeStart(start, t int64) Start {
	if start <= 0 || t-start > maxStartAge || start-t > maxStartAge {
		return 0
	}
	return Start(t-start) << 1
}

// DeltaStart returns that of a sample at t that holds only what was counted since start, which may be absent.
func DeltaStart(start, t int64) Start { return CumulativeStart(min(start, t), t) | deltaBit }

// IsDelta reports a sample that holds what was counted since the one before, and no running total.
func (s Start) IsDelta() bool { return s&deltaBit != 0 }

// Age is how long before the sample the count began, in milliseconds. It is 0 if that is unknown.
func (s Start) Age() int64 { return int64(s >> 1) }

// StartTime returns when the point's count began, or its own time if that is unknown.
func (p Point) StartTime() int64 { return p.T - p.Start.Age() }

// StartIsImplied reports a counter's start that tells nothing, given an earlier sample
// at that time. Only a counter's first sample needs one.
func (p Point) StartIsImplied(earlier int64) bool {
	return !p.Start.IsDelta() && p.StartTime() < earlier && earlier < p.T
}

// IsStaleMarker reports Prometheus's sign that a series has ended.
func (p Point) IsStaleMarker() bool { return p.Bits == value.StaleNaN && p.Kind == Double }
