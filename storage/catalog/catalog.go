// Package catalog finds or creates the tables, and keeps their schema record: the
// one row on which every adapter must agree.
//
// A Catalog is safe for concurrent use.
package catalog

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/promtsd/promtsd/storage/journal"
	"github.com/promtsd/promtsd/storage/table"
)

// ErrNewerFormat refuses everything once a later release has raised the tables' format.
var ErrNewerFormat = journal.ErrNewerFormat

// ErrUnchanged is for a change of the schema to return when it has nothing to do.
var ErrUnchanged = errors.New("the schema needs no change")

// Options says which tables to open, and how.
type Options struct {
	// DataTable names the tables. UIDTable is empty unless the operator names that too.
	DataTable, UIDTable string
	Settings            Settings
	ReadOnly            bool
	// Lease is how long an adapter may be silent before the others take it for dead.
	Lease  time.Duration
	Logger *slog.Logger
}

// Catalog is a set of tables, and their schema as this adapter last read it.
type Catalog struct {
	tables tableSet
	schema atomic.Pointer[Schema]
	// complete is false while a read-only adapter finds only stock's tables.
	complete atomic.Bool
	// readAt is when the schema was last read.
	readAt atomic.Pointer[time.Time]
	// newerFormat is set for good once the format has passed this build's.
	newerFormat atomic.Pointer[error]
	// afterForeignWrites is set before any other goroutine uses the catalog.
	afterForeignWrites func()
}

// Open attaches to the store's tables, and creates those that are missing.
func Open(ctx context.Context, store table.Store, options Options) (*Catalog, error) {
	c := &Catalog{tables: tableSet{store: store, options: options}, afterForeignWrites: func() {}}
	c.readAt.Store(new(time.Now()))
	schema, complete, err := c.tables.open(ctx)
	if err != nil {
		return nil, err
	}
	c.schema.Store(schema)
	c.complete.Store(complete)
	return c, nil
}

// AfterForeignWrites sets what to call when TSDs may have written, or may write from now on.
func (c *Catalog) AfterForeignWrites(forget func()) { c.afterForeignWrites = forget }

// Schema returns the newest schema that this adapter knows. Callers must not change it.
func (c *Catalog) Schema() *Schema { return c.schema.Load() }

// Shared reports that stock TSDs may write to the tables.
func (c *Catalog) Shared() bool { return c.Schema().Shared }

// ReadOnly reports that this adapter changes nothing.
func (c *Catalog) ReadOnly() bool { return c.tables.options.ReadOnly }

// Traits returns the store's.
func (c *Catalog) Traits() table.Traits { return c.tables.store.Traits() }

// Names returns the names of the tables.
func (c *Catalog) Names() Names { return c.tables.names(c.Schema()) }

// Table returns a table. For a read-only adapter, one that promtsd adds to
// stock's reads as empty until a writer has made them all.
func (c *Catalog) Table(name string) table.Table {
	names := c.Names()
	isStocks := name == names.Data || name == names.UID
	if isStocks || !c.ReadOnly() {
		return c.tables.store.Table(name)
	}
	return optionalTable{Table: c.tables.store.Table(name), exists: &c.complete}
}

// Change applies change to the newest schema, unless change fails. change runs
// again if another adapter gets in between.
func (c *Catalog) Change(ctx context.Context, change func(*Schema) error) error {
	for {
		if err := c.Refresh(ctx); err != nil {
			return err
		}
		next := *c.Schema()
		if err := change(&next); err != nil {
			return err
		}
		next.Revision++
		written, err := next.write(ctx, c.tables.journal())
		if err != nil {
			return err
		}
		if written {
			c.adopt(&next)
			return nil
		}
	}
}

// AnnounceIndexChange has other adapters forget what they read of the index,
// after a change that no flush made.
func (c *Catalog) AnnounceIndexChange(ctx context.Context) error {
	return c.Change(ctx, func(*Schema) error { return nil })
}

