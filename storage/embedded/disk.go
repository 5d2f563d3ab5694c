package embedded

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// disk stands between Pebble and the file system, because Pebble panics when a
// write to its log or manifest fails. It never shows Pebble such a failure:
//
//   - In a shortage of room, quota or file descriptors the write waits, and commits
//     are refused meanwhile. Only a compaction is told, since it gives back what it
//     holds when it fails. A read that cannot open its file fails alone.
//   - After any other fault, above all a failed sync, nobody knows what the file
//     holds. Pebble is stopped where it stands, as if by a crash, and every call
//     fails until a restart recovers from what is on disk.
type disk struct {
	vfs.FS
	folder string
	logger *slog.Logger
	// armed is off while the store opens, when errors are simply returned.
	armed atomic.Bool
	// stopped is closed once failed is set.
	stopped chan struct{}

	mu sync.Mutex
	// healthy ends, with the cause, at the first trouble. It is replaced once
	// nothing is stuck and the store has not failed.
	healthy context.Context
	trouble context.CancelCauseFunc
	stuck   int
	failed  error
}

// shortagePause is the time between attempts in a shortage.
const shortagePause = 200 * time.Millisecond

// shortage says what is lacking, if err is of a kind that passes by itself.
// Otherwise it returns "".
func shortage(err error) string {
	switch {
	case errors.Is(err, syscall.ENOSPC):
		return "the disk of --storage.path is full"
	case errors.Is(err, syscall.EDQUOT):
		return "the disk quota of --storage.path is used up"
	case errors.Is(err, syscall.EMFILE):
		return "promtsd has reached its limit of open files (ulimit -n)"
	case errors.Is(err, syscall.ENFILE):
		return "the machine has reached its limit of open files"
	}
	return ""
}

func newDisk(options Options) *disk {
	fs := options.FS
	d := &disk{FS: fs, folder: fs.PathDir(fs.PathJoin(options.Path, "LOCK")), logger: options.Logger}
	d.stopped = make(chan struct{})
	d.healthy, d.trouble = context.WithCancelCause(context.Background())
	return d
}

// await runs a write and waits for it, unless the disk is or gets in trouble.
func (d *disk) await(write func() error) error {
	d.mu.Lock()
	healthy := d.healthy
	d.mu.Unlock()
	if healthy.Err() != nil {
		return context.Cause(healthy)
	}
	done := make(chan error, 1)
	go func() { done <- write() }()
	select {
	case err := <-done:
		return err
	case <-healthy.Done():
		// Later writes stay refused until this one lands, so that none overtakes it.
		unstick := d.stick(context.Cause(healthy))
		go func() {
			if err := <-done; err != nil {
				d.logger.Warn("A write that waited for the disk has failed", "err", err)
			}
			unstick()
		}()
		return context.Cause(healthy)
	}
}

// stick refuses writes until the returned function is called.
func (d *disk) stick(cause error) (unstick func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.stuck++
	d.trouble(cause)
	return func() {
		d.mu.Lock()
		defer d.mu.Unlock()
		if d.stuck--; d.stuck == 0 && d.failed == nil {
			d.healthy, d.trouble = context.WithCancelCause(context.Background())
		}
	}
}

func (d *disk) failure() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.failed
}

func (d *disk) fail(cause error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.failed == nil {
		d.failed = fmt.Errorf("the embedded store has stopped; mend the disk and restart promtsd: %w", cause)
		// Whoever is told of the failure must find the store stopped.
		close(d.stopped)
		d.trouble(d.failed)
	}
}

// halt fails the store and never returns.
func (d *disk) halt(cause error) {
	d.logger.Error("The embedded store has stopped; mend the disk and restart", "err", cause)
	d.fail(cause)
	select {}
}

// insist repeats an operation on a file of the store for as long as a shortage lasts.
func (d *disk) insist(path string, operation func() error) error {
	// A snapshot's files are elsewhere, and its errors are its own.
	if d.PathDir(path) != d.folder {
		return operation()
	}
	err := d.unlessFailed(operation)
	if d.armed.Load() && shortage(err) != "" {
		cause := fmt.Errorf("%s: %w", shortage(err), err)
		d.logger.Error("Writes are refused until a shortage passes", "err", cause)
		unstick := d.stick(cause)
		defer unstick()
		for shortage(err) != "" {
			time.Sleep(shortagePause)
			err = d.unlessFailed(operation)
		}
	}
	return d.check(err)
}

