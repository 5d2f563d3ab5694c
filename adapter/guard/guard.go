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
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/prometheus/model/labels"

	"github.com/promtsd/promtsd/storage"
	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/labelset"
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
	counted labelset.Table

	stop    context.CancelFunc
	stopped chan struct{}
}

// New returns a guard, which must be closed. logger and registerer may be nil.
func New(db *storage.DB, limits Limits, logger *slog.Logger, registerer prometheus.Registerer) *Guard {
	logger = cmp.Or(logger, slog.New(slog.DiscardHandler))
	g := &Guard{db: db, maxTags: db.MaxTags(), logger: logger, log: newRefusalLog(logger, registerer), budget: newBudget(), stopped: make(chan struct{})}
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
	for {
		g.mu.Lock()
		if g.ledger.use(n) && g.budget.current() {
			return nil
		}
		g.mu.Unlock()
		if err := g.load(ctx, n); err != nil {
			return err
		}
	}
}

func (g *Guard) load(ctx context.Context, n need) (err error) {
	g.loading.Lock()
	defer g.loading.Unlock()
	g.mu.Lock()
	held, wanted := g.ledger.hold(n)
	current := g.budget.current()
	g.mu.Unlock()
	if !current {
		err = g.readSpending(ctx)
	}
	if err == nil && len(wanted) > 0 {
		err = g.db.SeriesOfHours(ctx, withHoursBefore(wanted), g.count)
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	release(held, err == nil)
	return err
}

// count adds a series that is already stored.
func (g *Guard) count(base int64, ls labels.Labels) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.counted.Reset()
	g.ledger.add(base, g.counted.Of(ls))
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
		_ = g.db.Arrivals(ctx, g.count)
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
