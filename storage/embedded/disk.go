package embedded

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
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
//   - On a full disk the write waits for room, and commits are refused meanwhile.
//     Only a compaction is told, since it gives its room back when it fails.
//   - After any other fault, above all a failed sync, nobody knows what the file
//     holds. Pebble is stopped where it stands, as if by a crash, and every call
//     fails until a restart recovers from what is on disk.
type disk struct {
	vfs.FS
	folder string
	logger *slog.Logger
	// armed is off while the store opens, when errors are simply returned.
	armed atomic.Bool

	mu sync.Mutex
	// healthy ends, with the cause, at the first trouble. It is replaced once
	// nothing is stuck and the store has not failed.
	healthy context.Context
	trouble context.CancelCauseFunc
	stuck   int
	failed  error
}

const roomPoll = 200 * time.Millisecond

func newDisk(options Options) *disk {
	fs := options.FS
	d := &disk{FS: fs, folder: fs.PathDir(fs.PathJoin(options.Path, "LOCK")), logger: options.Logger}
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
		d.trouble(d.failed)
	}
}

// halt fails the store and never returns.
func (d *disk) halt(cause error) {
	d.logger.Error("The embedded store has stopped; mend the disk and restart", "err", cause)
	d.fail(cause)
	select {}
}

// insist repeats an operation on a file of the store until the disk has room.
func (d *disk) insist(path string, operation func() error) error {
	// A snapshot's files are elsewhere, and its errors are its own.
	if d.PathDir(path) != d.folder {
		return operation()
	}
	err := d.unlessFailed(operation)
	if d.armed.Load() && errors.Is(err, syscall.ENOSPC) {
		d.logger.Error("The disk is full; writes are refused until it has room", "path", d.folder)
		defer d.stick(fmt.Errorf("the disk of --storage.path is full: %w", err))()
		for errors.Is(err, syscall.ENOSPC) {
			time.Sleep(roomPoll)
			err = d.unlessFailed(operation)
		}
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
	// Pebble syncs the folder only after it has made a marker, so a power cut
	// could keep the marker and lose the new manifest that it names.
	if strings.HasPrefix(d.PathBase(name), "marker.") {
		if err := d.insist(name, func() error { return syncFolder(d.FS, d.PathDir(name)) }); err != nil {
			return nil, err
		}
	}
	f, err := d.openFile(name, func() (vfs.File, error) { return d.FS.Create(name, category) })
	if ours, ok := f.(*file); ok && category == "pebble-compaction" {
		return compactionFile{ours}, err
	}
	return f, err
}

func (d *disk) ReuseForWrite(oldName, name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	return d.openFile(name, func() (vfs.File, error) { return d.FS.ReuseForWrite(oldName, name, category) })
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
	err = f.disk.unlessFailed(func() error {
		written, err = f.File.Write(p)
		return err
	})
	if errors.Is(err, syscall.ENOSPC) {
		time.Sleep(roomPoll) // Pebble may try again at once.
		return written, err
	}
	return written, f.disk.check(err)
}
