package storage

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/promtsd/promtsd/storage/journal"
	"github.com/promtsd/promtsd/storage/peers"
	"github.com/promtsd/promtsd/storage/table"
)

// ErrNewerFormat refuses everything once a later release has raised the tables' format.
var ErrNewerFormat = journal.ErrNewerFormat

// versionFence keeps adapters of different releases from harming each other's data.
type versionFence struct {
	// newer is set for good once the format has passed this build's.
	newer atomic.Pointer[error]
	// checked is when the schema was last read.
	checked atomic.Pointer[time.Time]
	// allCurrentSince is when the last older adapter was seen to be gone. Only the poll uses it.
	allCurrentSince time.Time
}

// note closes the fence if err says that it should, and returns err.
func (f *versionFence) note(err error) error {
	if errors.Is(err, ErrNewerFormat) {
		f.newer.Store(&err)
	}
	return err
}

func (f *versionFence) err() error {
	if err := f.newer.Load(); err != nil {
		return *err
	}
	return nil
}

// checkFormat reads the schema again if this adapter has been out of touch for so
// long that the others may have taken it for dead, and raised the format.
func (db *DB) checkFormat(ctx context.Context) error {
	if db.options.Embedded || db.fence.err() != nil || time.Since(*db.fence.checked.Load()) < db.options.Lease {
		return db.fence.err()
	}
	ctx, cancel := context.WithTimeout(table.WithPatience(ctx, pollPatience), stepTimeout)
	defer cancel()
	return db.refreshSchema(ctx)
}

// writable returns why this adapter must not change the tables now, or nil.
func (db *DB) writable(ctx context.Context) error {
	if db.options.ReadOnly {
		return ErrReadOnly
	}
	if err := db.checkFormat(ctx); err != nil {
		return err
	}
	return db.clockDoubt()
}

// clockDoubt is nil where there is no other clock to compare with, or none that this adapter could stamp with.
func (db *DB) clockDoubt() error {
	if db.options.Embedded || db.options.ReadOnly {
		return nil
	}
	return db.clock.Doubt()
}

// raiseFormat moves the tables to this build's format once no older adapter is
// left. Those of format 1 have no fence, and would go on writing. An adapter
// that has just started takes a moment to show itself, so it waits for a lease.
func (db *DB) raiseFormat(ctx context.Context) error {
	older := slices.ContainsFunc(db.peers.Others(), func(p peers.Peer) bool { return p.Format < FormatVersion })
	if older || db.fence.allCurrentSince.IsZero() {
		db.fence.allCurrentSince = time.Now()
	}
	settled := db.options.Embedded || time.Since(db.fence.allCurrentSince) > db.options.Lease
	if db.schema.Load().Version == FormatVersion || !settled {
		return nil
	}
	if err := db.journal.LeaveFormat1(ctx); err != nil {
		return err
	}
	if err := db.index.LeaveFormat1(ctx); err != nil {
		return err
	}
	if err := db.exemptUntil(ctx, db.clock.Now().UnixMilli()); err != nil {
		return err
	}
	err := db.changeSchema(ctx, func(s *schema) error {
		if s.Version == FormatVersion {
			return table.ErrEnough
		}
		s.Version = FormatVersion
		return nil
	})
	if err == nil {
		db.logger.Info("The tables' format is raised, so older releases can no longer open them", "format", FormatVersion)
	}
	if errors.Is(err, table.ErrEnough) {
		return nil
	}
	return err
}
