package storage_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/prometheus/model/labels"
	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/storage"
	"github.com/promtsd/promtsd/storage/embedded"
	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/storagetest"
	"github.com/promtsd/promtsd/storage/table"
	"github.com/promtsd/promtsd/storage/table/memory"
)

func TestRetention(t *testing.T) {
	t.Run("packed", func(t *testing.T) { checkRetention(t, storagetest.Store(t)) })
	t.Run("stock", func(t *testing.T) { checkRetention(t, storagetest.SharedStore(t)) })
}

// openWithOldSamples writes two hosts, and opens the store again with a retention
// of two days. That keeps only one sample of host 2, whose time it returns.
func openWithOldSamples(t *testing.T, store table.Store) (db *storage.DB, kept int64) {
	t.Helper()
	now := time.Now().UnixMilli()
	old := now - 5*format.Day
	kept = now - format.Day
	options := storage.Options{Lease: 100 * time.Millisecond, NotBefore: time.Now()}
	db = storagetest.OpenOn(t, store, options)
	storagetest.Write(t, db, host(1), format.FloatPoint(old, 1), format.FloatPoint(old+1, math.NaN()))
	storagetest.Write(t, db, host(2), format.FloatPoint(now-50*format.Hour, 1), format.FloatPoint(kept, 1))
	require.NoError(t, db.Close(t.Context()))
	options.Retention = 48 * time.Hour
	return storagetest.OpenOn(t, store, options), kept
}

func checkRetention(t *testing.T, store table.Store) {
	t.Helper()
	db, kept := openWithOldSamples(t, store)
	oneRowIsLeft := func() bool { return countRows(t, store, "tsdb", table.Range{}) == 1 }
	require.Eventually(t, oneRowIsLeft, time.Minute, 10*time.Millisecond)
	want := storagetest.Contents{host(2).String(): {{T: kept, Bits: math.Float64bits(1)}}}
	require.Equal(t, want, contentsOf(t, db, everything))
	hosts, err := db.LabelValues(t.Context(), "host", everything)
	require.NoError(t, err)
	require.Equal(t, []string{"h2"}, hosts)
	if !store.Traits().Private { // A private store packs everything into one table.
		require.Zero(t, countRows(t, store, "tsdb-extra", table.Range{}))
	}
}

// Own tables are the control: they show that the wait is long enough for retention to act.
func TestRetentionLeavesSharedTablesAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ownStore := memory.New(memory.Options{})
		own, _ := openWithOldSamples(t, ownStore)
		sharedStore := memory.New(memory.Options{})
		createStockTables(t, sharedStore)
		shared, _ := openWithOldSamples(t, sharedStore)

		time.Sleep(time.Minute) // On the fake clock, this is hundreds of passes.
		synctest.Wait()
		require.Len(t, contentsOf(t, own, everything), 1)
		requireNothingExpires(t, shared)
	})
}

// requireNothingExpires checks a database from openWithOldSamples.
func requireNothingExpires(t *testing.T, db *storage.DB) {
	t.Helper()
	require.Zero(t, db.Oldest(), "the time before which retention may delete")
	contents := contentsOf(t, db, everything)
	require.Len(t, contents[host(1).String()], 2)
	require.Len(t, contents[host(2).String()], 2)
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
		hasShrunk := func() bool { return size() < before/3 }
		require.Eventually(t, hasShrunk, 20*time.Second, 20*time.Millisecond, "of %d bytes", before)
	})
}
