package embedded

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/storage/table"
)

// openHooked opens a store whose file operations go through hook first.
func openHooked(t *testing.T, path string, hook func(errorfs.Op) error) (*Store, table.Table) {
	s, err := Open(Options{Path: path, FS: errorfs.Wrap(vfs.Default, errorfs.InjectorFunc(hook))})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, s.Close()) })
	require.NoError(t, s.Create(t.Context(), table.Spec{Name: "t"}))
	return s, s.Table("t")
}

func noHook(errorfs.Op) error { return nil }

// putNoise writes rows that do not compress, with the keys NNN/suffix.
func putNoise(rows table.Table, count, size int, suffix string) error {
	mutations, noise := make([]table.Mutation, count), rand.NewChaCha8([32]byte{byte(count), suffix[0]})
	for i := range mutations {
		value := make([]byte, size)
		_, _ = noise.Read(value)
		mutations[i] = table.Mutation{Key: fmt.Appendf(nil, "%03d/%s", i, suffix), Put: []table.Cell{{Family: "f", Value: value}}}
	}
	return rows.Mutate(context.Background(), mutations)
}

func countRows(rows table.Table) (count int, err error) {
	err = rows.Scan(context.Background(), []table.Range{{}}, table.Filter{}, func(table.Row) error {
		count++
		return nil
	})
	return count, err
}

func tableFiles(path string) (names []string, size int64) {
	names, _ = filepath.Glob(filepath.Join(path, "*.sst"))
	for _, name := range names {
		if info, err := os.Stat(name); err == nil {
			size += info.Size()
		}
	}
	return names, size
}

func TestADamagedBlockFailsOnlyItsReaders(t *testing.T) {
	path := t.TempDir()
	s, rows := openHooked(t, path, noHook)
	require.NoError(t, putNoise(rows, 500, 1000, "a"))
	require.NoError(t, s.Close())
	names, _ := tableFiles(path)
	require.Len(t, names, 1)
	content, err := os.ReadFile(names[0])
	require.NoError(t, err)
	content[len(content)/2] ^= 1
	require.NoError(t, os.WriteFile(names[0], content, 0o600))

	_, rows = openHooked(t, path, noHook)
	_, err = countRows(rows)
	require.ErrorContains(t, err, "checksum")
	require.NoError(t, putNoise(rows, 1, 1, "b"))
}

// A reused log holds old bytes past its end, so a copy that commits overtake is damaged.
func TestASnapshotOpensThoughCommitsGoOn(t *testing.T) {
	path := t.TempDir()
	var rows table.Table
	var reads atomic.Int64
	var commits sync.WaitGroup
	s, rows := openHooked(t, path, func(op errorfs.Op) error {
		if op.Kind == errorfs.OpFileRead && strings.HasSuffix(op.Path, ".log") && reads.Add(1) == 3 {
			done := make(chan struct{})
			commits.Go(func() {
				defer close(done)
				for range 4 {
					assert.NoError(t, putNoise(rows, 1, 40_000, "c"))
				}
			})
			select {
			case <-done:
			case <-time.After(200 * time.Millisecond):
			}
		}
		return nil
	})
	for range 4 {
		require.NoError(t, putNoise(rows, 100, 40_000, "a"))
		require.NoError(t, s.db.Flush())
		time.Sleep(50 * time.Millisecond) // for the log to become reusable
	}
	require.NoError(t, putNoise(rows, 1, 40_000, "b"))
	require.NoError(t, s.Snapshot(filepath.Join(path, "snapshot")))
	commits.Wait()
	require.GreaterOrEqual(t, reads.Load(), int64(3))

	_, copied := openHooked(t, filepath.Join(path, "snapshot"), noHook)
	count, err := countRows(copied)
	require.NoError(t, err)
	require.Equal(t, 101, count)
}

// deleteOnSmallDisk fills a store, leaves its disk some more room, and deletes a quarter of it.
func deleteOnSmallDisk(t *testing.T, metrics int, spare int64) (rows table.Table, before, after int64, err error) {
	path := t.TempDir()
	var capacity atomic.Int64
	s, rows := openHooked(t, path, func(op errorfs.Op) error {
		if op.Kind == errorfs.OpFileWrite && strings.HasSuffix(op.Path, ".sst") && capacity.Load() > 0 {
			if _, size := tableFiles(path); size > capacity.Load() {
				return syscall.ENOSPC
			}
		}
		return nil
	})
	t.Cleanup(func() { capacity.Store(0) })
	for hour := range 8 {
		require.NoError(t, putNoise(rows, metrics, 64_000, fmt.Sprint(hour)))
	}
	require.NoError(t, s.db.Compact(t.Context(), []byte{0}, []byte{transientPrefix}, false))
	s.db.TestOnlyWaitForCleaning()
	_, before = tableFiles(path)
	capacity.Store(before + spare)
	var ranges []table.Range
	for i := range metrics {
		ranges = append(ranges, table.Range{Start: fmt.Appendf(nil, "%03d/0", i), Stop: fmt.Appendf(nil, "%03d/2", i)})
	}
	err = rows.DeleteRanges(t.Context(), ranges)
	s.db.TestOnlyWaitForCleaning()
	_, after = tableFiles(path)
	return rows, before, after, err
}

func TestACompactionThatFillsTheDiskGivesWayToWrites(t *testing.T) {
	rows, _, _, err := deleteOnSmallDisk(t, 50, 2<<20)
	require.ErrorIs(t, err, syscall.ENOSPC)
	require.NoError(t, putNoise(rows, 1, 1, "z"))
}

func TestEveryNewFolderOutlivesAPowerCut(t *testing.T) {
	fs := vfs.NewCrashableMem()
	s, err := Open(Options{Path: "/var/lib/promtsd", FS: fs})
	require.NoError(t, err)
	require.NoError(t, s.Create(t.Context(), table.Spec{Name: "t"}))
	survivor, err := Open(Options{Path: "/var/lib/promtsd", FS: fs.CrashClone(vfs.CrashCloneCfg{})})
	require.NoError(t, err)
	exists, err := survivor.Exists(t.Context(), "t")
	require.NoError(t, err)
	require.True(t, exists)
	require.NoError(t, s.Close())
	require.NoError(t, survivor.Close())
}
