package storage

import (
	"context"
	"errors"
	"slices"

	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/journal"
	"github.com/promtsd/promtsd/storage/table"
)

var rowKeysOnly = table.Filter{Family: format.Family, KeysOnly: true}

// SkipEmptyTime returns an instant before which the selector finds no point. Each
// call does little work and may stop short of the first point, so ask again from
// the answer until that no longer moves, or is past the selector's end.
// The selector's range must lie from 0 to format.MaxTime.
func (db *DB) SkipEmptyTime(ctx context.Context, selector Selector) (int64, error) {
	if !db.shared() {
		// Listing the metrics costs a read for each day, so go no further than the first.
		days, err := db.index.Days(ctx, selector.Start, selector.End)
		if err != nil {
			return 0, wrap("read the index", err)
		}
		if len(days) > 0 {
			selector.End = min(selector.End, endOfDay(days[0]))
		}
	}
	_, q, err := db.beginSearch(ctx, selector)
	if err != nil || q == nil {
		return selector.End + 1, err
	}
	// The view is read before the rows, so that a flush hides nothing.
	hour := q.firstUnflushedHour()
	for _, cells := range db.cellTables() {
		for bucket := range db.layout.Buckets() {
			hour, err = q.firstStoredHour(ctx, cells, bucket, hour)
			if err != nil {
				return 0, err
			}
		}
	}
	if hour > selector.End {
		return selector.End + 1, nil
	}
	selector.Start = max(selector.Start, hour)
	if len(q.terms) == 0 {
		return selector.Start, nil
	}
	// The row may belong to another series of the same metric.
	selector.End = min(selector.End, endOfDay(hour))
	found, err := db.hasSeries(ctx, selector)
	if found {
		return selector.Start, nil
	}
	return selector.End + 1, err
}

func endOfDay(t int64) int64 { return t - t%format.Day + format.Day - 1 }

// firstUnflushedHour returns the hour after the range if the view has no point in it.
func (q *search) firstUnflushedHour() int64 {
	from := format.Base(q.selector.Start)
	first := format.Base(q.selector.End) + format.Hour
	for _, u := range q.snapshotView(journal.Everything) {
		if u.Last < from || u.Earliest >= first {
			continue
		}
		u.EachHour(func(base int64) {
			if base >= from {
				first = min(first, base)
			}
		})
	}
	return first
}

// firstStoredHour returns the first hour in which one of the metrics has a row in
// the bucket, or best if none is before that. A metric's rows are in time order,
// so only its first is read.
func (q *search) firstStoredHour(ctx context.Context, cells table.Table, bucket int, best int64) (int64, error) {
	layout := q.db.layout
	metrics := q.metrics
	for len(metrics) > 0 && best > q.selector.Start {
		ranges := q.db.bucketRanges(bucket, metrics, q.selector.Start, best)
		err := cells.Scan(ctx, ranges, rowKeysOnly, func(row table.Row) error {
			id, base, ok := layout.ParseKey(nil, row.Key)
			if !ok || !holdsPoints(row) {
				return nil
			}
			best = base
			metrics = metrics[slices.Index(metrics, layout.Metric(format.TSUID(id)))+1:]
			return table.ErrEnough
		})
		if !errors.Is(err, table.ErrEnough) {
			return best, err
		}
	}
	return best, nil
}

// bucketRanges returns the sorted metrics' rows in one bucket, from the hour of
// start up to but excluding the hour of stop.
func (db *DB) bucketRanges(bucket int, metrics []uint64, start, stop int64) []table.Range {
	ranges := make([]table.Range, len(metrics))
	for i, metric := range metrics {
		ranges[i].Start = db.layout.RowPrefix(nil, bucket, metric, start)
		ranges[i].Stop = db.layout.RowPrefix(nil, bucket, metric, stop)
	}
	return ranges
}

// hasSeries is a Select that stops at the first series.
func (db *DB) hasSeries(ctx context.Context, selector Selector) (bool, error) {
	selector.LabelsOnly = true
	selector.Charge = func(series, _ int) error {
		if series > 0 {
			return table.ErrEnough
		}
		return nil
	}
	selection, err := db.Select(ctx, selector)
	if errors.Is(err, table.ErrEnough) {
		return true, nil
	}
	return err == nil && len(selection.Series) > 0, err
}
