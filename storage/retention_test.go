package storage_test

import (
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/storage"
	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/storagetest"
	"github.com/promtsd/promtsd/storage/table"
)

func TestRetention(t *testing.T) {
	for _, form := range []string{"packed", "stock", "shared"} {
		t.Run(form, func(t *testing.T) { checkRetention(t, storagetest.Store(t), form) })
	}
}

func checkRetention(t *testing.T, store table.Store, form string) {
	t.Helper()
	now := time.Now().UnixMilli()
	old, kept := now-5*format.Day, now-format.Day
	options := storage.Options{Embedded: form == "packed", Lease: 100 * time.Millisecond}
	if form == "shared" {
		createStockTables(t, store)
	}
	db := storagetest.OpenOn(t, store, options)
	storagetest.Write(t, db, host(1), format.FloatPoint(old, 1), format.FloatPoint(old+1, math.NaN()))
	storagetest.Write(t, db, host(2), format.FloatPoint(now-50*format.Hour, 1), format.FloatPoint(kept, 1))
	require.NoError(t, db.Close(t.Context()))
	options.Retention = 48 * time.Hour
	db = storagetest.OpenOn(t, store, options)
	if form == "shared" {
		time.Sleep(5 * options.Lease) // the chore runs once a lease
		require.Len(t, read(t, db, everything), 2)
		return
	}
	require.Eventually(t, func() bool { return countRows(t, store, "tsdb", table.Range{}) == 1 }, time.Minute, 10*time.Millisecond)
	require.Equal(t, storagetest.Contents{host(2).String(): {{T: kept, Bits: math.Float64bits(1)}}}, read(t, db, everything))
	hosts, err := db.LabelValues(t.Context(), "host", everything)
	require.NoError(t, err)
	require.Equal(t, []string{"h2"}, hosts)
	if form == "stock" {
		require.Zero(t, countRows(t, store, "tsdb-extra", table.Range{}))
	}
}
