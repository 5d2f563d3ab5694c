package storage_test

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/storage"
	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/storagetest"
	"github.com/promtsd/promtsd/storage/table"
)

// requireGapRefused acknowledges so many records, and takes away the one that names their series.
func requireGapRefused(t *testing.T, records int64) {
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
	if db, err = storage.Open(t.Context(), store.Store, neverDue); err == nil {
		require.NoError(t, db.Close(t.Context()))
	}
	require.ErrorContains(t, err, "the record that names its series is missing")
}

func TestRecordsAfterAGapAreNotDropped(t *testing.T) { requireGapRefused(t, 3) }

func TestALoneRecordAfterAGapIsNotDropped(t *testing.T) { requireGapRefused(t, 2) }
