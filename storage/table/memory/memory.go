// Package memory keeps the table contract in memory, for tests. It orders writes
// as HBase does: by timestamp, with delete markers that hide older cells until a
// major compaction.
//
// A Store is safe for concurrent use.
package memory

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/promtsd/promtsd/storage/table"
)

// Options describes a store. The zero value behaves as HBase with a right clock.
type Options struct {
	// Clock gives a timestamp to the cells that come without one.
	Clock func() time.Time
	// ArrivalOrder applies writes as they come, as the embedded store does.
	ArrivalOrder bool
	// Traits are what the store claims of itself.
	Traits table.Traits
}

// Store is a set of tables.
type Store struct {
	options Options

	mu     sync.Mutex
	tables map[string]*rows
	closed bool
}

// New returns a store with no tables.
func New(options Options) *Store {
	if options.Clock == nil {
		options.Clock = time.Now
	}
	return &Store{options: options, tables: map[string]*rows{}}
}

// Exists implements table.Store.
func (s *Store) Exists(_ context.Context, name string) (bool, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.tables[name] != nil, nil
}

// Create implements table.Store.
func (s *Store) Create(_ context.Context, spec table.Spec) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.tables[spec.Name] = cmp.Or(s.tables[spec.Name], &rows{})
	return nil
}

// Table implements table.Store.
func (s *Store) Table(name string) table.Table { return &handle{store: s, name: name} }

// Traits implements table.Store.
func (s *Store) Traits() table.Traits { return s.options.Traits }

// Close implements table.Store.
func (s *Store) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	return nil
}

// Drop removes a table.
func (s *Store) Drop(name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.tables, name)
}

// Clone copies a table under another name, as a snapshot and its clone would.
func (s *Store) Clone(name, copyName string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.tables[copyName] = s.tables[name].clone()
}

// MajorCompact drops a table's delete markers, so that they hide no later write.
func (s *Store) MajorCompact(name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.tables[name].dropMarkers()
}

// use runs work on a table, under the store's lock.
func (s *Store) use(ctx context.Context, name string, work func(*rows)) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.closed:
		return errors.New("the store is closed")
	case ctx.Err() != nil:
		return ctx.Err()
	case s.tables[name] == nil:
		return fmt.Errorf("%s: %w", name, table.ErrNoTable)
	}
	work(s.tables[name])
	return nil
}

func (s *Store) now() int64 { return s.options.Clock().UnixMilli() }
