package storage

import (
	"cmp"
	"context"
	"slices"

	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/index"
	"github.com/promtsd/promtsd/storage/table"
)

// Oldest returns the time before which retention may delete a sample.
func (db *DB) Oldest() int64 {
	if db.options.Retention == 0 || db.shared() {
		return 0
	}
	return max(0, db.options.Clock().Add(-db.options.Retention).UnixMilli())
}

// expirer returns the chore that enforces retention, once for each hour that passes.
func (db *DB) expirer() func(context.Context) error {
	var done int64
	return func(ctx context.Context) error {
		cutoff := format.Base(db.Oldest())
		if cutoff == done {
			return nil
		}
		if err := db.expire(ctx, done, cutoff); err != nil {
			return err
		}
		done = cutoff
		return nil
	}
}

// expire deletes the rows before cutoff, and the index of the days that this
// empties. The index goes last, so a pass that is cut short leaves the next one
// a way to the remaining rows. An earlier pass has reached done.
func (db *DB) expire(ctx context.Context, done, cutoff int64) error {
	// Samples that were accepted in time must be in rows to be found.
	if err := db.flushBefore(ctx, cutoff); err != nil {
		return err
	}
	days, err := db.index.Days(ctx, 0, cutoff-1)
	if err != nil {
		return err
	}
	for _, day := range days {
		metrics, err := db.index.UIDs(ctx, []index.Row{index.Metrics(day)})
		if err != nil {
			return err
		}
		if err := db.refreshSchema(ctx); err != nil || db.shared() {
			return err
		}
		start, end := day, min(day+format.Day, cutoff)
		if end < day+format.Day { // a day's last pass covers all of it
			start = min(max(day, done), end)
		}
		for bucket := range db.layout.Buckets() {
			ranges := make([]table.Range, len(metrics))
			for i, metric := range metrics {
				ranges[i] = table.Range{Start: db.layout.RowPrefix(nil, bucket, metric, start), Stop: db.layout.RowPrefix(nil, bucket, metric, end)}
			}
			// Stock cells go last, since they hide packed ones.
			for _, cells := range slices.Backward(db.cellTables()) {
				if err := cells.DeleteRanges(ctx, ranges); err != nil {
					return err
				}
			}
		}
		if end == day+format.Day {
			if err := cmp.Or(db.index.DropDay(ctx, day), db.announceIndexChange(ctx)); err != nil {
				return err
			}
		}
	}
	return nil
}

// flushBefore flushes if the view holds a point older than cutoff.
func (db *DB) flushBefore(ctx context.Context, cutoff int64) error {
	if db.journal.Earliest() < cutoff {
		return db.Flush(ctx)
	}
	return nil
}
