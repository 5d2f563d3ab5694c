package guard

import (
	"context"
	"errors"
	"time"

	"github.com/prometheus/prometheus/model/labels"

	"github.com/promtsd/promtsd/storage/head"
)

// errTooManyHours reports hours whose counts do not fit in memory together. One hour always fits.
var errTooManyHours = errors.New("the counts of so many hours do not fit in memory")

// withLoaded calls f under g.mu, once today's spending and the counts of the needed
// hours are in memory. After an error f has not been called.
func (g *Guard) withLoaded(ctx context.Context, n need, f func()) error {
	called := false
	callIfLoaded := func() {
		if g.ledger.use(n) && g.budget.isCurrent() {
			f()
			called = true
		}
	}
	g.withLock(callIfLoaded)
	for !called {
		if err := g.load(ctx, n, callIfLoaded); err != nil {
			return err
		}
	}
	return nil
}

// load reads from storage what a need lacks, and then calls loaded under g.mu.
//
// Once the hours are released, another request may reduce them to make space for its own.
// Two such requests could undo each other's reads for ever. So the release and the call
// share one hold of the lock.
func (g *Guard) load(ctx context.Context, n need, loaded func()) error {
	g.loading.Lock()
	defer g.loading.Unlock()

	var (
		held, wanted []*hour
		bases        []int64
		claimed      []head.SeriesHour
		hasSpending  bool
	)
	g.withLock(func() {
		held, wanted = g.ledger.hold(n)
		bases = withHoursBefore(wanted)
		// A series leaves its claim once storage has it. If storage were read first, a series
		// that moved in between would be in neither count. So the claims are read first.
		claimed = g.recountClaims(bases)
		hasSpending = g.budget.isCurrent()
	})

	var err error
	if !hasSpending {
		err = g.readSpending(ctx)
	}
	if err == nil && len(wanted) > 0 {
		err = g.readHours(ctx, bases, claimed, len(wanted) > 1)
	}

	g.withLock(func() {
		g.ledger.release(held, err == nil)
		if err == nil {
			loaded()
		}
	})
	return err
}

// readHours counts the claimed and the stored series. If the need can be divided, it gives
// up once they take half of the ledger's memory.
func (g *Guard) readHours(ctx context.Context, bases []int64, claimed []head.SeriesHour, divisible bool) error {
	ctx, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	bytes := 0
	tooMany := false
	count := func(base int64, ls labels.Labels) {
		if tooMany {
			return
		}
		bytes += g.count(base, ls)
		tooMany = divisible && bytes > g.ledger.limit/2
		if tooMany {
			giveUp(errTooManyHours)
		}
	}
	err := g.db.Activity().VisitNamed(ctx, claimed, count)
	if err == nil {
		err = g.db.Activity().SeriesOfHours(ctx, bases, count)
	}
	if tooMany {
		return errTooManyHours
	}
	return err
}

// count adds a series that is already admitted, and returns the bytes that took.
func (g *Guard) count(base int64, ls labels.Labels) int {
	g.mu.Lock()
	defer g.mu.Unlock()
	before := g.ledger.bytes
	g.counted.Reset()
	g.ledger.add(base, g.counted.Of(ls))
	return g.ledger.bytes - before
}

// keepUp counts what other adapters admit, and keeps the present hour loaded.
func (g *Guard) keepUp(ctx context.Context) {
	const interval = 250 * time.Millisecond
	defer close(g.stopped)
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	var nextSpending time.Time
	for {
		// A failure leaves counts low until those series write again, and storage reports it.
		_ = g.db.Activity().Arrivals(ctx, func(base int64, ls labels.Labels) { g.count(base, ls) })
		// After a failure, the next tick or request loads the hour.
		_ = g.withLoaded(ctx, need{bases: []int64{thisHour()}}, g.ledger.forgetIdle)

		began := time.Now()
		hasPeers := g.db.Status().Adapters > 1
		if hasPeers && began.After(nextSpending) {
			if err := g.readSpending(ctx); err == nil {
				// After a day of many new metrics this read is long, and so is made rarely.
				nextSpending = began.Add(max(time.Second, 50*time.Since(began)))
			}
		}
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
	}
}