// Share marks the tables as open to stock TSDs, and ends a take-over that is under way.
func (c *Catalog) Share(ctx context.Context) error {
	return c.Change(ctx, func(s *Schema) error {
		s.Shared = true
		s.Foreign = true
		s.Indexing = nil
		return nil
	})
}

// RecordTableNames binds the tables to the chosen UID table, and lets their clones know themselves.
func (c *Catalog) RecordTableNames(ctx context.Context) error {
	name := c.tables.options.DataTable
	chosen := c.Schema()
	if sameTable(chosen.DataTable, name) {
		return nil
	}
	return c.Change(ctx, func(s *Schema) error {
		// Another adapter may have chosen first.
		if sameTable(s.DataTable, name) {
			return s.contradicts(*chosen)
		}
		s.DataTable = plainName(name)
		s.UIDTable = chosen.UIDTable
		return nil
	})
}

// Refresh picks up what other adapters have changed.
func (c *Catalog) Refresh(ctx context.Context) error {
	began := time.Now()
	read := c.reread
	if !c.complete.Load() {
		read = c.lookForWriter
	}
	if err := read(ctx); err != nil {
		return c.NoteNewerFormat(err)
	}
	c.readAt.Store(&began)
	return nil
}

func (c *Catalog) reread(ctx context.Context) error {
	schema, err := readSchema(ctx, c.tables.journal())
	if err != nil {
		return err
	}
	if schema == nil {
		return errors.New("the schema record has gone from the journal table")
	}
	c.adopt(schema)
	return nil
}

// lookForWriter lets a read-only adapter see the journal once a writer has made one.
func (c *Catalog) lookForWriter(ctx context.Context) error {
	schema, err := c.tables.storedSchema(ctx)
	if err != nil || schema == nil {
		return err
	}
	if err := schema.contradicts(*c.Schema()); err != nil {
		return err
	}
	missing, err := c.tables.firstMissing(ctx, schema)
	if err != nil || missing != "" {
		return err
	}
	c.complete.Store(true)
	c.adopt(schema)
	return nil
}

// adopt moves to a schema, if it is a later one.
func (c *Catalog) adopt(next *Schema) {
	var old *Schema
	for swapped := false; !swapped; {
		old = c.Schema()
		if next.Revision <= old.Revision {
			return
		}
		swapped = c.schema.CompareAndSwap(old, next)
	}
	ownerChanged := old.Shared != next.Shared
	// A revision that we missed may have shared the tables for a while.
	mayHaveBeenShared := next.Foreign && next.Revision > old.Revision+1
	if ownerChanged || mayHaveBeenShared {
		c.afterForeignWrites()
	}
	if ownerChanged {
		c.tables.options.Logger.Info("The tables' ownership has changed", "shared", next.Shared)
	}
}

// NoteNewerFormat remembers err if it is ErrNewerFormat, and returns it.
func (c *Catalog) NoteNewerFormat(err error) error {
	if errors.Is(err, ErrNewerFormat) {
		c.newerFormat.Store(&err)
	}
	return err
}

// NewerFormat returns ErrNewerFormat if this adapter has met one. It answers from memory.
func (c *Catalog) NewerFormat() error {
	if err := c.newerFormat.Load(); err != nil {
		return *err
	}
	return nil
}

// CheckFormat is NewerFormat for an adapter that is about to read or write.
//
// The others take an adapter that is silent for a lease for dead, and may then
// raise the format. If it woke and went on, it would misread or damage the tables.
// So an adapter that has not read the schema for a lease reads it first.
func (c *Catalog) CheckFormat(ctx context.Context) error {
	if err := c.NewerFormat(); err != nil {
		return err
	}
	if c.Traits().SingleProcess || time.Since(*c.readAt.Load()) < c.tables.options.Lease {
		return nil
	}
	return table.InStep(table.WithPatience(ctx, table.ShortPatience), c.Refresh)
}
