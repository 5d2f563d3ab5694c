// Package uid keeps OpenTSDB's UID table: the numbers that stand for metric
// names, tag keys and tag values in row keys. Callers use real names, and this
// package is the one place that escapes them.
//
// A Table is safe for concurrent use, and beside stock TSDs and other adapters.
package uid

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"unicode/utf8"

	"github.com/promtsd/promtsd/internal/memlimit"
	"github.com/promtsd/promtsd/internal/sets"
	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/table"
	"github.com/promtsd/promtsd/translate"
)

// The table's families: a name's row holds its UID, and a UID's row its name.
const (
	ForwardFamily = "id"
	ReverseFamily = "name"
)

// Options describes a site's UIDs.
type Options struct {
	Layout        format.Layout
	Alphabet      translate.Alphabet
	RandomMetrics bool
	// Memory bounds the cache, by its share for names.
	Memory memlimit.Limit
}

// Table is the UID table behind a cache. Absence is never cached.
type Table struct {
	alphabet  translate.Alphabet
	spaces    [len(Kinds)]*space
	assigners [len(Kinds)]*assigner
	counters  *counters
	epoch     atomic.Uint64
}

// New returns the UID table stored in rows.
func New(rows table.Table, options Options) *Table {
	t := &Table{
		alphabet: options.Alphabet,
		counters: &counters{rows: rows, layout: options.Layout, randomMetrics: options.RandomMetrics},
	}
	for _, kind := range Kinds {
		t.spaces[kind] = newSpace(rows, kind, options)
		t.assigners[kind] = newAssigner(rows, t.spaces[kind], t.counters)
	}
	return t
}

// Width returns the size of the kind's UIDs.
func (t *Table) Width(kind Kind) int { return t.spaces[kind].width }

// DropCaches forgets every mapping, since stock's tools can rename and delete.
func (t *Table) DropCaches() {
	for i := range t.spaces {
		t.spaces[i].ids.clear()
		t.spaces[i].names.clear()
	}
	t.epoch.Add(1)
}

// Epoch changes with DropCaches, for those who cache what they built from UIDs.
func (t *Table) Epoch() uint64 { return t.epoch.Load() }

// Fits reports whether a name, once escaped, is short enough for a row key.
func (t *Table) Fits(name string) bool {
	const maxGrowth = len("_x0000_")
	return len(name) <= table.MaxKeyBytes/maxGrowth || utf8.RuneCountInString(t.alphabet.Escape(name)) <= table.MaxKeyBytes
}

// Cached returns a name's UID if it is in memory, or else 0.
func (t *Table) Cached(kind Kind, name string) uint64 { return t.spaces[kind].ids.get(name) }

// Lookup returns each name's UID, or 0 if it has none.
func (t *Table) Lookup(ctx context.Context, kind Kind, names []string) ([]uint64, error) {
	return t.spaces[kind].lookupIDs(ctx, names)
}

// Names returns each UID's name, or "" if it has none.
func (t *Table) Names(ctx context.Context, kind Kind, ids []uint64) ([]string, error) {
	return t.spaces[kind].lookupNames(ctx, ids)
}

// Search visits the names that begin with prefix, in the byte order of their
// stored forms, until visit returns false.
func (t *Table) Search(ctx context.Context, kind Kind, prefix string, visit func(name string, id uint64) bool) error {
	return t.spaces[kind].search(ctx, prefix, visit)
}

// Assign gives a UID to each of the distinct names, for which Lookup has just
// found none. A name gets 0 if the space is full.
func (t *Table) Assign(ctx context.Context, kind Kind, names []string) ([]uint64, error) {
	return t.assigners[kind].assign(ctx, names)
}

// Usage reads the counters. One that has gone down stops Assign for good.
func (t *Table) Usage(ctx context.Context) ([]Usage, error) {
	if err := t.counters.refresh(ctx); err != nil {
		return nil, err
	}
	usage := make([]Usage, len(Kinds))
	for _, kind := range Kinds {
		usage[kind] = t.counters.usage(kind)
	}
	return usage, nil
}

// LastUsage is Usage as last seen, without a read.
func (t *Table) LastUsage(kind Kind) Usage { return t.counters.usage(kind) }

// Mismatch returns why the table assigns no more, or nil.
func (t *Table) Mismatch() error { return t.counters.mismatch() }

// Matching returns the sorted UIDs of all names that accepts. It reads every name.
func (t *Table) Matching(ctx context.Context, kind Kind, accepts func(name string) bool) ([]uint64, error) {
	var ids []uint64
	err := t.Search(ctx, kind, "", func(name string, id uint64) bool {
		if accepts(name) {
			ids = append(ids, id)
		}
		return true
	})
	return sets.Sorted(ids), err
}

// StoredWidths returns the width of the first UID of each kind among the
// table's first rows, or 0 where it finds none.
func StoredWidths(ctx context.Context, rows table.Table) (widths [len(Kinds)]int, err error) {
	const maxRows = 20_000
	seen := 0
	err = rows.Scan(ctx, []table.Range{{}}, table.Filter{Family: ReverseFamily, KeysOnly: true}, func(row table.Row) error {
		for _, cell := range row.Cells {
			if kind, ok := ParseKind(string(cell.Qualifier)); ok && widths[kind] == 0 {
				widths[kind] = len(row.Key)
			}
		}
		seen++
		if seen == maxRows || !slices.Contains(widths[:], 0) {
			return table.ErrEnough
		}
		return nil
	})
	if errors.Is(err, table.ErrEnough) {
		err = nil
	}
	return widths, err
}
