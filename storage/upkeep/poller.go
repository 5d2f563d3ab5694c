package upkeep

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	"github.com/promtsd/promtsd/storage/catalog"
	"github.com/promtsd/promtsd/storage/clock"
	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/health"
	"github.com/promtsd/promtsd/storage/index"
	"github.com/promtsd/promtsd/storage/journal"
	"github.com/promtsd/promtsd/storage/peers"
	"github.com/promtsd/promtsd/storage/retention"
	"github.com/promtsd/promtsd/storage/stock"
	"github.com/promtsd/promtsd/storage/table"
	"github.com/promtsd/promtsd/storage/uid"
)

// Poller keeps this adapter in step with the others. One goroutine uses it at a time.
type Poller struct {
	Catalog   *catalog.Catalog
	Health    *health.Monitor
	Journal   *journal.Journal
	Index     *index.Index
	UIDs      *uid.Table
	Peers     *peers.Roster
	Retention *retention.Policy
	Detector  *stock.Detector
	Clock     *clock.Clock
	Lease     time.Duration
	Logger    *slog.Logger

	// olderGoneAt is when the last adapter of an older format was seen to be gone.
	olderGoneAt time.Time
}

// interval is how soon an adapter learns what others did, if no query asks first.
func (p *Poller) interval() time.Duration { return p.Lease / 10 }

// leads reports that this is the adapter that works for all.
func (p *Poller) leads() bool { return p.Peers.Holds(0) }

func (p *Poller) mayRunJobs(ctx context.Context) bool {
	return !p.Catalog.Shared() && p.leads() && p.Health.Failure() == nil && p.Health.Writable(ctx) == nil
}

// Join puts this adapter on the roster, and has it learn the tables' retention.
func (p *Poller) Join(ctx context.Context) error {
	if !p.Catalog.Traits().SingleProcess {
		if err := p.Peers.Meet(ctx); err != nil {
			return err
		}
	}
	// A store that takes no writes, as on a full disk, can still be read. The polls go on trying.
	p.Health.Report(p.agree(ctx))
	return nil
}

// Leave hands this adapter's work on at once.
func (p *Poller) Leave(ctx context.Context) error {
	if p.leads() {
		if err := p.Retention.Save(ctx); err != nil {
			return err
		}
	}
	return p.Peers.Leave(ctx)
}

// poll keeps up with the other adapters, and finds out whether the store works.
func (p *Poller) poll(ctx context.Context) error {
	if err := p.Catalog.NewerFormat(); err != nil {
		return err
	}
	ctx = table.WithPatience(ctx, table.ShortPatience)
	if err := table.InStep(ctx, p.exchangeRecords); err != nil {
		return err
	}
	// An adapter that was cut off may have much of the journal to read, so that is a step of its own.
	return table.InStep(ctx, func(ctx context.Context) error {
		return p.Catalog.NoteNewerFormat(p.Journal.Follow(ctx))
	})
}

func (p *Poller) exchangeRecords(ctx context.Context) error {
	if _, err := p.UIDs.Usage(ctx); err != nil {
		return err
	}
	// With no other adapter to meet, a beat is still the write that shows a failing store to work again.
	if !p.Catalog.Traits().SingleProcess || p.Health.Failure() != nil {
		if err := p.Catalog.Refresh(ctx); err != nil {
			return err
		}
		if err := p.Peers.Meet(ctx); err != nil {
			return err
		}
	}
	return p.agree(ctx)
}

// agree settles the tables' retention and format with the other adapters.
func (p *Poller) agree(ctx context.Context) error {
	if p.Catalog.ReadOnly() || p.Health.ClockDoubt() != nil {
		return nil
	}
	// A sample dated beyond tomorrow is a forecast, or a sender's mistake.
	tomorrow := p.Clock.Now().UnixMilli() + format.Day
	err := p.Retention.Tick(ctx, retention.Facts{
		Others:    p.Peers.Others(),
		Leads:     p.leads(),
		Newest:    p.Journal.NewestUpTo(tomorrow),
		LastFlush: p.Journal.LastFlush(),
	})
	if err != nil {
		return err
	}
	isOlder := func(peer peers.Peer) bool { return peer.Format < catalog.FormatVersion }
	if p.olderGoneAt.IsZero() || slices.ContainsFunc(p.Peers.Others(), isOlder) {
		p.olderGoneAt = time.Now()
	}
	if !p.mayRaiseFormat() {
		return nil
	}
	return p.raiseFormat(ctx)
}

// mayRaiseFormat waits until no older adapter is left. Those of format 1 do not check
// the format as they run, and would go on writing by their own rules. One that has just
// started takes a moment to show itself, so none must have been seen for a whole lease.
func (p *Poller) mayRaiseFormat() bool {
	noneIsOlder := p.Catalog.Traits().SingleProcess || time.Since(p.olderGoneAt) > p.Lease
	return noneIsOlder && p.Catalog.Schema().Version < catalog.FormatVersion
}

func (p *Poller) raiseFormat(ctx context.Context) error {
	if err := p.Journal.LeaveFormat1(ctx); err != nil {
		return err
	}
	if err := p.Index.LeaveFormat1(ctx); err != nil {
		return err
	}
	if err := p.Detector.ExemptUntil(ctx, p.Clock.Now().UnixMilli()); err != nil {
		return err
	}
	err := p.Catalog.Change(ctx, func(s *catalog.Schema) error {
		if s.Version == catalog.FormatVersion {
			return catalog.ErrUnchanged
		}
		s.Version = catalog.FormatVersion
		return nil
	})
	if errors.Is(err, catalog.ErrUnchanged) {
		return nil
	}
	if err != nil {
		return err
	}
	p.Logger.Info("The tables' format is raised, so older releases can no longer open them", "format", catalog.FormatVersion)
	return nil
}
