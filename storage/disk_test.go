package storage_test

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
	"github.com/prometheus/prometheus/model/labels"
	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/storage"
	"github.com/promtsd/promtsd/storage/embedded"
	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/journal"
	"github.com/promtsd/promtsd/storage/read"
	"github.com/promtsd/promtsd/storage/storagetest"
)

const epoch = 1_700_000_000_000

var everything = read.Selector{Start: math.MinInt64, End: math.MaxInt64}

func contentsOf(t *testing.T, db *storage.DB, selector read.Selector) storagetest.Contents {
	t.Helper()
	contents, err := storagetest.Read(t.Context(), db, selector)
	require.NoError(t, err)
	return contents
}

func openOnDisk(t *testing.T, fs vfs.FS) (db *storage.DB, closeAll func() error) {
	t.Helper()
	store, err := embedded.Open(embedded.Options{Path: "/data", FS: fs})
	require.NoError(t, err)
	db, err = storage.Open(t.Context(), store, storage.Options{Lease: 100 * time.Millisecond})
	require.NoError(t, err)
	return db, func() error {
		if err := db.Close(context.Background()); err != nil {
			_ = store.Close()
			return err
		}
		return store.Close()
	}
}

// writeStep writes the nth sample of a script in which each is a new series or a new hour.
func writeStep(ctx context.Context, db *storage.DB, n int) error {
	series, err := storagetest.Resolve(ctx, db, labels.FromStrings("__name__", fmt.Sprint("m", n%2), "host", fmt.Sprint(n%5)))
	if err != nil {
		return err
	}
	var batch journal.Batch
	batch.Add(series[0], format.FloatPoint(epoch+int64(n)*600_000, float64(n)), nil)
	return db.Append(&batch)
}

// requireSteps checks that the first steps are stored, once each and under their own labels.
func requireSteps(t *testing.T, db *storage.DB, acknowledged int) {
	t.Helper()
	stored := map[int]bool{}
	for name, entries := range contentsOf(t, db, everything) {
		for _, e := range entries {
			n := int(math.Float64frombits(e.Bits))
			require.Equal(t, fmt.Sprintf(`{__name__="m%d", host="%d"}`, n%2, n%5), name)
			require.Equal(t, epoch+int64(n)*600_000, e.T)
			stored[n] = true
		}
	}
	for n := range acknowledged {
		require.True(t, stored[n], "sample %d of %d is lost", n, acknowledged)
	}
}

func isSync(op errorfs.Op) bool {
	return op.Kind == errorfs.OpFileSync || op.Kind == errorfs.OpFileSyncData || op.Kind == errorfs.OpFileSyncTo
}

func TestPowerCutAtEverySync(t *testing.T) {
	type crash struct {
		disk         *vfs.MemFS
		acknowledged int
	}
	var mu sync.Mutex
	var crashes []crash
	var acknowledged atomic.Int64
	disk, random := vfs.NewCrashableMem(), rand.New(rand.NewPCG(1, 1))
	cut := func() {
		mu.Lock()
		defer mu.Unlock()
		before := int(acknowledged.Load())
		config := vfs.CrashCloneCfg{UnsyncedDataPercent: 50 * (len(crashes) % 3), RNG: random}
		crashes = append(crashes, crash{disk.CrashClone(config), before})
	}
	fs := errorfs.Wrap(disk, errorfs.InjectorFunc(func(op errorfs.Op) error {
		if isSync(op) {
			cut()
		}
		return nil
	}))
	for run := range 2 {
		db, closeAll := openOnDisk(t, fs)
		for n := 12 * run; n < 12*(run+1); n++ {
			require.NoError(t, writeStep(t.Context(), db, n))
			acknowledged.Add(1)
			if n%5 == 4 {
				require.NoError(t, db.Flush(t.Context()))
			}
		}
		require.NoError(t, closeAll())
	}
	cut()
	t.Logf("%d power cuts", len(crashes))
	require.Greater(t, len(crashes), 100)
	for _, c := range crashes {
		db, closeAll := openOnDisk(t, c.disk)
		requireSteps(t, db, c.acknowledged)
		require.NoError(t, writeStep(t.Context(), db, c.acknowledged))
		require.NoError(t, db.Flush(t.Context()))
		requireSteps(t, db, c.acknowledged+1)
		require.NoError(t, closeAll())
	}
}

func TestFullDiskRefusesWritesUntilThereIsRoom(t *testing.T) {
	var full atomic.Bool
	disk := vfs.NewMem()
	db, closeAll := openOnDisk(t, errorfs.Wrap(disk, errorfs.InjectorFunc(func(op errorfs.Op) error {
		if full.Load() && (op.Kind == errorfs.OpFileWrite || op.Kind == errorfs.OpCreate) {
			return syscall.ENOSPC
		}
		return nil
	})))
	for n := range 10 {
		require.NoError(t, writeStep(t.Context(), db, n))
	}
	full.Store(true)
	for range 3 {
		require.ErrorContains(t, writeStep(t.Context(), db, 10), "is full")
	}
	requireSteps(t, db, 10)
	full.Store(false)
	require.Eventually(t, func() bool {
		return writeStep(t.Context(), db, 10) == nil && db.Status().Err == nil
	}, time.Minute, 20*time.Millisecond)
	require.NoError(t, closeAll())
	db, closeAll = openOnDisk(t, disk)
	requireSteps(t, db, 11)
	require.NoError(t, closeAll())
}

func TestFailedSyncStopsTheStore(t *testing.T) {
	var failing atomic.Bool
	disk := vfs.NewCrashableMem()
	db, closeAll := openOnDisk(t, errorfs.Wrap(disk, errorfs.InjectorFunc(func(op errorfs.Op) error {
		if isSync(op) && failing.Swap(false) {
			return syscall.EIO
		}
		return nil
	})))
	for n := range 10 {
		require.NoError(t, writeStep(t.Context(), db, n))
	}
	failing.Store(true)
	for range 3 { // later syncs would succeed, but could not vouch for the file
		require.ErrorIs(t, writeStep(t.Context(), db, 10), syscall.EIO)
	}
	require.Error(t, closeAll())
	db, closeAll = openOnDisk(t, disk.CrashClone(vfs.CrashCloneCfg{}))
	requireSteps(t, db, 10)
	require.NoError(t, closeAll())
}
