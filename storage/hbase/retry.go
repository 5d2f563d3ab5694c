package hbase

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/promtsd/promtsd/storage/table"
)

const (
	// patience is how long an operation may go on failing before it gives up.
	patience = 30 * time.Second
	// The pause between attempts stays short, so that work resumes as promptly
	// after a long outage as after a brief one.
	firstPause, longestPause = 5 * time.Millisecond, 500 * time.Millisecond
)

// slowed marks an attempt that did some of its work before the server asked for less.
type slowed struct{ error }

func (s slowed) Unwrap() error { return s.error }

// persist runs attempt until it succeeds, fails permanently, ctx ends or it has
// been failing for too long. The error keeps the last failure that had a cause.
func persist(ctx context.Context, limit time.Duration, attempt func() error) error {
	var cause error
	var failingSince time.Time
	for pause := time.Duration(0); ; pause = min(max(2*pause, firstPause), longestPause) {
		err := attempt()
		if err == nil || isPermanent(err) {
			return err
		}
		if cause == nil || errors.As(err, new(slowed)) {
			failingSince = time.Now()
		}
		if ctx.Err() == nil || cause == nil {
			cause = err
		}
		if ctx.Err() == nil && time.Since(failingSince) > limit {
			return cause
		}
		if sleep(ctx, max(askedPause(err), pause/2)+rand.N(pause/2+1)) != nil {
			if errors.Is(cause, ctx.Err()) {
				return cause
			}
			return fmt.Errorf("%w, after: %w", ctx.Err(), cause)
		}
	}
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err()
}

// retry persists in an attempt on the table's regions, which it looks up again
// after each failure.
func (t *Table) retry(ctx context.Context, attempt func(*routes) error) error {
	var failed *routes
	err := persist(ctx, table.Patience(ctx, patience), func() error {
		routes, stale := t.routesAfter(ctx, failed)
		if routes == nil || isPermanent(stale) {
			return stale
		}
		// Without hbase:meta, the regions may still be where they were.
		err := attempt(routes)
		if isPushBack(err) { // The regions are where we thought.
			failed = nil
			return err
		}
		if failed = routes; err != nil && stale != nil && !isPermanent(err) {
			return fmt.Errorf("%w; and %w", err, stale)
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("HBase table %s: %w", t.name, err)
	}
	return nil
}
