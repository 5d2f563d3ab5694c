// Package retention decides which samples are old enough to go.
//
// How long to keep them is stored in the tables, and is the longest that any
// adapter asks for. Their age is not measured by the wall clock alone, which one
// bad boot can put years ahead, but from the earliest of three times:
//
//   - the wall clock;
//   - the tables' time, which is stored and moves only as time is seen to pass;
//   - the data's time, which is that of the newest sample and moves on likewise.
//
// A Policy is safe for concurrent use, but only one goroutine may call Tick.
package retention

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/prometheus/common/model"

	"github.com/promtsd/promtsd/storage/clock"
	"github.com/promtsd/promtsd/storage/control"
	"github.com/promtsd/promtsd/storage/peers"
	"github.com/promtsd/promtsd/storage/table"
)

const (
	// trustAfter is how long a clock must run without a step, or an adapter with a
	// longer retention must stay away, before either is believed.
	trustAfter = 24 * time.Hour
	// maxTick bounds the time that one tick may claim has passed.
	maxTick = time.Minute
	// saveEvery is how often the tables' time is stored.
	saveEvery = time.Minute
	// notableLag is the smallest lag that is worth a warning.
	notableLag = time.Hour
)

// record is the stored state. Its zero value keeps everything.
type record struct {
	Keep time.Duration `json:"keep,omitempty"`
	// Time is the tables' time, and Expired the cutoff of the last pass, in Unix milliseconds.
	Time    int64 `json:"time,omitempty"`
	Expired int64 `json:"expired,omitempty"`
	// Vouched is the last time that an operator said was right.
	Vouched int64 `json:"vouched,omitempty"`
}

// Options describes this adapter.
type Options struct {
	// Keep is what it asks for. 0 is for ever.
	Keep  time.Duration
	Clock *clock.Clock
	// NotBefore is a time that is known to have come.
	NotBefore time.Time
	Logger    *slog.Logger
}

// Facts is what the adapter has learnt since the last tick.
type Facts struct {
	Others []peers.Peer
	// Newest is the time of the newest credible sample, and LastFlush that of the last flush, or 0.
	Newest, LastFlush int64
	// Leads says that this adapter is the one to store the tables' time.
	Leads bool
}

// Policy is the tables' retention, as this adapter knows it.
type Policy struct {
	stored  control.Record[record]
	options Options

	mu   sync.Mutex
	last record
	// The tables' time is zero until it is known.
	tablesTime, dataTime time.Time
	ticked               clock.Reading
	steady               time.Duration
	hasSamples           bool
	// longerSeen is when an adapter with a longer retention was last seen alive.
	longerSeen        time.Time
	shortest, longest time.Duration
}

// New returns a policy that keeps everything until its first Tick.
func New(rows table.Table, options Options) *Policy {
	return &Policy{
		stored: control.Record[record]{Rows: rows, Key: control.RetentionRow}, options: options,
		dataTime: options.NotBefore, ticked: options.Clock.Read(), shortest: options.Keep, longest: options.Keep,
	}
}

// longer compares two retentions, of which 0 is for ever.
func longer(a, b time.Duration) bool { return b != 0 && (a == 0 || a > b) }

// Describe puts a retention into words.
func Describe(keep time.Duration) string {
	if keep == 0 {
		return "for ever"
	}
	return model.Duration(keep).String()
}

// Tick moves the times on, and agrees with the other adapters through the tables.
func (p *Policy) Tick(ctx context.Context, facts Facts) error {
	p.advance(facts)
	p.compareRetentions(facts.Others)
	return p.update(ctx, func(r *record) {
		mayShorten := p.longerSeen.IsZero() || time.Since(p.longerSeen) > trustAfter
		if mayShorten || longer(p.longest, r.Keep) {
			r.Keep = p.longest
		}
		wall := p.options.Clock.Now()
		switch {
		case r.Time == 0 && facts.LastFlush > 0:
			r.Time = min(wall.UnixMilli(), facts.LastFlush)
		case r.Time == 0 && !wall.Before(p.options.NotBefore):
			r.Time = wall.UnixMilli()
		case facts.Leads && p.isInStep(r) && p.tablesTime.Sub(time.UnixMilli(r.Time)).Abs() >= saveEvery:
			r.Time = p.tablesTime.UnixMilli()
		}
	})
}

// isInStep reports that the stored time is the one from which tablesTime has been counted.
// If another adapter has moved it, that one's time must be adopted and not overwritten.
func (p *Policy) isInStep(r *record) bool { return r.Time > 0 && r.Time == p.last.Time }

