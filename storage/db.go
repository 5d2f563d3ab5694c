// Package storage is the database: series in OpenTSDB's tables, behind a
// journal and an index, on any table.Store.
//
// This package only opens the parts, wires them together and closes them. Each
// lives in a package below, and docs/architecture.md says how they work together.
//
// A write is Resolver().Resolve, for series not seen before, and Append, which returns
// once the points are in the journal. Flushes later move them to rows. A read is
// Select, which unites the head and the rows, and then Load or Each.
//
// A DB is safe for concurrent use, and any number of them may share one HBase.
package storage

import (
	"context"
	"sync"
	"time"

	"github.com/promtsd/promtsd/internal/memlimit"
	"github.com/promtsd/promtsd/storage/activity"
	"github.com/promtsd/promtsd/storage/annotation"
	"github.com/promtsd/promtsd/storage/election"
	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/journal"
	"github.com/promtsd/promtsd/storage/metadata"
	"github.com/promtsd/promtsd/storage/naming"
	"github.com/promtsd/promtsd/storage/read"
	"github.com/promtsd/promtsd/storage/repair"
	"github.com/promtsd/promtsd/storage/spending"
	"github.com/promtsd/promtsd/storage/stock"
	"github.com/promtsd/promtsd/storage/table"
	"github.com/promtsd/promtsd/storage/uid"
	"github.com/promtsd/promtsd/storage/upkeep"
	"github.com/promtsd/promtsd/storage/write"
	"github.com/promtsd/promtsd/translate"
)

// DB is an open database.
type DB struct {
	parts   *parts
	loops   *upkeep.Loops
	closing sync.Once
}

// Open attaches to the store's tables, and creates those that are missing.
func Open(ctx context.Context, store table.Store, options Options) (*DB, error) {
	p, err := openParts(ctx, store, options.withDefaults())
	if err != nil {
		return nil, err
	}
	return &DB{parts: p, loops: p.startUpkeep(context.WithoutCancel(ctx))}, nil
}

// Close refuses further writes and flushes. If the flush fails nothing is lost:
// the journal holds it for the next adapter. The store is left open.
func (db *DB) Close(ctx context.Context) (err error) {
	db.closing.Do(func() {
		db.parts.journal.Close()
		if !db.parts.catalog.ReadOnly() {
			err = db.Flush(ctx)
		}
		db.loops.Stop()
		if err == nil {
			err = db.parts.poller.Leave(ctx)
		}
	})
	return err
}

// Append returns nil once the points are durable, and visible to every adapter.
func (db *DB) Append(batch *journal.Batch) error { return db.parts.writer.Append(batch) }

// Delete removes the selected samples and exemplars.
func (db *DB) Delete(ctx context.Context, selector read.Selector, dryRun bool) (write.Deleted, error) {
	return db.parts.writer.Delete(ctx, selector, dryRun)
}

// Flush moves every point acknowledged so far, by any adapter, to its row.
func (db *DB) Flush(ctx context.Context) error { return db.parts.flusher.All(ctx) }

// Oldest returns the time before which retention may delete a sample.
func (db *DB) Oldest() int64 { return db.parts.expirer.Oldest() }

// FutureLimit returns the time that is lead ahead of the clock and, if t is beyond it, any doubt about the clock.
func (db *DB) FutureLimit(lead time.Duration, t int64) (limit int64, doubt error) {
	return db.parts.writer.FutureLimit(lead, t)
}

// Select finds series. It sees every write acknowledged before it began.
func (db *DB) Select(ctx context.Context, selector read.Selector) (*read.Selection, error) {
	return db.parts.reader.Select(ctx, selector)
}

// LabelNames returns the sorted label names of the series that Select would find.
func (db *DB) LabelNames(ctx context.Context, selector read.Selector) ([]string, error) {
	return db.parts.reader.LabelNames(ctx, selector)
}

// LabelValues returns the sorted values of one label among the series that Select would find.
func (db *DB) LabelValues(ctx context.Context, name string, selector read.Selector) ([]string, error) {
	return db.parts.reader.LabelValues(ctx, name, selector)
}

// SkipEmptyTime returns an instant before which the selector finds no point.
func (db *DB) SkipEmptyTime(ctx context.Context, selector read.Selector) (int64, error) {
	return db.parts.reader.SkipEmptyTime(ctx, selector)
}

// Status answers from memory.
func (db *DB) Status() Status { return statusOf(db.parts) }

// Layout returns the shape of the row keys.
func (db *DB) Layout() format.Layout { return db.parts.catalog.Schema().Layout }

// Alphabet returns the characters that are stored unescaped.
func (db *DB) Alphabet() translate.Alphabet { return db.parts.alphabet }

// Memory returns the limit that the database shares with those who write to it.
func (db *DB) Memory() memlimit.Limit { return db.parts.options.Memory }

// UIDs returns the UID table. Writers assign through the Resolver.
func (db *DB) UIDs() *uid.Table { return db.parts.uids }

// Resolver turns labels into series that can be appended to.
func (db *DB) Resolver() *naming.Resolver { return db.parts.resolver }

// Activity tells which series are written in which hours.
func (db *DB) Activity() *activity.Feed { return db.parts.activity }

// Spending is the new UIDs of each day.
func (db *DB) Spending() *spending.Store { return db.parts.spending }

// Metadata describes the metric families.
func (db *DB) Metadata() *metadata.Store { return db.parts.metadata }

// Elections says which replica of each HA cluster leads.
func (db *DB) Elections() *election.Store { return db.parts.elections }

// Annotations is OpenTSDB's notes.
func (db *DB) Annotations() *annotation.Store { return db.parts.annotations }

// Repairer deals with what flushes have set aside.
func (db *DB) Repairer() *repair.Repairer { return db.parts.repairer }

// Ownership takes stock's tables over, and gives them back.
func (db *DB) Ownership() *stock.Ownership { return db.parts.ownership }
