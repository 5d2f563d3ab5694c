package tabletest

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/storage/table"
)

func filters(t *testing.T, s space) {
	old := s.put("a", cell("a", "q", "1", 10))
	both := s.put("n", cell("a", "q", "2", 19), cell("bb", "q", "3", 20))
	odd := s.put("z\n\x80", cell("a", "q", "4", 5))
	s.mutate(t, old, both, odd)
	apart := []table.Range{s.between("a", "b"), s.between("n", "o"), s.between("z", "{")}
	for filter, want := range map[table.Filter][]table.Row{
		{Family: "bb"}:              rowsOf(s.put("n", both.Put[1])),
		{Since: 20}:                 rowsOf(s.put("n", both.Put[1])),
		{Since: 10, Family: "a"}:    rowsOf(old, s.put("n", both.Put[0])),
		{Since: 11, KeysOnly: true}: rowsOf(s.put("n", cell("a", "q", "", 19), cell("bb", "q", "", 20))),
		{Since: 21}:                 nil,
		{DeletedGaps: true}:         rowsOf(old, both, odd),
	} {
		require.Equal(t, want, s.scan(t, s.all(), filter), "%+v", filter)
		require.Equal(t, want, s.scan(t, apart, filter), "%+v", filter)
		require.Equal(t, want, s.get(t, filter, old.Key, both.Key, odd.Key), "%+v", filter)
	}
	require.Contains(t, s.scan(t, s.all(), table.Filter{KeyPattern: `(?s)^.z.\x80$`}), rowsOf(odd)[0])
}

func rangeBounds(t *testing.T, s space) {
	for _, key := range []string{"a", "b", "b\x00", "c", "l", "m", "n", "z"} {
		s.mutate(t, s.put(key, cell("a", "q", "v", 1)))
	}
	for want, ranges := range map[string][]table.Range{
		"b b\x00": {s.between("b", "c")},
		"b":       {s.between("b", "b\x00")},
		"":        {s.between("b", "b"), s.between("d", "k")},
		"l":       {s.between("d", "m")},
		"m n":     {s.between("m", "z")},
		"a b c m z": {
			s.between("", "b"), s.between("b", "b\x00"), s.between("c", "d"),
			s.between("l\x00", "n"), s.between("n", "n"), s.between("z", "z\x00"),
		},
	} {
		var keys []string
		for _, row := range s.scan(t, ranges, table.Filter{}) {
			keys = append(keys, string(row.Key[1:]))
		}
		require.Equal(t, want, strings.Join(keys, " "))
	}
	// Open ends reach into the other tests' rows.
	openEnded := []table.Range{{Stop: s.key("b")}, s.between("c", "d"), s.between("m", "n"), {Start: s.key("z")}}
	rows := s.scan(t, openEnded, table.Filter{KeysOnly: true})
	require.Equal(t, []byte{0}, rows[0].Key)
	require.Equal(t, []byte{0xff, 0xff, 0xff}, rows[len(rows)-1].Key)
	require.Len(t, slices.DeleteFunc(rows, func(row table.Row) bool { return row.Key[0] != s.prefix }), 4)
}

func manyRows(t *testing.T, s space) {
	const total = 20000
	var puts, thirds []table.Mutation
	var ranges []table.Range
	for n := range total {
		puts = append(puts, table.Mutation{Key: s.nth(n, total), Put: []table.Cell{cell("a", "q", fmt.Sprintf("%300d", n), 1)}})
		if n%3 == 0 {
			thirds, ranges = append(thirds, puts[n]), append(ranges, table.Prefix(puts[n].Key))
		}
	}
	want := rowsOf(puts...)
	rand.New(rand.NewPCG(1, 1)).Shuffle(total, func(i, j int) { puts[i], puts[j] = puts[j], puts[i] })
	s.mutate(t, puts...)
	s.requireRows(t, want)
	requireSame(t, rowsOf(thirds...), s.scan(t, ranges, table.Filter{}))
}

func wideRows(t *testing.T, s space) {
	wide := s.put("c")
	for n := range 700 {
		wide.Put = append(wide.Put, cell("a", fmt.Sprintf("%04d", n), strings.Repeat(string(rune('a'+n%26)), 10000), 1))
	}
	largest := s.put("l", cell("a", "q", strings.Repeat("x", table.MaxCellBytes-3), 1))
	puts := []table.Mutation{
		s.put("b", cell("a", "q", "v", 1)), wide, s.put("d", cell("a", "q", "v", 1)), largest, s.put("m", wide.Put[:300]...),
	}
	s.mutate(t, puts...)
	s.requireRows(t, rowsOf(puts...))
	withGap := []table.Range{s.between("b", "b0"), s.between("c", "e")}
	requireSame(t, rowsOf(puts[:3]...), s.scan(t, withGap, table.Filter{DeletedGaps: true}))
}

// randomOperations compares the table with a map.
func randomOperations(t *testing.T, s space) {
	type column struct{ key, family, qualifier string }
	model := map[column]table.Cell{}
	random := rand.New(rand.NewPCG(2, 2))
	word := func() string {
		var w []byte
		for range random.IntN(3) {
			w = append(w, "\x00\x01lmn\xff"[random.IntN(6)])
		}
		return string(w)
	}
	words := func(n int) []string {
		set := map[string]bool{}
		for range n {
			set[word()] = true
		}
		return slices.Sorted(maps.Keys(set))
	}
	for timestamp := int64(1); timestamp <= 150; timestamp++ {
		var mutations []table.Mutation
		for _, key := range words(6) {
			m := s.put(key)
			for _, qualifier := range words(4) {
				c := cell([]string{"a", "bb"}[random.IntN(2)], qualifier, word(), timestamp)
				at := column{string(m.Key), c.Family, qualifier}
				if random.IntN(3) == 0 {
					m.Delete = append(m.Delete, c)
					delete(model, at)
				} else {
					m.Put, model[at] = append(m.Put, c), c
				}
			}
			mutations = append(mutations, m)
		}
		s.mutate(t, mutations...)

		var ranges []table.Range
		for bounds := words(7); len(bounds) >= 2; bounds = bounds[2:] {
			ranges = append(ranges, s.between(bounds[0], bounds[1]))
		}
		inRanges := func(at column, _ table.Cell) bool {
			return slices.ContainsFunc(ranges, func(r table.Range) bool {
				return string(r.Start) <= at.key && at.key < string(r.Stop)
			})
		}
		var want []table.Row
		for _, at := range slices.SortedFunc(maps.Keys(model), func(a, b column) int {
			return cmp.Or(cmp.Compare(a.key, b.key), cmp.Compare(a.family, b.family), cmp.Compare(a.qualifier, b.qualifier))
		}) {
			if !inRanges(at, model[at]) {
				continue
			}
			if len(want) == 0 || !bytes.Equal(want[len(want)-1].Key, []byte(at.key)) {
				want = append(want, table.Row{Key: []byte(at.key)})
			}
			want[len(want)-1].Cells = append(want[len(want)-1].Cells, model[at])
		}
		requireSame(t, want, s.scan(t, ranges, table.Filter{}))
		requireSame(t, want, s.scan(t, ranges, table.Filter{DeletedGaps: true}))
		if timestamp%20 == 0 {
			require.NoError(t, s.DeleteRanges(t.Context(), ranges))
			maps.DeleteFunc(model, inRanges)
		}
	}
}
