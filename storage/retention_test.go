package storage_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/prometheus/prometheus/model/labels"
	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/storage"
	"github.com/promtsd/promtsd/storage/embedded"
	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/storagetest"
	"github.com/promtsd/promtsd/storage/table"
)

func TestRetention(t *testing.T) {
	t.Run("packed", func(t *testing.T) { checkRetention(t, storagetest.Store(t), "packed") })
	t.Run("stock", func(t *testing.T) { checkRetention(t, storagetest.SharedStore(t), "stock") })
	t.Run("shared", func(t *testing.T) { checkRetention(t, storagetest.SharedStore(t), "shared") })
}

func checkRetention(t *testing.T, store table.Store, form string) {
	t.Helper()
	now := time.Now().UnixMilli()
	old, kept := now-5*format.Day, now-format.Day
	options := storage.Options{Lease: 100 * time.Millisecond, NotBefore: time.Now()}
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
		require.Len(t, contentsOf(t, db, everything), 2)
		return
	}
	require.Eventually(t, func() bool { return countRows(t, store, "tsdb", table.Range{}) == 1 }, time.Minute, 10*time.Millisecond)
	require.Equal(t, storagetest.Contents{host(2).String(): {{T: kept, Bits: math.Float64bits(1)}}}, contentsOf(t, db, everything))
	hosts, err := db.LabelValues(t.Context(), "host", everything)
	require.NoError(t, err)
	require.Equal(t, []string{"h2"}, hosts)
	if form == "stock" {
		require.Zero(t, countRows(t, store, "tsdb-extra", table.Range{}))
	}
}

func TestRetentionGivesDiskBack(t *testing.T) {
	folder, random := t.TempDir(), rand.New(rand.NewPCG(1, 1))
	size := func() (bytes int64) {
		files, _ := filepath.Glob(filepath.Join(folder, "*.sst"))
		for _, name := range files {
			if info, err := os.Stat(name); err == nil { // a compaction may just have removed it
				bytes += info.Size()
			}
		}
		return bytes
	}
	run := func(options storage.Options, use func(*storage.DB)) {
		store, err := embedded.Open(embedded.Options{Path: folder})
		require.NoError(t, err)
		db := storagetest.OpenOn(t, store, options)
		use(db)
		require.NoError(t, db.Close(t.Context()))
		require.NoError(t, store.Close())
	}
	run(storage.Options{}, func(db *storage.DB) {
		for metric := range 20 {
			var points []format.Point
			for minute := range int64(10 * 24 * 60) {
				points = append(points, format.FloatPoint(time.Now().UnixMilli()-minute*60_000, random.Float64()))
			}
			storagetest.Write(t, db, labels.FromStrings("__name__", fmt.Sprint("m", metric)), points...)
		}
	})
	before := size()
	require.Greater(t, before, int64(1<<20))
	run(storage.Options{Retention: 48 * time.Hour, Lease: 50 * time.Millisecond}, func(*storage.DB) {
		require.Eventually(t, func() bool { return size() < before/3 }, 20*time.Second, 20*time.Millisecond, "of %d bytes", before)
	})
}
