package read

import (
	"context"
	"fmt"

	"github.com/promtsd/promtsd/internal/memlimit"
	"github.com/promtsd/promtsd/internal/sets"
	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/head"
	"github.com/promtsd/promtsd/storage/uid"
	"github.com/promtsd/promtsd/translate"
)

// indexFinder finds series on our own tables, where the index lists all that are flushed.
type indexFinder struct {
	*Sources
	seriesMemo memo[listing]
	namesMemo  memo[string]
}

func newIndexFinder(sources *Sources) *indexFinder {
	bytes := int(sources.Memory.Listings())
	return &indexFinder{
		Sources:    sources,
		seriesMemo: memo[listing]{limit: bytes / 4 * 3, itemSize: (*listing).size},
		namesMemo:  memo[string]{limit: bytes / 4, itemSize: nameSize},
	}
}

// listing is a series that the index lists and that matches, with the starts of its first and last hour.
type listing struct {
	Match
	first, last int64
}

func (l *listing) size() int { return seriesSize(l.Match) }

func indexError(err error) error { return fmt.Errorf("read the index: %w", err) }

func (f *indexFinder) metricsMatching(ctx context.Context, name translate.Condition) ([]uint64, bool, error) {
	metrics := sets.Sorted(f.Head.Metrics())
	if len(name.Matchers) == 0 {
		return metrics, false, nil
	}
	metrics, err := keepAccepted(ctx, f.UIDs, uid.Metric, metrics, name)
	return metrics, false, err
}

func (f *indexFinder) findSeries(ctx context.Context, q *search, into *Selection) error {
	// A series is listed in an hour's set only at its first flush in that hour. So one that
	// the day's sets list can be missing from the hourly ones, and only the head has it.
	// Where hourly sets may be read, all of the head is searched.
	scope := head.NotInDayIndex
	if usesHourSets(q) {
		scope = head.AllSeries
	}
	snapshots := q.searchHead(scope)
	listings, err := f.listings(ctx, q, into.warnings)
	if err != nil {
		return err
	}
	all := newCandidates(q, into.warnings)
	all.addListed(listings, len(snapshots))
	if err := all.addSnapshots(ctx, snapshots); err != nil {
		return err
	}
	into.found = all.sorted()
	if q.selector.LabelsOnly {
		return nil
	}
	for _, c := range into.found {
		if !c.hasSnapshot {
			c.unflushed = f.Head.Snapshot(c.ID)
		}
	}
	// Only now are the days of every point that has left the head sure to be listed.
	into.indexed = true
	into.days, err = daysOf(ctx, q)
	return err
}

// listings returns, in order, the series that the index lists and that match.
func (f *indexFinder) listings(ctx context.Context, q *search, w *warnings) ([]listing, error) {
	// These conditions are no part of a memo's key.
	if q.only != nil || q.selector.Keep != nil {
		return readListings(ctx, q, w)
	}
	key := newMemoKey(q, "")
	if listings, found := f.seriesMemo.get(key); found {
		if err := q.selector.charge(len(listings), 0); err != nil {
			return nil, err
		}
		return listings, memlimit.Hold(ctx, sizeOf(listings, (*listing).size))
	}
	listings, err := readListings(ctx, q, w)
	// A remembered answer would not repeat its warnings.
	if err == nil && len(w.list()) == 0 {
		f.seriesMemo.put(key, listings)
	}
	return listings, err
}

func readListings(ctx context.Context, q *search, w *warnings) ([]listing, error) {
	all := newCandidates(q, w)
	if err := addIndexed(ctx, q, all); err != nil {
		return nil, err
	}
	if err := all.check(ctx); err != nil {
		return nil, err
	}
	listings := make([]listing, len(all.matched))
	for i, c := range all.sorted() {
		listings[i] = listing{Match: c.match(), first: c.First, last: c.Last}
	}
	return listings, nil
}

// addIndexed makes a candidate of each series that the index lists and that passes the search.
func addIndexed(ctx context.Context, q *search, into *candidates) error {
	start, end := q.selector.Start, q.selector.End
	// Getting a few rows that may not exist costs less than asking whether they do.
	if q.only != nil && isShort(q) && !q.selector.LabelsOnly {
		for id := range q.only {
			into.add(id).Cover(start, end)
		}
		return nil
	}
	where, err := findMetricDays(ctx, q)
	if err != nil {
		return err
	}
	// Choosing compares a source of whole metrics with one of two rows for each term.
	planningBytes := where.count() * (1 + 2*len(q.terms)) * sourceRowBytes
	if err := memlimit.Hold(ctx, planningBytes); err != nil {
		return err
	}
	defer memlimit.Release(ctx, planningBytes)
	src, err := (&planner{search: q, where: where}).chooseSource(ctx)
	if err != nil {
		return indexError(err)
	}
	metricOf := func(row int) uint64 { return src.metrics[row] }
	return q.Index.Series(ctx, src.rows, metricOf, func(row int, member []byte) error {
		id := format.BorrowID(member)
		if !src.isFor(q.layout, id) || !q.passes(id) {
			return nil
		}
		into.add(id).Cover(max(src.starts[row], start), min(src.starts[row]+src.span-1, end))
		return into.checkIfMany(ctx)
	})
}

// firstStretch stops after the first day with rows, since listing the metrics costs a read for each day.
func (f *indexFinder) firstStretch(ctx context.Context, start, end int64) (int64, error) {
	days, err := f.Index.Days(ctx, start, end)
	if err != nil {
		return 0, indexError(err)
	}
	if len(days) == 0 {
		return end, nil
	}
	return min(end, format.DayEnd(days[0])), nil
}
