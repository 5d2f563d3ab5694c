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
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/promtsd/promtsd/internal/labelset"
	"github.com/promtsd/promtsd/internal/memlimit"
	"github.com/promtsd/promtsd/storage"
	"github.com/promtsd/promtsd/storage/activity"
	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/naming"
	"github.com/promtsd/promtsd/storage/spending"
	"github.com/promtsd/promtsd/storage/uid"
)

// Storage is what a Guard needs of a database.
type Storage interface {
	UIDs() *uid.Table
	Resolver() *naming.Resolver
	Activity() *activity.Feed
	Spending() *spending.Store
	Memory() memlimit.Limit
	Status() storage.Status
}

// Guard enforces the limits on one database.
type Guard struct {
	db Storage
	// uids is kept at hand, since it is asked about each new label.
	uids    *uid.Table
	maxTags int
	logger  *slog.Logger
	limits  atomic.Pointer[Limits]
	epoch   atomic.Uint64
	log     *refusalLog

	// loading is held while counts are read from storage. It is taken before mu.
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
func New(db Storage, limits Limits, logger *slog.Logger, registerer prometheus.Registerer) *Guard {
	if logger == nil {
		logger = slog.New(slog.DiscardHandler)
	}
	ctx, stop := context.WithCancel(context.Background())
	g := &Guard{
		db:      db,
		uids:    db.UIDs(),
		maxTags: db.Resolver().MaxTags(),
		logger:  logger,
		log:     newRefusalLog(logger, registerer),
		ledger:  ledger{limit: int(db.Memory().Counts())},
		budget:  newBudget(),
		claims:  map[*Claim]bool{},
		stop:    stop,
		stopped: make(chan struct{}),
	}
	g.SetLimits(limits)
	promauto.With(registerer).NewGaugeFunc(prometheus.GaugeOpts{
		Name: "promtsd_active_series",
		Help: "Series with a sample in this hour or the one before, as max_series counts them.",
	}, func() float64 {
		g.mu.Lock()
		defer g.mu.Unlock()
		return float64(g.ledger.size(thisHour()))
	})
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
func (g *Guard) Epoch() uint64 { return g.epoch.Load() + g.uids.Epoch() }

// withLock calls f while it holds g.mu.
func (g *Guard) withLock(f func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	f()
}

func thisHour() int64 { return format.Base(time.Now().UnixMilli()) }
