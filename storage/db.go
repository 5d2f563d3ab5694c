// Package storage is the database: series in OpenTSDB's tables, behind a
// journal and an index, on any table.Store.
//
// A write is Resolve, for series not seen before, and Append, which returns once
// the points are in the journal. Flushes later move them to rows. A read is
// Select, which unites rows and journal, and then Load or Each.
//
// A DB is safe for concurrent use, and any number of them may share one HBase.
// A Selection belongs to one goroutine until it is loaded.
package storage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/semaphore"

	"github.com/promtsd/promtsd/internal/memlimit"
	"github.com/promtsd/promtsd/storage/clock"
	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/index"
	"github.com/promtsd/promtsd/storage/journal"
	"github.com/promtsd/promtsd/storage/peers"
	"github.com/promtsd/promtsd/storage/retention"
	"github.com/promtsd/promtsd/storage/table"
	"github.com/promtsd/promtsd/storage/uid"
	"github.com/promtsd/promtsd/translate"
)

var (
	// ErrReadOnly refuses a write to a database opened read-only.
	ErrReadOnly = errors.New("this server is read-only (--read-only, or tsd.mode in opentsdb.conf)")
	// ErrOverloaded refuses a write while too much waits to be flushed.
	ErrOverloaded = journal.ErrOverloaded
)

// Options configures a database. The zero value is the defaults.
type Options struct {
	// DataTable defaults to tsdb, and UIDTable to that name plus -uid.
	DataTable, UIDTable string
	Format              Format
	// Embedded says that the store is this process's alone and that no stock TSD
	// reads it, so new tables get packed cells and wide UIDs.
	Embedded bool
	ReadOnly bool
	// Retention, if set, is how long this adapter asks to keep samples on our own tables.
	Retention time.Duration
	// NotBefore is a time that is known to have come, such as when the program was installed.
	NotBefore time.Time
	// FlushInterval defaults to 10 minutes, and on shared tables to 1.
	FlushInterval time.Duration
	// Lease is how long an adapter may be silent before others flush its partitions.
	Lease time.Duration
	// Memory is the whole process's. Unflushed samples and the caches have shares of it.
	Memory memlimit.Limit
	// Clock replaces the wall clock, for tests.
	Clock      func() time.Time
	Logger     *slog.Logger
	Registerer prometheus.Registerer
}

const (
	ownFlushInterval    = 10 * time.Minute
	sharedFlushInterval = time.Minute
	defaultLease        = 10 * time.Second
)

// DB is an open database.
type DB struct {
	options Options
	logger  *slog.Logger
	metrics *metrics
	store   table.Store
	clock   *clock.Clock
	fence   versionFence

	schema   atomic.Pointer[schema]
	layout   format.Layout
	alphabet translate.Alphabet
	// attached is false while a read-only database finds only stock's tables.
	attached atomic.Bool

	data table.Table
	// packed holds the packed cells: the extra table, or data if it has no stock ones.
	packed table.Table
	// control is the journal table, for its rows that are not records.
	control table.Table
	uids    *uid.Table
	witness uidWitness
	index   *index.Index
	journal *journal.Journal

	seriesMemo memo[listing]
	namesMemo  memo[string]

	flushers  []flusher // by partition
	peers     *peers.Roster
	retention *retention.Policy
	trouble   atomic.Pointer[error]

	resolving  *semaphore.Weighted
	takingOver sync.Mutex
	stop       context.CancelFunc
	background sync.WaitGroup
	closing    sync.Once
}

