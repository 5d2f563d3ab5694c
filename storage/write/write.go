// Package write is the way into the journal, for samples and for deletions.
package write

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/promtsd/promtsd/storage/catalog"
	"github.com/promtsd/promtsd/storage/clock"
	"github.com/promtsd/promtsd/storage/head"
	"github.com/promtsd/promtsd/storage/health"
	"github.com/promtsd/promtsd/storage/journal"
	"github.com/promtsd/promtsd/storage/read"
	"github.com/promtsd/promtsd/storage/retention"
)

var errDeltasInFormat1 = errors.New("deltas cannot be stored until every adapter of the last release has stopped")

// Options is what a write works with.
type Options struct {
	Catalog   *catalog.Catalog
	Health    *health.Monitor
	Journal   *journal.Journal
	Head      *head.Head
	Reader    *read.Reader
	Retention *retention.Policy
	Clock     *clock.Clock
	// NotBefore is a time that is known to have come, such as when the program was installed.
	NotBefore time.Time
}

// Writer appends points. It is safe for concurrent use.
type Writer struct{ options Options }

// New returns a writer.
func New(options Options) *Writer { return &Writer{options: options} }

// Append returns nil once the points are durable, and visible to every adapter.
// Their times must lie from 0 to format.MaxTime.
func (w *Writer) Append(batch *journal.Batch) error {
	if err := w.options.Health.Writable(context.Background()); err != nil {
		return err
	}
	// An adapter of format 1 could not read a record with a start time, and would stop following the journal.
	if w.options.Catalog.Schema().Version == 1 {
		if dropped := batch.DropStarts(); !dropped {
			return errDeltasInFormat1
		}
	}
	err := w.options.Journal.Append(batch)
	if err != nil && !errors.Is(err, head.ErrFull) {
		w.options.Health.Report(err)
	}
	return err
}

// FutureLimit returns the time that is lead ahead of the clock, in Unix milliseconds.
// If t lies beyond it, doubt says why the fault may be the clock's and not t's.
// It answers from memory, and for any other t it only reads the clock.
func (w *Writer) FutureLimit(lead time.Duration, t int64) (limit int64, doubt error) {
	now := w.options.Clock.Now()
	limit = now.UnixMilli() + lead.Milliseconds()
	switch {
	case t <= limit:
		return limit, nil
	case w.options.Catalog.Traits().SingleProcess:
		return limit, w.seemsSlow(now)
	}
	return limit, w.options.Health.ClockDoubt()
}

// seemsSlow compares a clock that has no second one with the times that are known to have come.
func (w *Writer) seemsSlow(now time.Time) error {
	// A clock that was just set right may be a little behind what it wrote.
	const slack = time.Hour
	behind := func(known time.Time, what string) error {
		return fmt.Errorf("%w: it is %s %s; set it right", clock.ErrInDoubt, clock.Describe(now.Sub(known)), what)
	}
	if now.Before(w.options.NotBefore) {
		return behind(w.options.NotBefore, "the time that promtsd was installed")
	}
	lastFlush := time.UnixMilli(w.options.Journal.LastFlush())
	if lastFlush.Sub(now) > slack {
		return behind(lastFlush, "the store's last flush")
	}
	// After a long stop the clock is ahead of the store until a sample confirms it.
	// Failing requests for that would keep out the very samples that end the doubt.
	status := w.options.Retention.Status()
	if status.Behind() {
		return nil
	}
	return status.Doubt
}
