package storage

import (
	"context"
	"errors"
	"time"

	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/journal"
	"github.com/promtsd/promtsd/storage/peers"
	"github.com/promtsd/promtsd/storage/retention"
	"github.com/promtsd/promtsd/storage/table"
)

const (
	flushPoll    = 50 * time.Millisecond
	flushBackOff = time.Second
	// pollPatience is how long the store may fail before it is reported. A slow one has stepTimeout.
	pollPatience = 4 * time.Second
)

// join puts this adapter on the roster, and has it learn the tables' retention.
func (db *DB) join(ctx context.Context) error {
	o := db.options
	db.peers = peers.New(db.control, peers.Options{
		Claim: peers.Claim{Format: FormatVersion, Retention: o.Retention},
		Lease: o.Lease, Clock: db.clock, ReadOnly: o.ReadOnly, Alone: o.Embedded,
	})
	db.retention = retention.New(db.control, retention.Options{Keep: o.Retention, Clock: db.clock, NotBefore: o.NotBefore, Logger: db.logger})
	if !o.Embedded {
		if err := db.peers.Meet(ctx); err != nil {
			return err
		}
	}
	// A store that takes no writes, as on a full disk, can still be read. The polls go on trying.
	db.report(db.agree(ctx))
	return nil
}

// leave hands this adapter's work on at once.
func (db *DB) leave(ctx context.Context) error {
	if db.peers.Holds(0) {
		if err := db.retention.Save(ctx); err != nil {
			return err
		}
	}
	return db.peers.Leave(ctx)
}

func (db *DB) startBackground(ctx context.Context) {
	ctx, db.stop = context.WithCancel(ctx)
	status := db.Status()
	db.logChanges(Status{}, status)
	db.every(ctx, db.pollInterval(), func() {
		if err := db.poll(ctx); ctx.Err() == nil {
			db.report(err)
		}
		before := status
		status = db.Status()
		db.logChanges(before, status)
	})
	if db.options.ReadOnly {
		return
	}
	for range flushWorkers() {
		db.every(ctx, flushPoll, func() {
			for ctx.Err() == nil && db.flushOneDue(ctx) {
				continue
			}
		})
	}
	db.chore(ctx, "Watching for stock TSDs", db.watchInterval(), db.watcher())
	db.chore(ctx, "Deleting old samples", db.options.Lease, db.expirer())
}

// pollInterval is how soon an adapter learns what others did, if no query asks first.
func (db *DB) pollInterval() time.Duration { return db.options.Lease / 10 }

func (db *DB) every(ctx context.Context, interval time.Duration, work func()) {
	db.background.Go(func() {
		ticker := time.NewTicker(interval)
		defer ticker.Stop()
		for {
			select {
			case <-ticker.C:
				work()
			case <-ctx.Done():
				return
			}
		}
	})
}

// chore repeats work that one adapter does for all, on our own tables.
func (db *DB) chore(ctx context.Context, name string, interval time.Duration, work func(context.Context) error) {
	db.every(ctx, interval, func() {
		if db.shared() || !db.peers.Holds(0) || db.trouble.Load() != nil || db.writable(ctx) != nil {
			return
		}
		if err := work(ctx); err != nil && ctx.Err() == nil {
			db.logger.Warn(name+" failed, and will be tried again", "err", err)
		}
	})
}

// poll keeps up with the other adapters, and finds out whether the store works.
func (db *DB) poll(ctx context.Context) error {
	ctx = table.WithPatience(ctx, pollPatience)
	if err := db.fence.err(); err != nil {
		return err
	}
	quick, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	if _, err := db.uids.Usage(quick); err != nil {
		return err
	}
	// A beat is also the write that shows a failing embedded store to work again.
	if !db.options.Embedded || db.trouble.Load() != nil {
		if err := db.refreshSchema(quick); err != nil {
			return err
		}
		if err := db.peers.Meet(quick); err != nil {
			return err
		}
	}
	if err := db.agree(quick); err != nil {
		return err
	}
	// An adapter that was cut off may have much of the journal to read.
	return inStep(ctx, func(ctx context.Context) error { return db.fence.note(db.journal.Follow(ctx)) })
}

// agree settles the tables' format and retention with the other adapters.
func (db *DB) agree(ctx context.Context) error {
	if db.options.ReadOnly || db.clockDoubt() != nil {
		return nil
	}
	facts := retention.Facts{Others: db.peers.Others(), Leads: db.peers.Holds(0)}
	// A sample dated beyond tomorrow is a forecast, or a sender's mistake.
	facts.Newest, facts.LastFlush = db.journal.Progress(db.clock.Now().UnixMilli() + format.Day)
	if err := db.retention.Tick(ctx, facts); err != nil {
		return err
	}
	return db.raiseFormat(ctx)
}

func (db *DB) flushInterval() time.Duration {
	switch {
	case db.options.FlushInterval > 0:
		return db.options.FlushInterval
	case db.shared():
		return sharedFlushInterval
	}
	return ownFlushInterval
}

// flushOneDue flushes the largest of this adapter's partitions that is due, and
// reports whether there was one.
func (db *DB) flushOneDue(ctx context.Context) bool {
	if db.fence.err() != nil || db.clockDoubt() != nil {
		return false
	}
	pressed := db.journal.Pressed()
	chosen, size := -1, int64(0)
	for i, p := range db.journal.Partitions() {
		backlog := p.Backlog(db.flushInterval())
		// A sliver of the view is not worth a flush, however short memory is.
		due := backlog.Due || pressed && backlog.Bytes > db.journal.Bytes()/int64(4*len(db.flushers))
		if !due || backlog.Bytes <= size || !db.peers.Holds(i) || !db.flushers[i].turn.TryAcquire(1) {
			continue
		}
		if time.Since(db.flushers[i].failedAt) < flushBackOff {
			db.flushers[i].turn.Release(1)
			continue
		}
		if chosen >= 0 {
			db.flushers[chosen].turn.Release(1)
		}
		chosen, size = i, backlog.Bytes
	}
	if chosen < 0 {
		return false
	}
	defer db.flushers[chosen].turn.Release(1)
	p := db.journal.Partitions()[chosen]
	_, err := db.flushPartition(ctx, p, nil)
	if len(p.SetAside().Refused) > 0 {
		db.flushers[chosen].failedAt = time.Now()
	}
	if err != nil && !errors.Is(err, journal.ErrSuperseded) && ctx.Err() == nil {
		db.flushers[chosen].failedAt = time.Now()
		if db.trouble.Load() == nil {
			db.logger.Warn("A flush failed, and will be tried again", "partition", chosen, "err", err)
		}
	}
	return true
}