// attempt runs an operation of a compaction, which is told of a shortage.
func (d *disk) attempt(operation func() error) error {
	err := d.unlessFailed(operation)
	if shortage(err) != "" {
		time.Sleep(shortagePause) // Pebble may try again at once.
		return err
	}
	return d.check(err)
}

func (d *disk) unlessFailed(operation func() error) error {
	if d.failure() != nil {
		select {}
	}
	return operation()
}

func (d *disk) check(err error) error {
	if err != nil && d.armed.Load() {
		d.halt(err)
	}
	return err
}

func (d *disk) openFile(path string, open func() (vfs.File, error)) (vfs.File, error) {
	var f vfs.File
	err := d.insist(path, func() (err error) {
		f, err = open()
		return err
	})
	if err != nil || d.PathDir(path) != d.folder {
		return f, err
	}
	return &file{File: f, disk: d, path: path}, nil
}

func (d *disk) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	if category == "pebble-compaction" {
		return d.createForCompaction(name, category)
	}
	// Pebble syncs the folder only after it has made a marker, so a power cut
	// could keep the marker and lose the new manifest that it names.
	if strings.HasPrefix(d.PathBase(name), "marker.") {
		if err := d.syncFolderOf(name); err != nil {
			return nil, err
		}
	}
	return d.openFile(name, func() (vfs.File, error) { return d.FS.Create(name, category) })
}

func (d *disk) createForCompaction(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	var f vfs.File
	err := d.attempt(func() (err error) {
		f, err = d.FS.Create(name, category)
		return err
	})
	if err != nil {
		return nil, err
	}
	return compactionFile{&file{File: f, disk: d, path: name}}, nil
}

// syncFolderOf waits out a shortage to open a file's folder, but never repeats a failed sync.
func (d *disk) syncFolderOf(name string) error {
	folder, err := d.openFile(name, func() (vfs.File, error) { return d.FS.OpenDir(d.PathDir(name)) })
	if err != nil {
		return err
	}
	return errors.Join(folder.Sync(), folder.Close())
}

// Open slows a failure in a shortage, since Pebble's background work tries again at once.
func (d *disk) Open(name string, options ...vfs.OpenOption) (vfs.File, error) {
	f, err := d.FS.Open(name, options...)
	// A long read asks at each block for a second descriptor, and does well without it.
	if shortage(err) != "" && !slices.Contains(options, vfs.SequentialReadsOption) {
		time.Sleep(shortagePause)
	}
	return f, err
}

// ReuseForWrite takes its two steps apart, because the first cannot be repeated when the second fails.
func (d *disk) ReuseForWrite(oldName, name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	if err := d.Rename(oldName, name); err != nil {
		return nil, err
	}
	return d.openFile(name, func() (vfs.File, error) { return d.OpenReadWrite(name, category) })
}

func (d *disk) Rename(oldName, name string) error {
	return d.insist(name, func() error { return d.FS.Rename(oldName, name) })
}

func (d *disk) OpenDir(name string) (vfs.File, error) {
	f, err := d.FS.OpenDir(name)
	// The store opens its own folder at the start; later calls are a snapshot's.
	if err != nil || d.armed.Load() {
		return f, err
	}
	return &file{File: f, disk: d, path: name}, nil
}

func syncFolder(fs vfs.FS, path string) error {
	folder, err := fs.OpenDir(path)
	if err != nil {
		return err
	}
	return errors.Join(folder.Sync(), folder.Close())
}

func (d *disk) Unwrap() vfs.FS { return d.FS }

type file struct {
	vfs.File
	disk *disk
	path string
}

func (f *file) Write(p []byte) (written int, err error) {
	err = f.disk.insist(f.path, func() error {
		n, err := f.File.Write(p[written:])
		written += max(n, 0)
		return err
	})
	return written, err
}

// Preallocate is a hint, which would have even an empty log take its full size.
func (*file) Preallocate(_, _ int64) error { return nil }

func (f *file) Sync() error     { return f.disk.check(f.File.Sync()) }
func (f *file) SyncData() error { return f.disk.check(f.File.SyncData()) }

func (f *file) SyncTo(length int64) (bool, error) {
	full, err := f.File.SyncTo(length)
	return full, f.disk.check(err)
}

type compactionFile struct{ *file }

func (f compactionFile) Write(p []byte) (written int, err error) {
	err = f.disk.attempt(func() error {
		written, err = f.File.Write(p)
		return err
	})
	return written, err
}
