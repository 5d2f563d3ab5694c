package tsdquery

import (
	"math"
	"strings"
	"time"

	"github.com/promtsd/promtsd/storage/format"
)

// downsampler reduces each series to one point a bucket.
type downsampler struct {
	buckets
	// all asks for one bucket over the whole range.
	all    bool
	reduce func([]float64) float64
	// fill is the policy for empty buckets: "" for none, or zero, nan or null.
	fill string
}

// parseDownsample reads "interval[c]-function[-fill]".
func parseDownsample(text string, functions map[string]aggregator, calendar bool, zone *time.Location) (*downsampler, error) {
	parts := strings.Split(strings.TrimRight(text, "-"), "-")
	if len(parts) < 2 || len(parts) > 3 {
		return nil, invalid("Invalid downsampling specifier '%s': must consist of interval, function, and optional fill policy",
			text)
	}
	d := &downsampler{all: strings.Contains(parts[0], "all"), reduce: functions[parts[1]].floats}
	if d.reduce == nil || parts[1] == noAggregator {
		return nil, invalid("No such downsampling function: %s", parts[1])
	}
	if len(parts) == 3 {
		switch fill := strings.ToLower(parts[2]); fill {
		case "zero", "nan", "null":
			d.fill = fill
		case "none":
		default:
			return nil, invalid("No such fill policy: '%s': must be one of: none zero nan null", parts[2])
		}
	}
	if d.all {
		return d, nil
	}
	interval, marked := strings.CutSuffix(parts[0], "c")
	if marked || calendar {
		d.zone = zone
	}
	var err error
	d.duration, err = parseDuration(interval)
	return d, err
}

func (d *downsampler) fills() bool { return d != nil && d.fill != "" && !d.all }

// apply replaces points by their buckets, in place. values is scratch memory.
func (d *downsampler) apply(points []format.Point, w window, values *[]float64) []format.Point {
	if d.all {
		points = format.Clip(points, w.start, w.end-1)
		if len(points) > 0 {
			points[0] = format.FloatPoint(w.start, d.reduceAll(points, values))
		}
		return points[:min(1, len(points))]
	}
	points = format.Clip(points, d.ceiling(w.scanStart), math.MaxInt64)
	if len(points) == 0 {
		return nil
	}
	out := points[:0]
	for start := d.floor(points[0].T); len(points) > 0; {
		end := d.next(start)
		if points[0].T >= end {
			start = d.advance(end, points[0].T)
			continue
		}
		n := 1
		for n < len(points) && points[n].T < end {
			n++
		}
		out = append(out, format.FloatPoint(start, d.reduceAll(points[:n], values)))
		points = points[n:]
		start = end
	}
	return out
}

func (d *downsampler) reduceAll(points []format.Point, scratch *[]float64) float64 {
	values := (*scratch)[:0]
	for _, p := range points {
		values = append(values, p.Float())
	}
	*scratch = values
	return d.reduce(values)
}

// fillRange returns the first bucket to fill and the instant to stop at. Stock
// fills the whole scan, but the margins bear on the answer only when rates are
// dropped, since an earlier rate is then held.
func (d *downsampler) fillRange(w window, margins bool) (first, stop int64) {
	first, stop = d.ceiling(w.scanStart), d.floor(w.scanEnd)
	if stop == d.floor(w.scanStart) {
		stop = d.next(stop)
	}
	if !margins {
		first = d.advance(first, max(first, w.start-1))
		stop = min(stop, w.end+1)
	}
	return first, stop
}

// appendFilled appends every bucket from first to stop, taking those it can from points.
func (d *downsampler) appendFilled(out, points []format.Point, first, stop int64) []format.Point {
	empty := math.NaN()
	if d.fill == "zero" {
		empty = 0
	}
	for start := first; start < stop; start = d.next(start) {
		for len(points) > 0 && points[0].T < start {
			points = points[1:]
		}
		if len(points) > 0 && points[0].T == start {
			out = append(out, points[0])
		} else {
			out = append(out, format.FloatPoint(start, empty))
		}
	}
	return out
}
