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

	"github.com/promtsd/promtsd/internal/retry"
)

// disk stands between Pebble and the file system, because Pebble panics when a
// write to its log or manifest fails. It never shows Pebble such a failure:
//
//   - In a shortage of space, quota or file descriptors the write waits, and commits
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
	// healthy ends, with the cause, at the first fault or shortage. It is replaced once
	// no write waits and the store has not failed.
	healthy   context.Context
	endHealth context.CancelCauseFunc
	waiters   int
	failed    error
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
	d.healthy, d.endHealth = context.WithCancelCause(context.Background())
	return d
}

// await runs a write and waits for it, unless the disk is or becomes unhealthy.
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
		d.addWaiter(context.Cause(healthy))
		go func() {
			if err := <-done; err != nil {
				d.logger.Warn("A write that waited for the disk has failed", "err", err)
			}
			d.removeWaiter()
		}()
		return context.Cause(healthy)
	}
}

// addWaiter counts a write that waits for the disk. New writes are refused while there is one.
func (d *disk) addWaiter(cause error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.waiters++
	d.endHealth(cause)
}

func (d *disk) removeWaiter() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.waiters--
	if d.waiters == 0 && d.failed == nil {
		d.healthy, d.endHealth = context.WithCancelCause(context.Background())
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
		d.endHealth(d.failed)
	}
}

// halt fails the store and never returns.
func (d *disk) halt(cause error) {
	d.logger.Error("The embedded store has stopped; mend the disk and restart", "err", cause)
	d.fail(cause)
	select {}
}

// retryInShortage repeats an operation on a file of the store for as long as a shortage lasts.
func (d *disk) retryInShortage(path string, operation func() error) error {
	// A snapshot's files are elsewhere, and its errors are its own.
	if d.PathDir(path) != d.folder {
		return operation()
	}
	err := d.unlessFailed(operation)
	if d.armed.Load() && shortage(err) != "" {
		err = d.waitOutShortage(err, operation)
	}
	return d.check(err)
}

// waitOutShortage refuses new writes, and repeats an operation until it succeeds or fails for another cause.
func (d *disk) waitOutShortage(failure error, operation func() error) error {
	cause := fmt.Errorf("%s: %w", shortage(failure), failure)
	d.logger.Error("Writes are refused until a shortage passes", "err", cause)
	d.addWaiter(cause)
	defer d.removeWaiter()
	steadily := retry.Backoff{
		Asked:  func(error) time.Duration { return shortagePause },
		GiveUp: func(err error) bool { return shortage(err) == "" },
	}
	return steadily.Do(context.Background(), func() error { return d.unlessFailed(operation) })
}

// tryOnce runs an operation of a compaction, which is told of a shortage.
func (d *disk) tryOnce(operation func() error) error {
	err := d.unlessFailed(operation)
	if shortage(err) != "" {
		time.Sleep(shortagePause) // Pebble may try again at once.
		return err
	}
	return d.check(err)
}

// unlessFailed never returns once the store has failed, so that Pebble changes no more files.
func (d *disk) unlessFailed(operation func() error) error {
	if d.failure() != nil {
		select {}
	}
	return operation()
}

// check halts the store on an error, once it is open.
func (d *disk) check(err error) error {
	if err != nil && d.armed.Load() {
		d.halt(err)
	}
	return err
}

func (d *disk) openFile(path string, open func() (vfs.File, error)) (vfs.File, error) {
	var f vfs.File
	err := d.retryInShortage(path, func() (err error) {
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
	err := d.tryOnce(func() (err error) {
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
	return d.retryInShortage(name, func() error { return d.FS.Rename(oldName, name) })
}

func (d *disk) OpenDir(name string) (vfs.File, error) {
	f, err := d.FS.OpenDir(name)
	// The store opens its own folder at the start; later calls are a snapshot's.
	if err != nil || d.armed.Load() {
		return f, err
	}
	return &file{File: f, disk: d, path: name}, nil
}

func (d *disk) Unwrap() vfs.FS { return d.FS }
