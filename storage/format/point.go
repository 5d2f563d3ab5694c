package format

import (
	"bytes"
	"cmp"
	"math"
	"slices"
	"time"
)

// Times are Unix milliseconds.
const (
	// Hour is the span of one row.
	Hour int64 = 3_600_000
	// Day is the span of one part of the index.
	Day = 24 * Hour
	// MaxTime is the last instant that fits a row key. The first is 0.
	MaxTime int64 = 4_294_969_199_999
)

// Base returns the first instant of the row that holds t.
func Base(t int64) int64 { return t - t%Hour }

// DayStart returns the first instant of the day that holds t.
func DayStart(t int64) int64 { return t - t%Day }

// DayEnd returns the last instant of the day that holds t.
func DayEnd(t int64) int64 { return DayStart(t) + Day - 1 }

// TimeText spells an instant for a message.
func TimeText(t int64) string { return time.UnixMilli(t).UTC().Format(time.RFC3339) }

// Kind says what a point holds.
type Kind uint8

// The kinds of point. Their numbers are stored.
const (
	// Double holds the bits of a float64.
	Double Kind = iota
	// Single is a Double that a stock cell stores, exactly, in four bytes.
	Single
	// Integer holds an int64.
	Integer
	// Deletion removes the points from T to Bits, inclusive and within one hour.
	Deletion
	// Histogram holds a native histogram, as the blob of a prompb.Histogram.
	Histogram
	// Exemplar holds the blob of a prompb.Exemplar. It shares its instant with
	// a sample and with other exemplars.
	Exemplar
)

// Origin says which protocol's rules a point is stored by.
type Origin uint8

// The origins of a point. Their numbers are stored.
const (
	// Prometheus points are in milliseconds, and are always stored in runs.
	Prometheus Origin = iota
	// Millis points came by an OpenTSDB protocol, or from a stock cell, in milliseconds.
	Millis
	// Seconds is the same in seconds: T is a multiple of 1000.
	Seconds
)

// Point is one entry of a series. It holds no pointer, so that millions of
// them cost the collector nothing: blobs live in the Run.
type Point struct {
	T      int64
	Bits   uint64
	Kind   Kind
	Origin Origin
	Start  Start
}

// FloatPoint returns a Prometheus sample.
func FloatPoint(t int64, v float64) Point {
	return Point{T: t, Bits: math.Float64bits(v)}
}

// Float returns the value of a Double, Single or Integer.
func (p Point) Float() float64 {
	if p.Kind == Integer {
		return float64(int64(p.Bits))
	}
	return math.Float64frombits(p.Bits)
}

// IsDeletion reports a point that removes others.
func (p Point) IsDeletion() bool { return p.Kind == Deletion }

// HasBlob reports whether Bits locates a blob.
func (p Point) HasBlob() bool { return p.Kind >= Histogram }

// hasStart is the bit of a tag that says that the point's Start is stored.
const hasStart = 1 << 6

// tag packs Kind, Origin and whether there is a Start into one small number.
func (p Point) tag() byte {
	tag := byte(p.Kind) | byte(p.Origin)<<3
	if p.Start != 0 {
		tag |= hasStart
	}
	return tag
}

// untag sets Kind and Origin, and reports whether the tag is a valid one.
func (p *Point) untag(tag byte) bool {
	p.Kind, p.Origin = Kind(tag&7), Origin(tag&^hasStart>>3)
	return p.Kind <= Exemplar && p.Origin <= Seconds
}

// Run is a list of points with the blobs that they refer to.
type Run struct {
	Points   []Point
	blobs    []byte
	hasBlobs bool
	ints     []int64 // scratch for decoding
}

// Reset empties the run and keeps its memory.
func (r *Run) Reset() {
	r.Points = r.Points[:0]
	r.blobs = r.blobs[:0]
	r.hasBlobs = false
}

// Blob returns the bytes of a Histogram or Exemplar of this run.
func (r *Run) Blob(p Point) []byte {
	start := p.Bits >> blobLengthBits
	return r.blobs[start : start+p.Bits&(1<<blobLengthBits-1)]
}

