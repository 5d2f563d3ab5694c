package uid_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/storagetest"
	"github.com/promtsd/promtsd/storage/table"
	"github.com/promtsd/promtsd/storage/uid"
	"github.com/promtsd/promtsd/translate"
)

func newRows(t *testing.T) table.Table {
	t.Helper()
	store := storagetest.Store(t)
	spec := table.Spec{Name: "uid", Families: []string{uid.ForwardFamily, uid.ReverseFamily}}
	require.NoError(t, store.Create(t.Context(), spec))
	return store.Table("uid")
}

func options(width int, specialChars string) uid.Options {
	return uid.Options{
		Layout:   format.Layout{MetricWidth: width, TagKeyWidth: width, TagValueWidth: width},
		Alphabet: translate.NewAlphabet(specialChars),
	}
}

func numbered(count int) []string {
	names := make([]string, count)
	for i := range names {
		names[i] = fmt.Sprint("host:", i)
	}
	return names
}

func TestRacingWritersLeaveOneUIDToAName(t *testing.T) {
	for _, random := range []bool{false, true} {
		rows, names, o := newRows(t), numbered(500), options(2, "")
		o.RandomMetrics = random
		results := make([][]uint64, 4)
		var group errgroup.Group
		for i := range results {
			group.Go(func() (err error) {
				results[i], err = uid.New(rows, o).Assign(t.Context(), uid.Metric, names)
				return err
			})
		}
		require.NoError(t, group.Wait())
		for _, ids := range results {
			require.Equal(t, results[0], ids)
		}
		back, err := uid.New(rows, o).Names(t.Context(), uid.Metric, results[0])
		require.NoError(t, err)
		require.Equal(t, names, back)
		reverse := 0
		filter := table.Filter{Family: uid.ReverseFamily}
		require.NoError(t, rows.Scan(t.Context(), []table.Range{{}}, filter, func(table.Row) error {
			reverse++
			return nil
		}))
		require.Equal(t, len(names), reverse, "a loser must clear its UID's row")
	}
}

func TestFullSpace(t *testing.T) {
	rows, names := newRows(t), numbered(260)
	ids, err := uid.New(rows, options(1, "")).Assign(t.Context(), uid.TagValue, names)
	require.NoError(t, err)
	require.Equal(t, []uint64{254, 255, 0, 0, 0, 0, 0}, ids[253:])

	restarted := uid.New(rows, options(1, ""))
	ids, err = restarted.Assign(t.Context(), uid.TagValue, names[255:])
	require.NoError(t, err)
	require.Equal(t, make([]uint64, 5), ids)
	counter, err := rows.Increment(t.Context(), []byte{0}, uid.ForwardFamily, []byte("tagv"), 0)
	require.NoError(t, err)
	require.EqualValues(t, 255, counter)
	ids, err = restarted.Lookup(t.Context(), uid.TagValue, names[:1])
	require.NoError(t, err)
	require.Equal(t, []uint64{1}, ids)
}

func TestNamesAreStoredAsLatin1(t *testing.T) {
	rows := newRows(t)
	_, err := uid.New(rows, options(3, "")).Assign(t.Context(), uid.TagKey, []string{"é:", "é", "other"})
	require.NoError(t, err)
	_, err = uid.New(rows, options(3, ";")).Assign(t.Context(), uid.TagKey, []string{"é;"})
	require.NoError(t, err)
	var stored []string
	require.NoError(t, rows.Scan(t.Context(), []table.Range{{Start: []byte("p")}}, table.Filter{}, func(row table.Row) error {
		stored = append(stored, string(row.Key))
		return nil
	}))
	require.Equal(t, []string{"\xe9", "\xe9;", "\xe9_x003A_"}, stored)

	uids := uid.New(rows, options(3, ""))
	ids, err := uids.Lookup(t.Context(), uid.TagKey, []string{"é;", "é:", "absent", "\x00", "", "\xff"})
	require.NoError(t, err)
	require.Equal(t, []uint64{4, 1, 0, 0, 0, 0}, ids)
	for prefix, want := range map[string][]string{"é": {"é", "é;", "é:"}, "é:": {"é:"}, "é_": nil} {
		var found []string
		require.NoError(t, uids.Search(t.Context(), uid.TagKey, prefix, func(name string, _ uint64) bool {
			found = append(found, name)
			return true
		}))
		require.Equal(t, want, found)
	}
}

func TestACounterSetBackGivesNoUIDTwice(t *testing.T) {
	for _, kind := range uid.Kinds {
		rows, names := newRows(t), numbered(6)
		first, err := uid.New(rows, options(3, "")).Assign(t.Context(), kind, names[:3])
		require.NoError(t, err)
		_, err = rows.Increment(t.Context(), []byte{0}, uid.ForwardFamily, []byte(kind.String()), -2)
		require.NoError(t, err)
		second, err := uid.New(rows, options(3, "")).Assign(t.Context(), kind, names[3:])
		require.NoError(t, err)
		stored, err := uid.New(rows, options(3, "")).Names(t.Context(), kind, append(first, second...))
		require.NoError(t, err)
		require.Equal(t, names, stored)
	}
}
