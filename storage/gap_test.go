package storage_test

import (
	"bytes"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/storage"
	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/storagetest"
	"github.com/promtsd/promtsd/storage/table"
)

// requireGapReported acknowledges so many records, and takes away the one that names their series.
func requireGapReported(t *testing.T, records int64) {
	t.Helper()
	store := &storagetest.Faulty{Store: storagetest.Store(t)}
	db, err := storage.Open(t.Context(), store, neverDue)
	require.NoError(t, err)
	for n := range records {
		storagetest.Write(t, db, host(1), format.FloatPoint(epoch+n, 1))
	}
	store.Cut()
	require.Error(t, db.Close(t.Context()))

	journal := store.Store.Table("tsdb-journal")
	var keys [][]byte
	require.NoError(t, journal.Scan(t.Context(), []table.Range{{Stop: []byte{0xf0}}}, table.Filter{}, func(row table.Row) error {
		keys = append(keys, bytes.Clone(row.Key))
		return nil
	}))
	require.Len(t, keys, int(records))
	require.NoError(t, journal.DeleteRanges(t.Context(), []table.Range{{Start: keys[0], Stop: keys[1]}}))
	db = storagetest.OpenOn(t, store.Store, neverDue)
	require.NoError(t, db.Flush(t.Context()))
	items, err := db.Repairer().List(t.Context())
	require.NoError(t, err)
	require.Len(t, items, 1)
	require.Equal(t, fmt.Sprintf("unreadable journal records, %d in all", records), items[0].What)
	require.Equal(t, "the record is missing", items[0].Why)
	require.Equal(t, int(records)-1, countRows(t, store.Store, "tsdb-journal", table.Range{
		Start: keys[0], Stop: append(keys[records-1], 0),
	}))
}

func TestRecordsAfterAGapAreNotDropped(t *testing.T) { requireGapReported(t, 3) }

func TestALoneRecordAfterAGapIsNotDropped(t *testing.T) { requireGapReported(t, 2) }
