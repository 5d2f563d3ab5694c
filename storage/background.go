package storage

import (
	"context"
	"errors"
	"time"

	"github.com/promtsd/promtsd/storage/journal"
)

const (
	flushPoll    = 50 * time.Millisecond
	flushBackOff = time.Second
	pollTimeout  = 5 * time.Second
)

func (db *DB) startBackground(ctx context.Context) {
	ctx, db.stop = context.WithCancel(ctx)
	db.every(ctx, db.pollInterval(), func() {
		if err := db.poll(ctx); ctx.Err() == nil {
			db.report(err)
		}
	})
	if db.options.ReadOnly {
		return
	}
	db.peers.join(db.id)
	for range flushWorkers() {
		db.every(ctx, flushPoll, func() {
			for ctx.Err() == nil && db.flushOneDue(ctx) {
				continue
			}
		})
	}
	db.chore(ctx, "Watching for stock TSDs", db.watchInterval(), db.watch)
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
		if db.shared() || !db.peers.holds(0) || db.trouble.Load() != nil {
			return
		}
		if err := work(ctx); err != nil && ctx.Err() == nil {
			db.logger.Warn(name+" failed, and will be tried again", "err", err)
		}
	})
}

// poll keeps up with the other adapters, and finds out whether the store works.
func (db *DB) poll(ctx context.Context) error {
	quick, cancel := context.WithTimeout(ctx, pollTimeout)
	defer cancel()
	if _, err := db.uids.Usage(quick); err != nil {
		return err
	}
	if db.options.Embedded && db.trouble.Load() == nil {
		return nil
	}
	if err := db.refreshSchema(quick); err != nil {
		return err
	}
	if err := db.meetPeers(quick); err != nil {
		return err
	}
	// An adapter that was cut off may have much of the journal to read.
	return inStep(ctx, func(ctx context.Context) error { return db.journal.Follow(ctx) })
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
	pressed := db.journal.Bytes() > db.options.MaxViewBytes/2
	chosen, size := -1, int64(0)
	for i, p := range db.journal.Partitions() {
		backlog := p.Backlog(db.flushInterval())
		// A sliver of the view is not worth a flush, however short memory is.
		due := backlog.Due || pressed && backlog.Bytes > db.journal.Bytes()/int64(4*len(db.flushers))
		if !due || backlog.Bytes <= size || !db.peers.holds(i) || !db.flushers[i].turn.TryAcquire(1) {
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
	_, err := db.flushPartition(ctx, db.journal.Partitions()[chosen])
	if err != nil && !errors.Is(err, journal.ErrSuperseded) && ctx.Err() == nil {
		db.flushers[chosen].failedAt = time.Now()
		if db.trouble.Load() == nil {
			db.logger.Warn("A flush failed, and will be tried again", "partition", chosen, "err", err)
		}
	}
	return true
}