// Open attaches to the store's tables, and creates those that are missing.
func Open(ctx context.Context, store table.Store, options Options) (*DB, error) {
	options.DataTable = cmp.Or(options.DataTable, "tsdb")
	options.Lease = cmp.Or(options.Lease, defaultLease)
	if options.Clock == nil {
		options.Clock = time.Now
	}
	db := &DB{options: options, logger: cmp.Or(options.Logger, slog.New(slog.DiscardHandler)), store: store}
	db.limitMemos(int(options.Memory.Listings()))
	db.clock = clock.New(options.Clock)
	db.fence.checked.Store(new(time.Now()))
	db.resolving = semaphore.NewWeighted(1)
	db.data, db.control = store.Table(options.DataTable), db.ownTable(journalSuffix)
	s, err := db.attach(ctx)
	if err != nil {
		return nil, err
	}
	db.schema.Store(s)
	db.layout, db.alphabet = s.Layout, translate.NewAlphabet(s.SpecialChars)
	if db.packed = db.ownTable(extraSuffix); s.Packed {
		db.packed = db.data
	}
	db.uids = uid.New(store.Table(s.UIDTable), uid.Options{
		Layout: s.Layout, Alphabet: db.alphabet, RandomMetrics: orElse(options.Format.RandomMetrics, s.RandomMetrics),
		Memory: options.Memory,
	})
	db.index = index.New(db.ownTable(indexSuffix), s.Layout, db.clock.Now)
	if _, err := db.uids.Usage(ctx); err != nil {
		return nil, err
	}
	if err := db.checkPointStamps(ctx); err != nil {
		return nil, err
	}
	db.journal, err = journal.Open(ctx, db.control, journal.Options{
		Layout: s.Layout, Partitions: s.Partitions, Exclusive: options.Embedded, MaxBytes: options.Memory.Head(),
		Clock: db.clock.Now, Format1: func() bool { return db.schema.Load().Version == 1 }, Days: db.index.Days,
	})
	if err != nil {
		return nil, err
	}
	if err := db.adoptUIDTable(ctx); err != nil {
		db.journal.Close()
		return nil, err
	}
	db.flushers = make([]flusher, s.Partitions)
	for i := range db.flushers {
		db.flushers[i].turn = semaphore.NewWeighted(1)
	}
	if err := db.join(ctx); err != nil {
		db.journal.Close()
		return nil, err
	}
	db.metrics = newMetrics(db, options.Registerer)
	if s.Shared && options.Retention > 0 {
		db.logger.Warn("--retention does nothing on tables shared with stock TSDs; see promtsd take-over")
	}
	db.startBackground(context.WithoutCancel(ctx))
	return db, nil
}

// Close refuses further writes and flushes. If the flush fails nothing is lost:
// the journal holds it for the next adapter. The store is left open.
func (db *DB) Close(ctx context.Context) (err error) {
	db.closing.Do(func() {
		db.journal.Close()
		if !db.options.ReadOnly {
			err = db.Flush(ctx)
		}
		db.stop()
		db.background.Wait()
		if err == nil {
			err = db.leave(ctx)
		}
	})
	return err
}

// UIDs returns the UID table. Writers assign through Resolve or Assign.
func (db *DB) UIDs() *uid.Table { return db.uids }

// Layout returns the shape of the row keys.
func (db *DB) Layout() format.Layout { return db.layout }

// Alphabet returns the characters that are stored unescaped.
func (db *DB) Alphabet() translate.Alphabet { return db.alphabet }

func (db *DB) shared() bool { return db.schema.Load().Shared }

// Series is a series that points can be appended to.
type Series = journal.Series

// Batch is points to append together.
type Batch = journal.Batch

// Append returns nil once the points are durable, and visible to every adapter.
// Their times must lie from 0 to format.MaxTime.
func (db *DB) Append(b *Batch) error {
	if err := db.writable(context.Background()); err != nil {
		return err
	}
	err := db.journal.Append(b)
	if err != nil && !errors.Is(err, ErrOverloaded) {
		db.report(err)
	}
	return err
}

// Metadata describes a metric family.
type Metadata = index.Metadata

// PutMetadata replaces what is known of each family, which it must name only once.
func (db *DB) PutMetadata(ctx context.Context, all []Metadata) error {
	if err := db.writable(ctx); err != nil {
		return err
	}
	return db.index.PutMetadata(ctx, all)
}

// Metadata returns one family's metadata, or all if family is "", in order of
// family. A limit above 0 bounds their number.
func (db *DB) Metadata(ctx context.Context, family string, limit int) ([]Metadata, error) {
	return db.index.Metadata(ctx, family, limit)
}

// Spend is one adapter's total of new UIDs for a day, a metric and a tag.
type Spend = index.Spend

// PutSpending stores this adapter's totals.
func (db *DB) PutSpending(ctx context.Context, totals []Spend) error {
	if err := db.writable(ctx); err != nil {
		return err
	}
	return db.index.PutSpending(ctx, totals)
}

// Spending returns every adapter's totals for the days, which ascend.
func (db *DB) Spending(ctx context.Context, days []int64) ([]Spend, error) {
	return db.index.Spending(ctx, days)
}

// ownTable returns one of the tables that promtsd adds to stock's.
func (db *DB) ownTable(suffix string) table.Table {
	rows := db.store.Table(db.options.DataTable + suffix)
	if db.options.ReadOnly {
		return optionalTable{rows, &db.attached}
	}
	return rows
}

// optionalTable reads as empty until it is known to exist.
type optionalTable struct {
	table.Table
	exists *atomic.Bool
}

func (t optionalTable) Get(ctx context.Context, keys [][]byte, filter table.Filter, visit func(int, table.Row) error) error {
	if !t.exists.Load() {
		return nil
	}
	return t.Table.Get(ctx, keys, filter, visit)
}

func (t optionalTable) Scan(ctx context.Context, ranges []table.Range, filter table.Filter, visit func(table.Row) error) error {
	if !t.exists.Load() {
		return nil
	}
	return t.Table.Scan(ctx, ranges, filter, visit)
}

func wrap(doing string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", doing, err)
}
