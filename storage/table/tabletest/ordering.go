package tabletest

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/storage/table"
)

// RunOrdering tests a store that orders writes by timestamp, in a new table. HBase
// and its stand-in in memory both pass it, which is what lets one speak for the other.
func RunOrdering(t *testing.T, store table.Store, name string) {
	require.NoError(t, store.Create(t.Context(), table.Spec{Name: name, Families: []string{"a"}}))
	tests := []struct {
		name string
		run  func(*testing.T, space)
	}{
		{"an older put stays hidden", olderPutsStayHidden},
		{"a marker hides what lands after it", markersHideLatePuts},
		{"swaps and increments replace a cell from the future", updatesReplaceFutureCells},
	}
	for i, test := range tests {
		t.Run(test.name, func(t *testing.T) { test.run(t, space{store.Table(name), byte(i + 1)}) })
	}
}

func olderPutsStayHidden(t *testing.T, s space) {
	newer := s.put("k", cell("a", "q", "newer", 20))
	s.mutate(t, newer)
	s.mutate(t, s.put("k", cell("a", "q", "older", 19)))
	s.mutate(t, table.Mutation{Key: newer.Key, Delete: []table.Cell{cell("a", "q", "", 19)}})
	s.requireRows(t, rowsOf(newer))

	tie := s.put("k", cell("a", "q", "as new", 20))
	s.mutate(t, tie)
	s.requireRows(t, rowsOf(tie))
}

func markersHideLatePuts(t *testing.T, s space) {
	s.mutate(t, table.Mutation{Key: s.key("column"), Delete: []table.Cell{cell("a", "q", "", 20)}})
	s.mutate(t, s.put("row", cell("a", "other", "v", 20)))
	require.NoError(t, s.DeleteRanges(t.Context(), s.all()))
	s.mutate(t, s.put("column", cell("a", "q", "v", 20)), s.put("row", cell("a", "q", "v", 20)))
	s.requireRows(t, nil)
}

func updatesReplaceFutureCells(t *testing.T, s space) {
	const one = "\x00\x00\x00\x00\x00\x00\x00\x01"
	future := time.Now().Add(time.Hour).UnixMilli()
	s.mutate(t, s.put("k", cell("a", "counter", one, future), cell("a", "swapped", "old", future)))
	_, err := s.Increment(t.Context(), s.key("k"), "a", []byte("counter"), 1)
	require.NoError(t, err)
	swap := table.Swap{Key: s.key("k"), Family: "a", Qualifier: []byte("swapped"), Old: []byte("old"), New: []byte("new")}
	_, err = s.CompareAndSet(t.Context(), []table.Swap{swap})
	require.NoError(t, err)
	cells := s.get(t, table.Filter{}, s.key("k"))[0].Cells
	require.EqualValues(t, 2, cells[0].Value[7])
	require.Equal(t, "new", string(cells[1].Value))
}
