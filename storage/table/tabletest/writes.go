package tabletest

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/promtsd/promtsd/storage/table"
)

func cellsComeBack(t *testing.T, s space) {
	// These are in order: bytes are unsigned, and a prefix comes first.
	cells := []table.Cell{
		cell("a", "", "empty qualifier", 1), cell("a", "\x00", "", 2), cell("a", "\x00\x00", "\x00\xff", 3),
		cell("a", "\x7f", "x", 1<<42), cell("a", "\x80", "y", 5), cell("bb", "\x00", "z", 6),
	}
	var puts []table.Mutation
	longest := strings.Repeat("\xff", table.MaxKeyBytes-1)
	for _, key := range []string{"", "\x00", "\x00\x00", "\x00\x01", ",", "m", "\x7f", "\x80", longest} {
		puts = append(puts, s.put(key, cells...))
		s.mutate(t, s.put(key, cells[5], cells[3], cells[0], cells[4], cells[2], cells[1]))
	}
	s.requireRows(t, rowsOf(puts...))

	start := time.Now().UnixMilli()
	s.mutate(t, s.put("now", cell("a", "q", "v", 0)))
	timestamp := s.get(t, table.Filter{}, s.key("now"))[0].Cells[0].Timestamp
	require.GreaterOrEqual(t, timestamp, start)
	require.LessOrEqual(t, timestamp, time.Now().UnixMilli())
}

func laterTimestampsWin(t *testing.T, s space) {
	s.mutate(t, s.put("k", cell("a", "1", "old", 10), cell("a", "2", "old", 10), cell("bb", "2", "kept", 10)))
	rewrite := table.Mutation{
		Key:    s.key("k"),
		Put:    []table.Cell{cell("a", "1", "new", 20)},
		Delete: []table.Cell{cell("a", "2", "ignored", 19)},
	}
	for range 2 {
		s.mutate(t, rewrite)
		s.requireRows(t, rowsOf(s.put("k", cell("a", "1", "new", 20), cell("bb", "2", "kept", 10))))
	}
	s.mutate(t, table.Mutation{Key: s.key("k"), Delete: []table.Cell{cell("a", "1", "", 20), cell("bb", "2", "", 0)}})
	s.requireRows(t, nil)
	again := s.put("k", cell("a", "1", "again", 21))
	s.mutate(t, again)
	s.requireRows(t, rowsOf(again))
}

func emptyMutations(t *testing.T, s space) {
	row := s.put("k", cell("a", "q", "v", 1))
	s.mutate(t, row)
	s.mutate(t)
	s.mutate(t, table.Mutation{Key: row.Key}, table.Mutation{Key: s.key("z"), Delete: []table.Cell{}})
	require.NoError(t, s.DeleteRanges(t.Context(), nil))
	s.requireRows(t, rowsOf(row))
	require.Empty(t, s.scan(t, nil, table.Filter{}))
	require.Empty(t, s.get(t, table.Filter{}))
}

func rowsChangeAtomically(t *testing.T, s space) {
	generation := func(n int) table.Mutation {
		m := s.put("k", cell("a", strconv.Itoa(n), "v", int64(2*n+2)))
		m.Delete = []table.Cell{cell("a", strconv.Itoa(n-1), "", int64(2*n+1))}
		return m
	}
	s.mutate(t, generation(0))
	var writer errgroup.Group
	var done atomic.Bool
	writer.Go(func() (err error) {
		defer done.Store(true)
		for n := 1; n < 200 && err == nil; n++ {
			err = s.Mutate(t.Context(), []table.Mutation{generation(n)})
		}
		return err
	})
	for !done.Load() {
		rows := append(s.get(t, table.Filter{}, s.key("k")), s.scan(t, s.all(), table.Filter{})...)
		require.Len(t, rows, 2)
		require.Len(t, rows[0].Cells, 1)
		require.Len(t, rows[1].Cells, 1)
	}
	require.NoError(t, writer.Wait())
}

func argumentsAreNotKept(t *testing.T, s space) {
	put := s.put("k", cell("a", "q", "v", 1))
	want := rowsOf(put)
	s.mutate(t, put)
	clear(put.Key)
	clear(put.Put[0].Qualifier)
	clear(put.Put[0].Value)
	s.requireRows(t, want)
}

