package embedded

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/storage/table"
)

var opens = []errorfs.OpKind{errorfs.OpCreate, errorfs.OpOpen, errorfs.OpOpenDir, errorfs.OpList, errorfs.OpReuseForWrite}

// lack fails some kinds of operation while it is on.
type lack struct {
	err   error
	kinds []errorfs.OpKind
	on    atomic.Bool
}

func (l *lack) hook(op errorfs.Op) error {
	if l.on.Load() && slices.Contains(l.kinds, op.Kind) {
		return &os.PathError{Op: "test", Path: op.Path, Err: l.err}
	}
	return nil
}

func requireWritesResume(t *testing.T, rows table.Table) {
	t.Helper()
	require.Eventually(t, func() bool { return putNoise(rows, 1, 1, "resumed") == nil }, 20*time.Second, 10*time.Millisecond)
}

func hasStopped(s *Store) bool {
	select {
	case <-s.Stopped():
		return true
	default:
		return false
	}
}

func TestAFailedSyncIsNoShortage(t *testing.T) {
	broken := &lack{err: syscall.EIO, kinds: []errorfs.OpKind{errorfs.OpFileSync, errorfs.OpFileSyncData}}
	s, err := Open(Options{Path: "/data", FS: errorfs.Wrap(vfs.NewMem(), errorfs.InjectorFunc(broken.hook))})
	require.NoError(t, err)
	broken.on.Store(true)
	require.ErrorIs(t, s.Create(t.Context(), table.Spec{Name: "t"}), syscall.EIO)
	require.Eventually(t, func() bool { return hasStopped(s) }, 20*time.Second, time.Millisecond)
}

func TestWritesResumeAfterAShortage(t *testing.T) {
	for _, short := range []*lack{
		{err: syscall.EMFILE, kinds: opens},
		{err: syscall.ENOSPC, kinds: []errorfs.OpKind{errorfs.OpFileWrite}},
		{err: syscall.ENFILE, kinds: opens},
		{err: syscall.EDQUOT, kinds: []errorfs.OpKind{errorfs.OpCreate}},
		{err: syscall.EDQUOT, kinds: []errorfs.OpKind{errorfs.OpFileWrite}},
	} {
		t.Run(fmt.Sprint(short.err, short.kinds), func(t *testing.T) {
			s, rows := openHooked(t, t.TempDir(), short.hook)
			require.NoError(t, putNoise(rows, 10, 1000, "a"))
			short.on.Store(true)
			// This is more than the first memtable holds, so it needs a new log.
			require.ErrorIs(t, putNoise(rows, 100, 40_000, "b"), short.err)
			require.ErrorIs(t, putNoise(rows, 1, 1, "c"), short.err)
			require.False(t, hasStopped(s))
			short.on.Store(false)
			requireWritesResume(t, rows)
			count, err := countRows(rows)
			require.NoError(t, err)
			require.Equal(t, 111, count)
		})
	}
}

func TestReadsAndCompactionsResumeAfterAShortage(t *testing.T) {
	for name, kinds := range map[string][]errorfs.OpKind{"open": {errorfs.OpOpen}, "create": {errorfs.OpCreate}} {
		t.Run(name, func(t *testing.T) {
			short := &lack{err: syscall.EMFILE, kinds: kinds}
			s, rows := openHooked(t, t.TempDir(), func(op errorfs.Op) error {
				if !strings.HasSuffix(op.Path, ".sst") {
					return nil
				}
				return short.hook(op)
			})
			// Pebble opens a new file at once for its statistics, and would keep it open.
			short.on.Store(name == "open")
			for _, suffix := range []string{"a", "b"} {
				require.NoError(t, putNoise(rows, 10, 1000, suffix))
				require.NoError(t, s.db.Flush())
			}
			short.on.Store(true)
			compact := func() error {
				return s.disk.await(func() error { return s.db.Compact(t.Context(), []byte{0}, []byte{0xff}, false) })
			}
			require.ErrorIs(t, compact(), syscall.EMFILE)
			if name == "open" {
				_, err := countRows(rows)
				require.ErrorIs(t, err, syscall.EMFILE)
			}
			require.NoError(t, putNoise(rows, 1, 1, "c"), "the log is open, so writes need no descriptor")

			short.on.Store(false)
			require.Eventually(t, func() bool { return compact() == nil }, 20*time.Second, 10*time.Millisecond)
			count, err := countRows(rows)
			require.NoError(t, err)
			require.Equal(t, 21, count)
		})
	}
}

// scarceFS lacks a descriptor for one reuse of a file, which a real disk finds out only after the renaming.
type scarceFS struct {
	vfs.FS
	struck atomic.Bool
}

func (fs *scarceFS) ReuseForWrite(oldName, name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	if err := fs.Rename(oldName, name); err != nil {
		return nil, err
	}
	return fs.OpenReadWrite(name, category)
}

func (fs *scarceFS) OpenReadWrite(name string, category vfs.DiskWriteCategory, options ...vfs.OpenOption) (vfs.File, error) {
	if !fs.struck.Swap(true) {
		return nil, syscall.EMFILE
	}
	return fs.FS.OpenReadWrite(name, category, options...)
}

func TestALogIsReusedAfterAShortage(t *testing.T) {
	fs := &scarceFS{FS: vfs.Default}
	s, err := Open(Options{Path: t.TempDir(), FS: fs})
	require.NoError(t, err)
	require.NoError(t, s.Create(t.Context(), table.Spec{Name: "t"}))
	for !fs.struck.Load() {
		requireWritesResume(t, s.Table("t"))
		// The flush that meets the shortage is reported as failed, and goes on by itself.
		_ = s.disk.await(s.db.Flush)
	}
	requireWritesResume(t, s.Table("t"))
	require.NoError(t, s.Close())
}

func TestAShortageAtEachStepOfASnapshotLeavesNoneBehind(t *testing.T) {
	var left atomic.Int64 // operations before the shortage
	left.Store(1 << 30)
	s, rows := openHooked(t, t.TempDir(), func(op errorfs.Op) error {
		// Removing a folder takes a descriptor too.
		needsOne := slices.Contains(opens, op.Kind) || op.Kind == errorfs.OpRemoveAll
		if needsOne && left.Add(-1) < 0 {
			return syscall.EMFILE
		}
		return nil
	})
	require.NoError(t, putNoise(rows, 10, 1000, "a"))
	for step := int64(0); ; step++ {
		dir := filepath.Join(t.TempDir(), "snapshot")
		left.Store(step)
		err := s.Snapshot(dir)
		left.Store(1 << 30)
		if err == nil {
			require.Greater(t, step, int64(5))
			_, copied := openHooked(t, dir, noHook)
			count, err := countRows(copied)
			require.NoError(t, err)
			require.Equal(t, 10, count)
			return
		}
		require.ErrorIs(t, err, syscall.EMFILE)
		require.NoDirExists(t, dir, "it could be taken for a whole one")
	}
}
