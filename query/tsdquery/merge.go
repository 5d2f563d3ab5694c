package tsdquery

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/promtsd/promtsd/internal/memlimit"
	"github.com/promtsd/promtsd/internal/sets"
	"github.com/promtsd/promtsd/storage/format"
)

// instants returns a point, with no value yet, for each time from start to end
// at which any of the series has one.
func instants(ctx context.Context, members []*series, start, end int64) ([]format.Point, error) {
	var known, extra []int64
	fold := func() {
		known = sets.Sorted(append(known, extra...))
		extra = extra[:0]
	}
	for _, member := range members {
		rest := known
		for _, p := range format.Clip(member.points, start, end) {
			if len(rest) > 0 && rest[0] == p.T { // Most series share their times.
				rest = rest[1:]
				continue
			}
			skip, found := slices.BinarySearch(rest, p.T)
			rest = rest[skip:]
			if !found {
				extra = append(extra, p.T)
			}
		}
		if len(extra) > len(known)/2 {
			fold()
			if err := ctx.Err(); err != nil {
				return nil, err
			}
		}
	}
	fold()
	// The two lists of times are garbage by the end, but take as much as the points until then.
	if err := memlimit.Hold(ctx, 2*len(known)*pointBytes); err != nil {
		return nil, err
	}
	points := make([]format.Point, len(known))
	for i, t := range known {
		points[i].T = t
	}
	return points, nil
}

// blockInstants is how many instants are aggregated together. Each series is
// then read a few cache lines at a time, where stock visits all of them for
// every instant.
const blockInstants = 32

// merger aggregates the series of a group. It is one worker's scratch memory.
type merger struct {
	integers block[int64]
	floats   block[float64]
	// cursors holds, for each series, its first point at or after the block's start.
	cursors []int
}

func compareTime(p format.Point, t int64) int { return cmp.Compare(p.T, t) }

// merge sets the values of out, a run of the group's instants.
func (m *merger) merge(ctx context.Context, out []format.Point, members []*series, by aggregator) error {
	m.cursors = m.cursors[:0]
	for _, member := range members {
		cursor, _ := slices.BinarySearchFunc(member.points, out[0].T, compareTime)
		m.cursors = append(m.cursors, cursor)
	}
	for run := range slices.Chunk(out, blockInstants) {
		if err := ctx.Err(); err != nil {
			return err
		}
		floats := m.markFloats(run, members)
		if floats < len(run) {
			m.integers.gather(run, members, m.cursors, by.gap, math.MaxInt64, math.MinInt64)
		}
		if floats > 0 {
			m.floats.gather(run, members, m.cursors, by.gap, math.MaxFloat64, -math.MaxFloat64)
		}
		for i := range run {
			if run[i].Kind == format.Integer {
				run[i].Bits = uint64(by.integers(m.integers.row(i)))
			} else {
				run[i].Bits = math.Float64bits(by.floats(m.floats.row(i)))
			}
		}
		for s, member := range members {
			cursor := m.cursors[s]
			passed := run[len(run)-1].T
			for cursor < len(member.points) && member.points[cursor].T <= passed {
				cursor++
			}
			m.cursors[s] = cursor
		}
	}
	return nil
}

// markFloats sets the Kind of each instant, and counts the Doubles. One float
// makes it a Double, even as the first point of a series that has not begun.
func (m *merger) markFloats(run []format.Point, members []*series) (floats int) {
	for i := range run {
		run[i].Kind = format.Integer
	}
	for s, member := range members {
		if !member.hasFloats {
			continue
		}
		points, next := member.points, m.cursors[s]
		for i := range run {
			for next < len(points) && points[next].T <= run[i].T {
				next++
			}
			hasNext := next < len(points)
			isFloat := hasNext && points[next].Kind != format.Integer
			// The previous point counts unless the series has ended before this instant.
			if next > 0 && (hasNext || points[next-1].T == run[i].T) {
				isFloat = isFloat || points[next-1].Kind != format.Integer
			}
			if isFloat && run[i].Kind == format.Integer {
				run[i].Kind = format.Double
				floats++
			}
		}
		if floats == len(run) {
			break
		}
	}
	return floats
}

// block holds, for each instant, the values of the series that take part in it.
type block[N number] struct {
	values []N
	stride int
	counts [blockInstants]int
}

func (b *block[N]) row(i int) []N { return b.values[i*b.stride:][:b.counts[i]] }

func valueOf[N number](p *format.Point) N {
	if p.Kind == format.Integer {
		return N(int64(p.Bits))
	}
	return N(math.Float64frombits(p.Bits))
}

// gather fills the block. A series takes part from its first point to its last.
func (b *block[N]) gather(run []format.Point, members []*series, cursors []int, gap gapRule, largest, smallest N) {
	b.stride = len(members)
	b.counts = [blockInstants]int{}
	b.values = slices.Grow(b.values[:0], len(run)*b.stride)[:len(run)*b.stride]
	for s, member := range members {
		points, next := member.points, cursors[s]
		if next == len(points) || points[0].T > run[len(run)-1].T {
			continue
		}
		for i := 0; i < len(run) && next < len(points); i++ {
			var value N
			t := run[i].T
			after := &points[next]
			switch {
			case after.T == t:
				value = valueOf[N](after)
				next++
			case next == 0:
				continue
			case gap == gapInterpolate:
				before := &points[next-1]
				from := valueOf[N](before)
				value = from + N(t-before.T)*(valueOf[N](after)-from)/N(after.T-before.T)
			case gap == gapPrevious:
				value = valueOf[N](&points[next-1])
			case gap == gapLargest:
				value = largest
			case gap == gapSmallest:
				value = smallest
			}
			b.values[i*b.stride+b.counts[i]] = value
			b.counts[i]++
		}
	}
}
