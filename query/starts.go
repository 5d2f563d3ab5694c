package query

import (
	"slices"

	"github.com/promtsd/promtsd/storage/format"
)

// engineStart is the start time that the engine is given for a sample, or 0.
func engineStart(p format.Point) int64 {
	switch {
	case p.Start == 0:
		return 0
	case p.Start.IsDelta():
		return ^max(p.StartTime(), 0)
	}
	return p.StartTime()
}

// spreadStarts gives each of a counter's samples the start that any of them has.
//
// A flush drops the starts that an earlier sample implies, and the head still has its own.
// Where one follows the other, the engine would see a new start that overlaps the
// sample before it, and warn. So samples without one take their neighbours'.
func spreadStarts(points []format.Point) {
	first := slices.IndexFunc(points, func(p format.Point) bool { return p.Start != 0 })
	if first < 0 {
		return
	}
	for i := first; i > 0; i-- {
		takeStart(&points[i-1], points[i])
	}
	for i := first + 1; i < len(points); i++ {
		takeStart(&points[i], points[i-1])
	}
}

// takeStart gives a sample with no start that of a counter's other sample, if that is before it.
func takeStart(p *format.Point, other format.Point) {
	if p.Start == 0 && other.Start != 0 && !other.Start.IsDelta() && other.StartTime() < p.T {
		p.Start = format.CumulativeStart(other.StartTime(), p.T)
	}
}