const blobLengthBits = 24

// MaxBlobBytes bounds a histogram or an exemplar.
const MaxBlobBytes = 1 << 20

// Add appends a point, and a copy of its blob if its kind has one.
func (r *Run) Add(p Point, blob []byte) { r.Points = append(r.Points, r.Adopt(p, blob)) }

// Adopt is Add for a point that is kept elsewhere than in Points.
func (r *Run) Adopt(p Point, blob []byte) Point {
	if p.HasBlob() {
		p.Bits = r.keep(blob)
	}
	return p
}

// keep copies a blob and returns the Bits that locate it.
func (r *Run) keep(blob []byte) uint64 {
	start := len(r.blobs)
	r.blobs = append(r.blobs, blob...)
	r.hasBlobs = true
	return uint64(start)<<blobLengthBits | uint64(len(blob))
}

// HasBlobs reports whether any point added since the last Reset had a blob.
func (r *Run) HasBlobs() bool { return r.hasBlobs }

// BlobOf is Blob for any point: nil if it has none.
func (r *Run) BlobOf(p Point) []byte {
	if !p.HasBlob() {
		return nil
	}
	return r.Blob(p)
}

// Compare orders points by time, with a sample before the exemplars of its
// instant. Points that compare equal take the same position in a series.
func (r *Run) Compare(a, b Point) int {
	switch {
	case a.T != b.T:
		return cmp.Compare(a.T, b.T)
	case a.Kind != Exemplar && b.Kind != Exemplar:
		return 0
	case a.Kind != Exemplar:
		return -1
	case b.Kind != Exemplar:
		return 1
	}
	return bytes.Compare(r.Blob(a), r.Blob(b))
}

// Settle takes points of this run in the order written and returns, in place,
// what they leave: in time order, with deletions applied and the last write to
// each instant kept.
func (r *Run) Settle(points []Point) []Point {
	ascending := true
	last := int64(math.MinInt64)
	for _, p := range points {
		if p.Kind == Deletion {
			return r.Settle(applyDeletions(points))
		}
		ascending = ascending && p.T > last
		last = p.T
	}
	if ascending {
		return points
	}
	slices.SortStableFunc(points, r.Compare)
	kept := points[:0]
	for i, p := range points {
		if i+1 == len(points) || r.Compare(p, points[i+1]) != 0 {
			kept = append(kept, p)
		} else if points[i+1].repeatsWithoutStart(p) {
			points[i+1] = p
		}
	}
	return kept
}

// repeatsWithoutStart reports a point that says less than an earlier one for its instant, and
// nothing else. A stock cell holds such a copy of each number that has a Start.
func (p Point) repeatsWithoutStart(earlier Point) bool {
	return p.Start == 0 && earlier.Start != 0 && p.Kind == earlier.Kind && p.Bits == earlier.Bits
}

// applyDeletions drops each deletion and the earlier points that it covers.
func applyDeletions(points []Point) []Point {
	// Deletions of one instant can be as many as the points.
	instants, byHour := map[int64]bool{}, map[int64][]Point{}
	kept := len(points)
	for _, p := range slices.Backward(points) {
		hour := p.T / Hour
		covers := func(deletion Point) bool { return deletion.T <= p.T && p.T <= int64(deletion.Bits) }
		switch {
		case p.Kind == Deletion && p.T == int64(p.Bits):
			instants[p.T] = true
		case p.Kind == Deletion:
			byHour[hour] = append(byHour[hour], p)
		case !instants[p.T] && !slices.ContainsFunc(byHour[hour], covers):
			kept--
			points[kept] = p
		}
	}
	n := copy(points, points[kept:])
	return points[:n]
}

// Clip returns the part of the settled points from start to end, inclusive.
func Clip(points []Point, start, end int64) []Point {
	byTime := func(p Point, t int64) int { return cmp.Compare(p.T, t) }
	first, _ := slices.BinarySearchFunc(points, start, byTime)
	points = points[first:]
	past, _ := slices.BinarySearchFunc(points, min(end, math.MaxInt64-1)+1, byTime)
	return points[:past]
}
