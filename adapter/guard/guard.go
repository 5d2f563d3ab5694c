// Package guard decides which series may be stored. It is the one guard of
// every write protocol, and is asked once for each series and hour.
//
// Limits on counts refuse only new series. Everything is checked before a UID is
// assigned, so a refused series spends none.
//
// A Guard is safe for concurrent use. One lock covers each request's checks and
// counts, which is what makes a limit exact; it is never held during I/O.
package guard

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/prometheus/model/labels"

	"github.com/promtsd/promtsd/internal/labelset"
	"github.com/promtsd/promtsd/storage"
	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/head"
)

// Guard enforces the limits on one database.
type Guard struct {
	db      *storage.DB
	maxTags int
	logger  *slog.Logger
	limits  atomic.Pointer[Limits]
	epoch   atomic.Uint64
	log     *refusalLog

	// loading is held while counts are read from storage.
	loading sync.Mutex

	mu      sync.Mutex
	ledger  ledger
	budget  budget
	claims  map[*Claim]bool
	counted labelset.Table

	stop    context.CancelFunc
	stopped chan struct{}
}

// New returns a guard, which must be closed. logger and registerer may be nil.
func New(db *storage.DB, limits Limits, logger *slog.Logger, registerer prometheus.Registerer) *Guard {
	logger = cmp.Or(logger, slog.New(slog.DiscardHandler))
	g := &Guard{db: db, maxTags: db.Resolver().MaxTags(), logger: logger, log: newRefusalLog(logger, registerer), budget: newBudget(), stopped: make(chan struct{})}
	g.ledger.limit, g.claims = int(db.Memory().Counts()), map[*Claim]bool{}
	g.SetLimits(limits)
	promauto.With(registerer).NewGaugeFunc(prometheus.GaugeOpts{
		Name: "promtsd_active_series", Help: "Series with a sample in this hour or the one before, as max_series counts them.",
	}, func() float64 {
		g.mu.Lock()
		defer g.mu.Unlock()
		return float64(g.ledger.size(thisHour()))
	})
	ctx, stop := context.WithCancel(context.Background())
	g.stop = stop
	go g.keepUp(ctx)
	return g
}

// Close stops the guard's background work.
func (g *Guard) Close() {
	g.stop()
	<-g.stopped
}

// Limits returns the limits in force.
func (g *Guard) Limits() Limits { return *g.limits.Load() }

// SetLimits replaces the limits.
func (g *Guard) SetLimits(limits Limits) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.limits.Store(&limits)
	g.ledger.setLimits(&limits)
	g.epoch.Add(1)
}

// Epoch changes whenever earlier verdicts may no longer hold.
func (g *Guard) Epoch() uint64 { return g.epoch.Load() + g.db.UIDs().Epoch() }

func thisHour() int64 { return format.Base(time.Now().UnixMilli()) }

// lockLoaded takes g.mu, once it holds today's spending and the counts of the hours.
func (g *Guard) lockLoaded(ctx context.Context, n need) error {
	g.mu.Lock()
	for !g.ledger.use(n) || !g.budget.current() {
		g.mu.Unlock()
		if err := g.load(ctx, n); err != nil {
			g.mu.Unlock()
			return err
		}
	}
	return nil
}

// errTooManyHours reports hours whose counts do not fit in memory together. One hour always fits.
var errTooManyHours = errors.New("the counts of so many hours do not fit in memory")

// load returns with g.mu held, so that no other request can take the hours' memory first.
func (g *Guard) load(ctx context.Context, n need) (err error) {
	g.loading.Lock()
	defer g.loading.Unlock()
	g.mu.Lock()
	held, wanted := g.ledger.hold(n)
	bases := withHoursBefore(wanted)
	// The claims come first: a series leaves them only once storage has it.
	claimed := g.recountClaims(bases)
	current := g.budget.current()
	g.mu.Unlock()
	if !current {
		err = g.readSpending(ctx)
	}
	if err == nil && len(wanted) > 0 {
		err = g.readHours(ctx, bases, claimed, len(wanted) > 1)
	}
	g.mu.Lock()
	g.ledger.release(held, err == nil)
	return err
}

// readHours counts the claimed and the stored series. If the need can be divided, it gives
// up once they take half of the ledger's memory.
func (g *Guard) readHours(ctx context.Context, bases []int64, claimed []head.SeriesHour, divisible bool) error {
	ctx, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	bytes, tooMany := 0, false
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
		if g.lockLoaded(ctx, need{bases: []int64{thisHour()}}) == nil {
			g.ledger.forgetIdle()
			g.mu.Unlock()
		}
		if began := time.Now(); g.db.Status().Adapters > 1 && began.After(nextSpending) && g.readSpending(ctx) == nil {
			// After a day of many new metrics this read is long, and so is made rarely.
			nextSpending = began.Add(max(time.Second, 50*time.Since(began)))
		}
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
	}
}
