package ha

import (
	"context"
	"maps"
	"math"
	"slices"

	"github.com/promtsd/promtsd/internal/sets"
	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/head"
	"github.com/promtsd/promtsd/storage/journal"
	"github.com/promtsd/promtsd/storage/read"
)

const (
	// neighbourhood is how far around the samples their series are read, in milliseconds.
	// It holds two samples of any series that a query would see without gaps.
	neighbourhood = 5 * 60_000
	// unknownInterval serves a series with too few samples to tell its own.
	unknownInterval = 1000
	// markerReach is how soon a sample must follow to overrule a stale marker, however short the interval seems.
	markerReach = 2 * 60_000
)

// fillGaps stores each sample that has no stored one of its series near it.
func (t *Tracker) fillGaps(ctx context.Context, c *cluster, sent *samples) error {
	db := t.options.DB
	var batch journal.Batch
	// A replica that catches up has mostly nothing to add, and then needs no turn.
	err := findMissing(ctx, db, sent, &batch)
	if err == nil && batch.Len() > 0 {
		err = db.Elections().InTurn(ctx, c.name, sent.replica, func() error {
			batch.Reset()
			if err := findMissing(ctx, db, sent, &batch); err != nil {
				return err
			}
			return db.Append(&batch)
		})
	}
	if err != nil {
		return err
	}
	c.deduplicated.Add(int64(len(sent.entries) - batch.Len()))
	return nil
}

// findMissing adds to batch the samples that fit into a gap of their series.
func findMissing(ctx context.Context, db Storage, sent *samples, batch *journal.Batch) error {
	bySeries := map[format.TSUID][]head.Entry{}
	for _, e := range sent.entries {
		bySeries[e.Series.ID()] = append(bySeries[e.Series.ID()], e)
	}
	selection, err := db.Select(ctx, read.Selector{
		Start:  sent.earliest - neighbourhood,
		End:    sent.newest + neighbourhood,
		TSUIDs: slices.Collect(maps.Keys(bySeries)),
	})
	if err != nil {
		return err
	}
	var stored, offered []int64
	fill := func(entries []head.Entry, storedPoints []format.Point) {
		stored = stored[:0]
		for _, p := range storedPoints {
			stored = appendTime(stored, p)
		}
		offered = offered[:0]
		for _, e := range entries {
			offered = appendTime(offered, e.Point)
		}
		interval := intervalOf(stored, sets.Sorted(offered))
		for _, e := range entries {
			if fits(e.Point, stored, interval) {
				sent.appendTo(batch, e)
			}
		}
	}
	err = selection.Each(ctx, func(m read.Match, run *format.Run) error {
		fill(bySeries[m.ID], run.Points)
		delete(bySeries, m.ID)
		return nil
	})
	if err != nil {
		return err
	}
	for _, entries := range bySeries {
		fill(entries, nil)
	}
	return nil
}

// appendTime leaves out exemplars and stale markers. A marker says that one replica
// could not scrape, which is no reason to go without the other's sample.
func appendTime(times []int64, p format.Point) []int64 {
	if p.IsStaleMarker() || p.Kind == format.Exemplar {
		return times
	}
	return append(times, p.T)
}

// intervalOf takes the shorter of two guesses at a scrape interval, so a series with
// irregular times errs towards keeping its samples.
func intervalOf(stored, offered []int64) int64 {
	interval := min(usualStep(stored), usualStep(offered))
	if interval == math.MaxInt64 {
		return unknownInterval
	}
	return interval
}

// usualStep returns the lower median of the steps, or the highest int64 if there is none. The
// shortest would not do: after one close pair, every other replica's sample would seem to fit.
func usualStep(times []int64) int64 {
	if len(times) < 2 {
		return math.MaxInt64
	}
	steps := make([]int64, len(times)-1)
	for i := range steps {
		steps[i] = times[i+1] - times[i]
	}
	slices.Sort(steps)
	return steps[(len(steps)-1)/2]
}

// fits reports a point that belongs among the stored times of its series.
//
// Replicas scrape at different moments, and a sample's time is only when its scrape began. Two
// replicas' samples that lie close together may be out of order, and a counter would seem to
// reset. So a sample must be nearly half an interval from each neighbour, which one in any
// gap of two intervals is. And the neighbours must be too far apart to be one replica's.
func fits(p format.Point, stored []int64, interval int64) bool {
	next, isStored := slices.BinarySearch(stored, p.T)
	const far = math.MaxInt64 / 4
	sinceLast, untilNext := int64(far), int64(far)
	if next > 0 {
		sinceLast = p.T - stored[next-1]
	}
	if next < len(stored) {
		untilNext = stored[next] - p.T
	}
	switch {
	case p.Kind == format.Exemplar:
		return true
	case p.IsStaleMarker(): // The series has not ended if another replica has just scraped it, or went on to.
		return sinceLast >= interval*3/4 && untilNext > max(2*interval, markerReach)
	case isStored: // It is a repeat or a correction.
		return true
	case next == len(stored): // The replica that stored the last sample may be about to store the next.
		return sinceLast >= interval*3/4
	case len(stored) == 2 && next == 1: // Their one step may be the gap itself, and then tells no interval.
		interval = min(interval, (sinceLast+untilNext)/2)
	}
	gap := sinceLast + untilNext
	return gap > interval*8/5 && min(sinceLast, untilNext) >= marginIn(gap, interval)
}

// marginIn returns how far from a gap's ends a sample must be. It grows with the gap from nearly
// half an interval to three quarters, and leaves more than an interval of a gap of two open.
func marginIn(gap, interval int64) int64 {
	spare := min(max(gap-interval, interval), 2*interval)
	return min(spare*9/20, interval*3/4)
}
