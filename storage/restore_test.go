package storage_test

import (
	"bytes"
	"math"
	"testing"
	"time"

	"github.com/prometheus/prometheus/model/labels"
	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/storage"
	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/read"
	"github.com/promtsd/promtsd/storage/storagetest"
	"github.com/promtsd/promtsd/storage/table"
)

// HBase snapshots one table at a time, so the rows of a restored database can be
// flushes ahead of its journal.
func TestRestoreOfRowsThatAreAheadOfTheJournal(t *testing.T) {
	t.Parallel()
	live, restored := storagetest.SharedStore(t), storagetest.SharedStore(t)
	snapshot := func(name string, families ...string) {
		require.NoError(t, restored.Create(t.Context(), table.Spec{Name: name, Families: families}))
		var rows []table.Mutation
		require.NoError(t, live.Table(name).Scan(t.Context(), []table.Range{{}}, table.Filter{}, func(row table.Row) error {
			m := table.Mutation{Key: bytes.Clone(row.Key)}
			for _, c := range row.Cells {
				c.Qualifier, c.Value = bytes.Clone(c.Qualifier), bytes.Clone(c.Value)
				m.Put = append(m.Put, c)
			}
			rows = append(rows, m)
			return nil
		}))
		require.NoError(t, restored.Table(name).Mutate(t.Context(), rows))
	}
	const start = 1699999200000
	at := func(offset int64, v float64) format.Point {
		return format.FloatPoint(start+offset, v)
	}
	up, inf := labels.FromStrings("__name__", "up"), math.Inf(1) // Infinities go to packed cells.

	db := storagetest.OpenOn(t, live, storage.Options{})
	storagetest.Write(t, db, up, at(1, 1), at(2, inf), at(3, inf))
	require.NoError(t, db.Flush(t.Context()))
	storagetest.Write(t, db, up, at(4, 4), at(5, inf))
	snapshot("tsdb-journal", "j")
	storagetest.Write(t, db, up, at(3, -inf), at(6, 6))
	require.NoError(t, db.Flush(t.Context()))
	snapshot("tsdb", "t")
	snapshot("tsdb-extra", "t")
	snapshot("tsdb-index", "i")
	snapshot("tsdb-uid", "id", "name")

	// The sender sends again what the restored journal lacks, and goes on.
	slower := func() time.Time { return time.Now().Add(-10 * time.Second) }
	db = storagetest.OpenOn(t, restored, storage.Options{Clock: slower})
	storagetest.Write(t, db, up, at(6, 6), at(7, 7), at(8, inf))
	require.NoError(t, db.Flush(t.Context()))
	selection, err := db.Select(t.Context(), read.Selector{
		End: math.MaxInt64, Matchers: []*labels.Matcher{labels.MustNewMatcher(labels.MatchEqual, "__name__", "up")},
	})
	require.NoError(t, err)
	var got []format.Point
	require.NoError(t, selection.Each(t.Context(), func(_ read.Match, run *format.Run) error {
		got = append(got, run.Points...)
		return nil
	}))
	for i := range got {
		got[i] = format.Point{T: got[i].T, Bits: got[i].Bits}
	}
	require.Equal(t, []format.Point{at(1, 1), at(2, inf), at(3, -inf), at(4, 4), at(5, inf), at(6, 6), at(7, 7), at(8, inf)}, got)

	var stock format.Run
	require.NoError(t, restored.Table("tsdb").Scan(t.Context(), []table.Range{{}}, table.Filter{}, func(row table.Row) error {
		for _, c := range row.Cells {
			require.NoError(t, stock.DecodeCell(c.Qualifier, c.Value, start))
		}
		return nil
	}))
	require.Len(t, stock.Points, 4, "stock's fsck takes a repeated instant for an error")
}
