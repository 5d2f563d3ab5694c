// Package embedded keeps the table contract in one Pebble database, for a
// single process. Each cell is one key. Writes apply in the order they come,
// and are synced before they return.
//
// A Store is safe for concurrent use.
package embedded

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/promtsd/promtsd/internal/memlimit"
	"github.com/promtsd/promtsd/storage/table"
)

// Options says where the store is.
type Options struct {
	// Memory is the whole process's, of which the cache and the write buffers have a share.
	Memory   memlimit.Limit
	Path     string
	ReadOnly bool
	Logger   *slog.Logger
	// MaxOpenFiles is how many files Pebble keeps open while they are not in use.
	// It takes 0 for 1000, and raises any other number to at least 74.
	MaxOpenFiles int
	// FS replaces the disk, for tests.
	FS vfs.FS
}

// Store is the embedded back end.
type Store struct {
	db      *pebble.DB
	disk    *disk
	lock    *pebble.Lock
	options Options

	// deleted estimates the bytes that reclaim has yet to free.
	deleted atomic.Uint64

	// committing is shared by commits, and held alone by a snapshot.
	committing sync.RWMutex

	// swapping makes each read-then-write one step.
	swapping sync.Mutex

	mu     sync.Mutex
	tables map[string]byte // the first byte of each table's keys
	closed bool
	calls  sync.WaitGroup
}

const (
	// Keys that begin with catalogPrefix map a table's name to its own prefix.
	catalogPrefix = 0
	// Transient tables have prefixes from here on, and files of their own.
	transientPrefix = 0x80
	maxTables       = 126
)

var errClosed = errors.New("the embedded store is closed")

// Open opens the store, and creates it if need be.
func Open(options Options) (*Store, error) {
	s, err := open(options)
	if err != nil {
		return nil, fmt.Errorf("open the data folder %s (--storage.path): %w", options.Path, err)
	}
	return s, nil
}

func open(options Options) (*Store, error) {
	if options.FS == nil {
		options.FS = vfs.Default
	}
	if options.Logger == nil {
		options.Logger = slog.New(slog.DiscardHandler)
	}
	if err := prepareFolder(options); err != nil {
		return nil, err
	}
	lock, err := pebble.LockDirectory(options.Path, options.FS)
	if err != nil {
		if errors.Is(err, syscall.EAGAIN) || strings.Contains(err.Error(), "lock held") {
			return nil, errors.New("it is locked by another promtsd")
		}
		return nil, err
	}
	s := &Store{disk: newDisk(options), lock: lock, options: options, tables: map[string]byte{}}
	s.db, err = pebble.Open(options.Path, s.pebbleOptions())
	if err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	if err := s.readCatalog(); err != nil {
		return nil, errors.Join(err, s.db.Close(), lock.Close())
	}
	s.disk.armed.Store(true)
	return s, nil
}

func (s *Store) pebbleOptions() *pebble.Options {
	options := s.options
	o := &pebble.Options{
		FS:                 s.disk,
		Lock:               s.lock,
		ReadOnly:           options.ReadOnly,
		Logger:             pebbleLogger{options.Logger, s.disk},
		FormatMajorVersion: pebble.FormatValueSeparation,
		MaxOpenFiles:       options.MaxOpenFiles,
		CacheSize:          min(128<<20, options.Memory.Store()/2),
		// Journal records that are deleted within one memtable never reach a file.
		MemTableSize:                uint64(min(32<<20, options.Memory.Store()/6)),
		MemTableStopWritesThreshold: 3,
		L0CompactionThreshold:       8,
		L0StopWritesThreshold:       100,
	}
	// By default this stops the store. It is enough that the read fails.
	o.EventListener = &pebble.EventListener{DataCorruption: func(damage pebble.DataCorruptionInfo) {
		options.Logger.Error("A file of the embedded store is damaged; restore a snapshot",
			"path", damage.Path, "err", damage.Details.Error())
	}}
	o.TargetFileSizes[0] = 8 << 20
	o.Levels[0].BlockSize = 16 << 10
	o.ApplyCompressionSettings(func() pebble.DBCompressionSettings {
		return pebble.UniformDBCompressionSettings(sstable.ZstdCompression)
	})
	o.Experimental.SpanPolicyFunc = pebble.MakeStaticSpanPolicyFunc(bytes.Compare,
		pebble.KeyRange{Start: []byte{transientPrefix}, End: []byte{0xff}}, pebble.SpanPolicy{PreferFastCompression: true})
	return o
}

func (s *Store) readCatalog() error {
	iter, err := s.db.NewIter(&pebble.IterOptions{UpperBound: []byte{catalogPrefix + 1}})
	if err != nil {
		return err
	}
	iter.First()
	for iter.Valid() {
		s.tables[string(iter.Key()[1:])] = iter.Value()[0]
		iter.Next()
	}
	return iter.Close()
}

