// Package tabletest is the acceptance suite of the table contract, which every
// back end passes.
package tabletest

import (
	"bytes"
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/storage/table"
)

// Run tests a store, in new tables whose names begin with name, and closes it.
func Run(t *testing.T, store table.Store, name string) {
	// Each test keeps to the keys that begin with a byte of its own, and has a
	// region boundary in the middle of them.
	tests := []struct {
		name string
		run  func(*testing.T, space)
	}{
		{"cells come back as written", cellsComeBack},
		{"later timestamps win", laterTimestampsWin},
		{"empty mutations change nothing", emptyMutations},
		{"rows change atomically", rowsChangeAtomically},
		{"arguments are not kept", argumentsAreNotKept},
		{"filters", filters},
		{"range bounds", rangeBounds},
		{"many rows", manyRows},
		{"wide rows and large cells", wideRows},
		{"a visit's error ends the call", visitErrors},
		{"deleted ranges", deletedRanges},
		{"increments", increments},
		{"swaps", swaps},
		{"racing swaps", racingSwaps},
		{"random operations", randomOperations},
	}
	spec := table.Spec{Name: name, Families: []string{"a", "bb"}}
	for i := range tests {
		spec.Splits = append(spec.Splits, []byte{byte(i + 1), 'm'})
	}
	t.Run("tables", func(t *testing.T) { tables(t, store, spec) })
	for i, test := range tests {
		t.Run(test.name, func(t *testing.T) { test.run(t, space{store.Table(name), byte(i + 1)}) })
	}
	t.Run("calls fail after Close", func(t *testing.T) {
		s := space{store.Table(name), 0xf0}
		require.NoError(t, store.Close())
		require.Error(t, s.Mutate(t.Context(), []table.Mutation{s.put("k", cell("a", "q", "v", 1))}))
		require.Error(t, s.Scan(t.Context(), s.all(), table.Filter{}, func(table.Row) error { return nil }))
	})
}

func tables(t *testing.T, store table.Store, spec table.Spec) {
	ctx, s := t.Context(), space{store.Table(spec.Name), 0xff}
	exists := func(name string) bool {
		found, err := store.Exists(ctx, name)
		require.NoError(t, err)
		return found
	}
	row := s.put("\xff\xff", cell("a", "q", "v", 1))
	require.False(t, exists(spec.Name))
	require.ErrorIs(t, s.Mutate(ctx, []table.Mutation{row}), table.ErrNoTable)
	require.ErrorIs(t, s.Scan(ctx, s.all(), table.Filter{}, nil), table.ErrNoTable)
	require.ErrorIs(t, s.Get(ctx, [][]byte{row.Key}, table.Filter{}, nil), table.ErrNoTable)

	// A table whose name merely begins alike is another table.
	other := table.Spec{Name: spec.Name + "-other", Families: []string{"a"}, Transient: true}
	require.NoError(t, store.Create(ctx, other))
	require.False(t, exists(spec.Name))
	created := make(chan error)
	go func() { created <- store.Create(ctx, spec) }()
	require.NoError(t, store.Create(ctx, spec))
	require.NoError(t, <-created)
	require.True(t, exists(spec.Name))

	first := table.Mutation{Key: []byte{0}, Put: row.Put}
	s.mutate(t, row, first)
	require.NoError(t, store.Create(ctx, spec))
	everything := []table.Range{{}}
	require.Equal(t, rowsOf(first, row), s.scan(t, everything, table.Filter{}))
	require.Empty(t, space{Table: store.Table(other.Name)}.scan(t, everything, table.Filter{}))
}

// space is the part of a table whose keys begin with one byte.
type space struct {
	table.Table
	prefix byte
}

func (s space) key(suffix string) []byte { return append([]byte{s.prefix}, suffix...) }

// nth returns the nth of total ascending keys, which lie in two regions.
func (s space) nth(n, total int) []byte {
	return s.key(fmt.Sprintf("%c%07d", 'a'+n*26/total, n))
}

func (s space) all() []table.Range { return []table.Range{table.Prefix(s.key(""))} }

func (s space) between(start, stop string) table.Range {
	return table.Range{Start: s.key(start), Stop: s.key(stop)}
}

func (s space) put(suffix string, cells ...table.Cell) table.Mutation {
	return table.Mutation{Key: s.key(suffix), Put: cells}
}

func cell(family, qualifier, value string, timestamp int64) table.Cell {
	return table.Cell{Family: family, Qualifier: []byte(qualifier), Value: []byte(value), Timestamp: timestamp}
}

func (s space) mutate(t *testing.T, mutations ...table.Mutation) {
	t.Helper()
	require.NoError(t, s.Mutate(t.Context(), mutations))
}

// keep copies a row, and makes an empty slice the same as a nil one.
func keep(row table.Row) table.Row {
	kept := table.Row{Key: bytes.Clone(row.Key)}
	for _, c := range row.Cells {
		kept.Cells = append(kept.Cells, cell(c.Family, string(c.Qualifier), string(c.Value), c.Timestamp))
	}
	return kept
}

func rowsOf(puts ...table.Mutation) (rows []table.Row) {
	for _, put := range puts {
		rows = append(rows, keep(table.Row{Key: put.Key, Cells: put.Put}))
	}
	return rows
}

func (s space) scan(t *testing.T, ranges []table.Range, filter table.Filter) (rows []table.Row) {
	t.Helper()
	require.NoError(t, s.Scan(t.Context(), ranges, filter, func(row table.Row) error {
		rows = append(rows, keep(row))
		return nil
	}))
	return rows
}

// get returns the rows found, in key order.
func (s space) get(t *testing.T, filter table.Filter, keys ...[]byte) (rows []table.Row) {
	t.Helper()
	require.NoError(t, s.Get(t.Context(), keys, filter, func(i int, row table.Row) error {
		if !bytes.Equal(keys[i], row.Key) {
			return fmt.Errorf("the row %q came as the key %q", row.Key, keys[i])
		}
		rows = append(rows, keep(row))
		return nil
	}))
	slices.SortFunc(rows, func(a, b table.Row) int { return bytes.Compare(a.Key, b.Key) })
	return rows
}

// requireRows checks that the space holds these rows, by scan and by get.
func (s space) requireRows(t *testing.T, want []table.Row) {
	t.Helper()
	requireSame(t, want, s.scan(t, s.all(), table.Filter{}))
	keys := [][]byte{s.key("absent")}
	for _, row := range slices.Backward(want) {
		keys = append(keys, row.Key)
	}
	requireSame(t, want, s.get(t, table.Filter{}, keys...))
	if len(want) > 0 { // Two names can ask for one row.
		requireSame(t, []table.Row{want[0], want[0]}, s.get(t, table.Filter{}, want[0].Key, want[0].Key))
	}
}

// requireSame shows only the first row that differs.
func requireSame(t *testing.T, want, got []table.Row) {
	t.Helper()
	for i := range min(len(want), len(got)) {
		require.Equal(t, want[i], got[i], "row %d", i)
	}
	require.Zero(t, len(got)-len(want), "rows too many")
}