func deletedRanges(t *testing.T, s space) {
	const total = 9000
	var puts, kept []table.Mutation
	for n := range total {
		cells := []table.Cell{cell("a", "1", "v", 10), cell("a", "2", "v", 30), cell("bb", "", "v", 20)}
		puts = append(puts, table.Mutation{Key: s.nth(n, total), Put: cells})
		if n < 2 || n == 5 || n >= total-3 {
			kept = append(kept, puts[n])
		}
	}
	s.mutate(t, puts...)
	deleted := []table.Range{{Start: puts[2].Key, Stop: puts[5].Key}, {Start: puts[6].Key, Stop: puts[total-3].Key}}
	require.NoError(t, s.DeleteRanges(t.Context(), deleted))
	s.requireRows(t, rowsOf(kept...))

	later := table.Mutation{Key: puts[3].Key, Put: []table.Cell{cell("a", "1", "later", 31)}}
	s.mutate(t, later)
	require.Equal(t, rowsOf(later), s.get(t, table.Filter{}, later.Key))
}

func increments(t *testing.T, s space) {
	sum, err := s.Increment(t.Context(), s.key("k"), "a", []byte("q"), 258)
	require.NoError(t, err)
	require.EqualValues(t, 258, sum)
	require.Equal(t, "\x00\x00\x00\x00\x00\x00\x01\x02", string(s.get(t, table.Filter{}, s.key("k"))[0].Cells[0].Value))

	sums := make([]int64, 40)
	var group errgroup.Group
	for i := range sums {
		group.Go(func() (err error) {
			sums[i], err = s.Increment(t.Context(), s.key("k"), "a", []byte("q"), 10)
			return err
		})
	}
	require.NoError(t, group.Wait())
	for i, a := range sums {
		require.GreaterOrEqual(t, a, sum+10)
		for _, b := range sums[:i] {
			require.GreaterOrEqual(t, max(a-b, b-a), int64(10), "two callers got the same numbers")
		}
	}
}

func swaps(t *testing.T, s space) {
	swap := func(key, qualifier, from, to string) table.Swap {
		return table.Swap{Key: s.key(key), Family: "bb", Qualifier: []byte(qualifier), Old: []byte(from), New: []byte(to)}
	}
	try := func(want []bool, swaps ...table.Swap) {
		t.Helper()
		held, err := s.CompareAndSet(t.Context(), swaps)
		require.NoError(t, err)
		require.Equal(t, want, held)
	}
	try([]bool{true, true, true, false},
		swap("z", "q", "", "1"), swap("k", "q", "", "1"), swap("k", "", "", "2"), swap("x", "q", "1", "2"))
	try([]bool{false, true, false}, swap("k", "q", "", "3"), swap("k", "", "2", "3"), swap("z", "q", "11", "3"))
	try([]bool{true}, swap("k", "q", "", "1")) // It holds the new value already.
	for n := 3; n < 50; n++ {                  // Several fall in one millisecond.
		try([]bool{true}, swap("k", "", strconv.Itoa(n), strconv.Itoa(n+1)))
	}
	var values []string
	for _, row := range s.scan(t, s.all(), table.Filter{}) {
		for _, c := range row.Cells {
			values = append(values, fmt.Sprintf("%s:%s=%s", row.Key[1:], c.Qualifier, c.Value))
		}
	}
	require.Equal(t, []string{"k:=50", "k:q=1", "z:q=1"}, values)
}

func racingSwaps(t *testing.T, s space) {
	const racers, cells = 3, 700
	var held [racers][]bool
	var group errgroup.Group
	for racer := range racers {
		group.Go(func() (err error) {
			var swaps []table.Swap
			for n := range cells {
				swap := table.Swap{Key: s.nth(n, cells), Family: "a", Qualifier: []byte("q"), New: []byte{byte(racer)}}
				swaps = append(swaps, swap)
			}
			held[racer], err = s.CompareAndSet(t.Context(), swaps)
			return err
		})
	}
	require.NoError(t, group.Wait())
	rows := s.scan(t, s.all(), table.Filter{})
	require.Len(t, rows, cells)
	for n, row := range rows {
		for racer := range racers {
			require.Equal(t, int(row.Cells[0].Value[0]) == racer, held[racer][n], "cell %d, racer %d", n, racer)
		}
	}
}

func visitErrors(t *testing.T, s space) {
	const total = 6000
	var puts []table.Mutation
	var keys [][]byte
	for n := range total {
		keys = append(keys, s.nth(n, total))
		puts = append(puts, table.Mutation{Key: keys[n], Put: []table.Cell{cell("a", "q", "v", 1)}})
	}
	s.mutate(t, puts...)
	enough, visits := errors.New("enough"), 0
	visit := func(table.Row) error {
		visits++
		return enough
	}
	require.Same(t, enough, s.Scan(t.Context(), s.all(), table.Filter{}, visit))
	require.Same(t, enough, s.Get(t.Context(), keys, table.Filter{}, func(_ int, row table.Row) error { return visit(row) }))
	require.Equal(t, 2, visits)
}