// admit runs a call unless the store is closed. Pebble panics once closed, so Close waits for such calls.
func (s *Store) admit(ctx context.Context, call func() error) error {
	s.mu.Lock()
	err := errClosed
	if !s.closed {
		err = errors.Join(ctx.Err(), s.disk.failure())
	}
	if err == nil {
		s.calls.Add(1)
	}
	s.mu.Unlock()
	if err != nil {
		return err
	}
	defer s.calls.Done()
	return call()
}

func (s *Store) prefix(name string) (byte, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	prefix, ok := s.tables[name]
	return prefix, ok
}

// Exists implements table.Store.
func (s *Store) Exists(ctx context.Context, name string) (exists bool, err error) {
	err = s.admit(ctx, func() error {
		_, exists = s.prefix(name)
		return nil
	})
	return exists, err
}

// Create implements table.Store.
func (s *Store) Create(ctx context.Context, spec table.Spec) error {
	return s.admit(ctx, func() error { return s.create(spec) })
}

func (s *Store) create(spec table.Spec) error {
	s.swapping.Lock()
	defer s.swapping.Unlock()
	if _, ok := s.prefix(spec.Name); ok {
		return nil
	}
	// Only this method writes the map, and swapping excludes its other calls.
	if len(s.tables) >= maxTables {
		return fmt.Errorf("the embedded store holds at most %d tables", maxTables)
	}
	prefix := byte(len(s.tables) + 1)
	if spec.Transient {
		prefix += transientPrefix
	}
	err := s.write(func(b *pebble.Batch) error {
		return b.Set(append([]byte{catalogPrefix}, spec.Name...), []byte{prefix}, nil)
	})
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.tables[spec.Name] = prefix
	return nil
}

// Traits implements table.Store.
func (s *Store) Traits() table.Traits { return table.Local() }

// Table implements table.Store.
func (s *Store) Table(name string) table.Table { return &rows{store: s, name: name} }

// write commits, with a sync, the batch that fill makes.
func (s *Store) write(fill func(*pebble.Batch) error) error {
	// A flush's batches are too large for Pebble to reuse their memory unasked.
	batch := s.db.NewBatch(pebble.WithMaxRetainedSizeBytes(4 << 20))
	if err := fill(batch); err != nil || batch.Empty() {
		return errors.Join(err, batch.Close())
	}
	return s.disk.await(func() error {
		s.committing.RLock()
		defer s.committing.RUnlock()
		return errors.Join(batch.Commit(pebble.Sync), batch.Close())
	})
}

// Snapshot makes, in a new folder, a store that holds every write acknowledged
// so far. Within one file system it shares the data files by hard links.
func (s *Store) Snapshot(dir string) error {
	return s.admit(context.Background(), func() error { return s.snapshot(dir) })
}

func (s *Store) snapshot(dir string) error {
	// Without a descriptor Pebble cannot remove a copy that failed, which must not pass for a whole one.
	partial := dir + ".partial"
	err := s.disk.await(func() error {
		// A reused log holds old bytes past its end, so a copy that commits overtake would not open.
		s.committing.Lock()
		defer s.committing.Unlock()
		return s.db.Checkpoint(partial, pebble.WithFlushedWAL())
	})
	if err != nil {
		return err
	}
	return renameDurably(s.options.FS, partial, dir)
}

// Stopped is closed once the store cannot go on without a restart, as after a
// failed sync. A shortage of space or of file descriptors does not close it.
func (s *Store) Stopped() <-chan struct{} { return s.disk.stopped }

// Close implements table.Store.
func (s *Store) Close() error {
	s.mu.Lock()
	closed := s.closed
	s.closed = true
	s.mu.Unlock()
	if closed {
		return nil
	}
	s.calls.Wait()
	err := s.disk.await(s.shutDown)
	if err != nil {
		// Pebble is left as a crash would leave it, holding the lock until we exit.
		s.disk.fail(err)
	}
	return err
}

// shutDown leaves no log to replay, and no deleted journal record on disk.
func (s *Store) shutDown() error {
	if s.options.ReadOnly {
		return errors.Join(s.db.Close(), s.lock.Close())
	}
	if err := s.db.Close(); err != nil {
		return err
	}
	// Only by opening does Pebble both empty its logs and delete them. It is kept
	// from starting other compactions, which closing would have to wait for.
	options := s.pebbleOptions()
	options.DisableAutomaticCompactions = true
	db, err := pebble.Open(s.options.Path, options)
	if err != nil {
		return err
	}
	err = db.Compact(context.Background(), []byte{transientPrefix}, []byte{0xff}, false)
	return errors.Join(err, db.Close(), s.lock.Close())
}

// pebbleLogger keeps Pebble from ending the process.
type pebbleLogger struct {
	logger *slog.Logger
	disk   *disk
}

func (l pebbleLogger) Infof(format string, args ...any) {
	l.logger.Debug("Embedded store", "event", fmt.Sprintf(format, args...))
}

func (l pebbleLogger) Errorf(format string, args ...any) {
	l.logger.Error("Embedded store", "err", fmt.Sprintf(format, args...))
}

func (l pebbleLogger) Fatalf(format string, args ...any) {
	l.disk.halt(fmt.Errorf(format, args...))
}