// update stores a change, which runs under the lock, and adopts the result.
func (p *Policy) update(ctx context.Context, change func(*record)) error {
	next, err := p.stored.Update(ctx, func(r *record) error {
		p.mu.Lock()
		defer p.mu.Unlock()
		change(r)
		return nil
	})
	if err != nil {
		return fmt.Errorf("store the retention: %w", err)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if next.Time != p.last.Time {
		p.tablesTime = time.UnixMilli(next.Time)
	}
	p.dataTime = time.UnixMilli(max(p.dataTime.UnixMilli(), next.Vouched))
	if next.Keep != p.last.Keep {
		p.options.Logger.Info("The tables' retention is set", "keep", Describe(next.Keep))
	}
	p.last = next
	return nil
}

func (p *Policy) advance(facts Facts) {
	now := p.options.Clock.Read()
	p.mu.Lock()
	defer p.mu.Unlock()
	passed := min(now.Monotonic.Sub(p.ticked.Monotonic), maxTick)
	p.steady += passed
	if now.StepSince(p.ticked).Abs() > clock.Tolerance {
		p.steady = 0
	}
	p.ticked = now
	p.hasSamples = p.hasSamples || facts.Newest > 0 || facts.LastFlush > 0
	p.dataTime = time.UnixMilli(max(p.dataTime.Add(passed).UnixMilli(), facts.Newest))
	if p.tablesTime.IsZero() {
		return
	}
	p.tablesTime = p.tablesTime.Add(passed)
	// The time that no adapter saw is made up slowly, so a mistake is slow too.
	if p.steady >= trustAfter {
		p.tablesTime = p.tablesTime.Add(min(passed, now.Wall.Sub(p.tablesTime)))
	}
}

// compareRetentions finds the shortest and the longest of the retentions that are asked for.
func (p *Policy) compareRetentions(others []peers.Peer) {
	p.mu.Lock()
	defer p.mu.Unlock()
	shortest, longest := p.options.Keep, p.options.Keep
	for _, peer := range others {
		if longer(peer.Retention, longest) {
			longest = peer.Retention
		}
		if longer(shortest, peer.Retention) {
			shortest = peer.Retention
		}
		if peer.Beating && longer(peer.Retention, p.options.Keep) {
			p.longerSeen = time.Now()
		}
	}
	changed := shortest != p.shortest || longest != p.longest
	if changed && shortest != longest {
		p.options.Logger.Warn("The adapters disagree on --retention, so the longest applies",
			"ours", Describe(p.options.Keep), "shortest", Describe(shortest), "longest", Describe(longest))
	}
	p.shortest, p.longest = shortest, longest
}

// Status is the policy's condition.
type Status struct {
	// Keep is what applies, and Shortest the shortest that an adapter asks for. 0 is for ever.
	Keep, Shortest time.Duration
	// Oldest is the time before which samples may go, in Unix milliseconds.
	Oldest int64
	// Expired is the cutoff of the last pass.
	Expired int64
	// Lag is how far retention is behind the wall clock.
	Lag time.Duration
	// Doubt says why the wall clock looks wrong, or is nil.
	Doubt error
}

// Status answers from memory.
func (p *Policy) Status() Status {
	wall := p.options.Clock.Now()
	p.mu.Lock()
	defer p.mu.Unlock()
	status := Status{Keep: p.last.Keep, Shortest: p.shortest, Expired: p.last.Expired}
	if status.Keep == 0 || p.tablesTime.IsZero() {
		return status
	}
	now := min(wall.UnixMilli(), p.tablesTime.UnixMilli(), p.dataTime.UnixMilli())
	status.Oldest = max(0, now-status.Keep.Milliseconds())
	if p.hasSamples {
		status.Lag = wall.Sub(time.UnixMilli(max(now, 0)))
	}
	if lead := wall.Sub(p.tablesTime); lead.Abs() > notableLag && wall.Sub(p.dataTime).Abs() > notableLag {
		status.Doubt = fmt.Errorf("%w: it is %s the time that the store last saw, and no sample confirms it; "+
			"retention goes by the earlier", clock.ErrInDoubt, clock.Describe(lead))
	}
	return status
}

// Behind reports a lag that an operator should be told of.
func (s Status) Behind() bool { return s.Lag > notableLag }

// NoteExpired stores the cutoff of a finished pass.
func (p *Policy) NoteExpired(ctx context.Context, cutoff int64) error {
	return p.update(ctx, func(r *record) { r.Expired = cutoff })
}

// Save stores the tables' time, so that a restart loses no more of it than it takes.
func (p *Policy) Save(ctx context.Context) error {
	return p.update(ctx, func(r *record) {
		if p.isInStep(r) {
			r.Time = p.tablesTime.UnixMilli()
		}
	})
}

// TrustClock is an operator's word that the wall clock is right.
func (p *Policy) TrustClock(ctx context.Context) error {
	return p.update(ctx, func(r *record) {
		r.Time = p.options.Clock.Now().UnixMilli()
		r.Vouched = r.Time
	})
}
