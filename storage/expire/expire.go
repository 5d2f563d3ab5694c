// Package expire deletes what retention no longer keeps. Package retention says when that is.
package expire

import (
	"context"
	"errors"
	"log/slog"

	"github.com/promtsd/promtsd/storage/catalog"
	"github.com/promtsd/promtsd/storage/flush"
	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/head"
	"github.com/promtsd/promtsd/storage/health"
	"github.com/promtsd/promtsd/storage/index"
	"github.com/promtsd/promtsd/storage/retention"
	"github.com/promtsd/promtsd/storage/tier"
)

// Options is what expiry works with.
type Options struct {
	Catalog   *catalog.Catalog
	Health    *health.Monitor
	Retention *retention.Policy
	Head      *head.Head
	Flusher   *flush.Flusher
	Index     *index.Index
	Tiers     []tier.Tier
	Logger    *slog.Logger
}

// Expirer enforces retention. It is safe for concurrent use, but only one goroutine may call Run.
type Expirer struct {
	options Options
	// done is the cutoff of this adapter's last whole pass.
	done int64
}

// New returns an expirer, which does nothing unasked.
func New(options Options) *Expirer { return &Expirer{options: options} }

// Oldest returns the time before which retention may delete a sample. It is 0
// while the clock is in doubt, so that a sender is told to try again, not to drop it.
func (e *Expirer) Oldest() int64 {
	if e.options.Catalog.Shared() || e.options.Health.ClockDoubt() != nil {
		return 0
	}
	return e.options.Retention.Status().Oldest
}

// Run makes a pass, if an hour has expired since the last one.
func (e *Expirer) Run(ctx context.Context) error {
	cutoff := format.Base(e.Oldest())
	if cutoff == e.done || cutoff == 0 {
		return nil
	}
	status := e.options.Retention.Status()
	rowCount, finished, err := e.pass(ctx, min(status.Expired, cutoff), cutoff)
	if finished || rowCount > 0 {
		e.options.Logger.Info("Retention deleted old samples",
			"before", format.TimeText(cutoff), "rows", rowCount, "keep", retention.Describe(status.Keep))
	}
	if !finished {
		return err
	}
	e.done = cutoff
	return e.options.Retention.NoteExpired(ctx, cutoff)
}

// pass deletes the rows before cutoff, and the index of the days that this
// empties. An earlier pass has reached done. It returns about how many rows went.
func (e *Expirer) pass(ctx context.Context, done, cutoff int64) (rowCount int64, finished bool, err error) {
	days, err := e.daysBefore(ctx, cutoff)
	if err != nil {
		return 0, false, err
	}
	for _, day := range days {
		nextDay := day + format.Day
		start, end := day, min(nextDay, cutoff)
		if day <= done && done <= nextDay {
			start = done
		}
		count, err := e.options.Index.CountRows(ctx, start, end)
		if err != nil {
			return rowCount, false, err
		}
		// A long pass must notice that the tables are shared again, or kept for longer.
		if err := e.options.Catalog.Refresh(ctx); err != nil {
			return rowCount, false, err
		}
		if e.Oldest() < cutoff {
			return rowCount, false, nil
		}
		if end == nextDay {
			err = e.deleteDay(ctx, day)
		} else {
			err = e.deleteHours(ctx, start, end)
		}
		if err != nil {
			return rowCount, false, err
		}
		rowCount += count
	}
	return rowCount, true, nil
}

// deleteDay deletes the index last, so a pass that is cut short leaves the next one
// a way to the remaining rows.
func (e *Expirer) deleteDay(ctx context.Context, day int64) error {
	if err := e.deleteHours(ctx, day, day+format.Day); err != nil {
		return err
	}
	// Even a drop that fails may have changed the index.
	dropErr := e.options.Index.DropDay(ctx, day)
	announceErr := e.options.Catalog.AnnounceIndexChange(ctx)
	return errors.Join(dropErr, announceErr)
}

// deleteHours deletes the points of some hours of one day.
func (e *Expirer) deleteHours(ctx context.Context, start, end int64) error {
	metrics, err := e.options.Index.UIDs(ctx, []index.Row{index.Metrics(start)})
	if err != nil {
		return err
	}
	for _, from := range e.options.Tiers {
		if err := from.Expire(ctx, metrics, start, end); err != nil {
			return err
		}
	}
	return nil
}

// CountRowsBefore returns about how many rows the index lists before cutoff, and the first day of them.
func (e *Expirer) CountRowsBefore(ctx context.Context, cutoff int64) (rowCount, firstDay int64, err error) {
	days, err := e.daysBefore(ctx, cutoff)
	if err != nil || len(days) == 0 {
		return 0, 0, err
	}
	for _, day := range days {
		count, err := e.options.Index.CountRows(ctx, day, min(day+format.Day, cutoff))
		if err != nil {
			return 0, 0, err
		}
		rowCount += count
	}
	return rowCount, days[0], nil
}

// daysBefore returns the days that have a point before cutoff. The index lists only
// flushed ones, so it flushes first if the head has such a point.
func (e *Expirer) daysBefore(ctx context.Context, cutoff int64) ([]int64, error) {
	if e.options.Head.Earliest() < cutoff {
		if err := e.options.Flusher.All(ctx); err != nil {
			return nil, err
		}
	}
	return e.options.Index.Days(ctx, 0, cutoff-1)
}
