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
)

// fillGaps adds to batch each sample that has no stored one of its series near it.
//
// Replicas scrape at different moments, and a sample's time is only when its scrape began. Two
// replicas' samples that lie close together may be out of order, and a counter would seem to
// reset. So a sample must be three quarters of an interval from its neighbours. No sample
// between two of another replica's is. Where one scrape is missing, half an interval must do.
func fillGaps(ctx context.Context, db Storage, sent *samples, batch *journal.Batch) error {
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
			if e.Point.Kind == format.Exemplar || isClear(stored, e.Point.T, interval) {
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

// intervalOf takes the shorter of two guesses at a scrape interval, so a series with irregular times errs
// towards keeping its samples. The stored times may be of several replicas. Their shortest step
// would be no guess: one close pair would let in the next, and so on.
func intervalOf(stored, offered []int64) int64 {
	interval := int64(math.MaxInt64)
	if steps := sortedSteps(offered); len(steps) > 0 {
		interval = steps[0]
	}
	if steps := sortedSteps(stored); len(steps) > 0 {
		interval = min(interval, steps[(len(steps)-1)/2])
	}
	if interval == math.MaxInt64 {
		return unknownInterval
	}
	return interval
}

func sortedSteps(times []int64) []int64 {
	steps := make([]int64, 0, len(times))
	for i := 1; i < len(times); i++ {
		steps = append(steps, times[i]-times[i-1])
	}
	slices.Sort(steps)
	return steps
}

// isClear reports a time with no stored one near it. A stored time itself is
// clear, since a sample for it is a repeat or a correction.
func isClear(stored []int64, t, interval int64) bool {
	next, isStored := slices.BinarySearch(stored, t)
	if isStored {
		return true
	}
	margin := interval * 3 / 4
	if next > 0 && next < len(stored) {
		// A gap of about two intervals or more must leave a whole one clear, or every sample offered could miss it.
		if gap := stored[next] - stored[next-1]; gap > interval*15/8 {
			margin = min(margin, (gap-interval)/2)
		}
	}
	clearBefore := next == 0 || t-stored[next-1] >= margin
	clearAfter := next == len(stored) || stored[next]-t >= margin
	return clearBefore && clearAfter
}
