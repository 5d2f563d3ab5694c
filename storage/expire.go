package storage

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/index"
	"github.com/promtsd/promtsd/storage/retention"
	"github.com/promtsd/promtsd/storage/table"
)

// Oldest returns the time before which retention may delete a sample. It is 0
// while the clock is in doubt, so that a sender is told to try again, not to drop it.
func (db *DB) Oldest() int64 {
	if db.shared() || db.clockDoubt() != nil {
		return 0
	}
	return db.retention.Status().Oldest
}

func timeText(t int64) string { return time.UnixMilli(t).UTC().Format(time.RFC3339) }

// expirer returns the chore that enforces retention, once for each hour that passes.
func (db *DB) expirer() func(context.Context) error {
	var done int64
	return func(ctx context.Context) error {
		cutoff := format.Base(db.Oldest())
		if cutoff == done || cutoff == 0 {
			return nil
		}
		status := db.retention.Status()
		rows, finished, err := db.expire(ctx, min(status.Expired, cutoff), cutoff)
		if finished || rows > 0 {
			db.logger.Info("Retention deleted old samples", "before", timeText(cutoff), "rows", rows, "keep", retention.Describe(status.Keep))
		}
		if !finished {
			return err
		}
		done = cutoff
		return db.retention.NoteExpired(ctx, cutoff)
	}
}

// expire deletes the rows before cutoff, and the index of the days that this
// empties. An earlier pass has reached done. It returns about how many rows went.
func (db *DB) expire(ctx context.Context, done, cutoff int64) (rows int64, finished bool, err error) {
	// Samples that were accepted in time must be in rows to be found.
	if err := db.flushBefore(ctx, cutoff); err != nil {
		return 0, false, err
	}
	days, err := db.index.Days(ctx, 0, cutoff-1)
	if err != nil {
		return 0, false, err
	}
	for _, day := range days {
		start, end := day, min(day+format.Day, cutoff)
		if day <= done && done <= day+format.Day {
			start = done
		}
		count, err := db.index.CountRows(ctx, start, end)
		if err != nil {
			return rows, false, err
		}
		// A long pass must notice that the tables are shared again, or kept for longer.
		if err := db.refreshSchema(ctx); err != nil || db.Oldest() < cutoff {
			return rows, false, err
		}
		if end == day+format.Day { // A day's last pass covers all of it.
			start = day
		}
		if err := db.expireHours(ctx, start, end); err != nil {
			return rows, false, err
		}
		rows += count
	}
	return rows, true, nil
}

// expireHours deletes some hours of one day. The index goes last, so a pass that
// is cut short leaves the next one a way to the remaining rows.
func (db *DB) expireHours(ctx context.Context, start, end int64) error {
	metrics, err := db.index.UIDs(ctx, []index.Row{index.Metrics(start)})
	if err != nil {
		return err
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
	if end%format.Day != 0 {
		return nil
	}
	// Even a drop that fails may have changed the index.
	dropErr := db.index.DropDay(ctx, start)
	return errors.Join(dropErr, db.announceIndexChange(ctx))
}

// countRowsBefore returns about how many rows the index lists before cutoff, and the first day of them.
func (db *DB) countRowsBefore(ctx context.Context, cutoff int64) (rows, firstDay int64, err error) {
	if err := db.flushBefore(ctx, cutoff); err != nil {
		return 0, 0, err
	}
	days, err := db.index.Days(ctx, 0, cutoff-1)
	if err != nil || len(days) == 0 {
		return 0, 0, err
	}
	for _, day := range days {
		count, err := db.index.CountRows(ctx, day, min(day+format.Day, cutoff))
		if err != nil {
			return 0, 0, err
		}
		rows += count
	}
	return rows, days[0], nil
}

// flushBefore flushes if the view holds a point older than cutoff.
func (db *DB) flushBefore(ctx context.Context, cutoff int64) error {
	if db.journal.Earliest() < cutoff {
		return db.Flush(ctx)
	}
	return nil
}
