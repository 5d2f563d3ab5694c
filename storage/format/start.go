package format

import (
	"math"

	"github.com/prometheus/prometheus/model/value"
)

// Start says since when a sample's value has been counted. The zero Start says nothing.
//
// Its lowest bit marks a delta. The rest is how long before the sample the count began, in milliseconds.
type Start uint32

const (
	deltaBit Start = 1
	// maxStartAge is about 24 days.
	maxStartAge = math.MaxUint32 >> 1
)

// CumulativeStart returns that of a sample at t of a counter that was zero at start. It is
// zero where the start is absent, not before t, or so long ago that earlier samples tell more.
func CumulativeStart(start, t int64) Start {
	if start <= 0 || start >= t || t-start > maxStartAge {
		return 0
	}
	return Start(t-start) << 1
}

// DeltaStart returns that of a sample at t that holds only what was counted since start, which may be absent.
func DeltaStart(start, t int64) Start { return CumulativeStart(start, t) | deltaBit }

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
