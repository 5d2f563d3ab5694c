package flush

import (
	"slices"

	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/head"
	"github.com/promtsd/promtsd/storage/journal"
)

// youngCounter is how long a counter keeps its start at the beginning of each flush. The newest
// flushed point may be an exemplar or a stale marker, and prove nothing of a counter that has just begun.
const youngCounter = 10 * 60_000

// dropImpliedStarts removes the starts that earlier samples make needless.
//
// A stock cell cannot hold a start, so a sample with one takes a packed cell too. Senders
// repeat a counter's start with every sample, and would double what HBase is sent.
func dropImpliedStarts(points []format.Point, newestFlushed int64) {
	if !slices.ContainsFunc(points, func(p format.Point) bool { return p.Start != 0 }) {
		return
	}
	// previous is the sample before, as it was sent.
	previous := format.Point{T: head.NoTime}
	previousAt := -1
	for i := range points {
		sent := points[i]
		if sent.Start != 0 {
			repeatsStart := sent.StartIsImplied(previous.T) && sent.StartTime() == previous.StartTime()
			followsFlushed := sent.Start.Age() > youngCounter && sent.StartIsImplied(newestFlushed)
			if repeatsStart || followsFlushed {
				points[i].Start = 0
			}
			// PromQL takes a start at the very time of the sample before for a reset only if that has a start too.
			if sent.StartTime() == previous.T {
				points[previousAt].Start = previous.Start
			}
		}
		switch {
		case sent.IsDeletion():
			previous = format.Point{T: head.NoTime}
		case sent.Kind != format.Exemplar && !sent.IsStaleMarker():
			previous = sent
			previousAt = i
		}
	}
}

// newestBefore returns the series' newest flushed time, as far as the plan may go by it. A resumed
// plan keeps every start that the first attempt may have, so that it knows of the same cells.
func newestBefore(plan *journal.Plan, s *head.Flushing) int64 {
	if plan.Resumed {
		return head.NoTime
	}
	return s.NewestFlushed()
}
