package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/promtsd/promtsd/adapter"
	"github.com/promtsd/promtsd/storage"
	"github.com/promtsd/promtsd/storage/embedded"
	"github.com/promtsd/promtsd/storage/hbase"
	"github.com/promtsd/promtsd/storage/hbase/kerberos"
	"github.com/promtsd/promtsd/storage/table"
)

// backend says where the data is: in HBase if there is a quorum, or else in a folder.
type backend struct {
	path          string
	quorum, znode string
	fsync         bool
	// kerberos turns Kerberos on if any of it is set.
	kerberos     kerberos.Options
	maxOpenFiles int
	options      storage.Options
	// These record flags that were given, which win over opentsdb.conf.
	tableChosen, modeChosen, pathChosen bool
}

// openStorage is a database and the store beneath it.
type openStorage struct {
	adapter.Storage
	store table.Store
}

func (b *backend) open(ctx context.Context) (*openStorage, error) {
	openStore := b.openEmbedded
	if b.quorum != "" {
		openStore = b.openHBase
	}
	opened, err := openStore(ctx)
	if err != nil {
		return nil, err
	}
	b.options.NotBefore = installed()
	opened.DB, err = storage.Open(ctx, opened.store, b.options)
	if err != nil {
		_ = opened.store.Close() // The first error is the cause.
		return nil, fmt.Errorf("cannot open %s: %w", opened.Name, err)
	}
	return opened, nil
}

// installed returns when this program was put here, or zero. Whatever the clock says now, that time has come.
func installed() time.Time {
	path, err := os.Executable()
	if err != nil {
		return time.Time{}
	}
	info, err := os.Stat(path)
	if err != nil {
		return time.Time{}
	}
	return info.ModTime()
}

func (b *backend) usesKerberos() bool { return b.kerberos != kerberos.Options{} }

func (b *backend) openHBase(ctx context.Context) (*openStorage, error) {
	options := hbase.Options{Quorum: b.quorum, Znode: b.znode, Fsync: b.fsync, Logger: b.options.Logger}
	if b.usesKerberos() {
		options.Kerberos = kerberos.New(b.kerberos)
	}
	store, err := hbase.Open(ctx, options)
	if err != nil {
		return nil, err
	}
	name := fmt.Sprintf("HBase table %s at %s", b.options.DataTable, b.quorum)
	return &openStorage{store: store, Storage: adapter.Storage{Name: name}}, nil
}

func (b *backend) openEmbedded(context.Context) (*openStorage, error) {
	path, err := filepath.Abs(b.path)
	if err != nil {
		return nil, err
	}
	store, err := embedded.Open(embedded.Options{
		Path: path, ReadOnly: b.options.ReadOnly, MaxOpenFiles: b.maxOpenFiles, Memory: b.options.Memory,
		Logger: b.options.Logger,
	})
	if err != nil {
		return nil, err
	}
	snapshot := func() (string, error) {
		if b.options.ReadOnly {
			return "", errors.New("a read-only store does not change, so copy its folder")
		}
		dir := filepath.Join(path, "snapshots", time.Now().UTC().Format("20060102T150405.000Z"))
		if err := os.MkdirAll(filepath.Dir(dir), 0o750); err != nil {
			return "", err
		}
		return dir, store.Snapshot(dir)
	}
	served := adapter.Storage{Name: "the embedded store in " + path, Snapshot: snapshot, Stopped: store.Stopped()}
	return &openStorage{store: store, Storage: served}, nil
}

func (s *openStorage) close(ctx context.Context) error {
	err := s.DB.Close(ctx)
	if err != nil {
		err = fmt.Errorf("the last flush did not finish (see --storage.shutdown-timeout), "+
			"so acknowledged samples wait in the journal for the next adapter: %w", err)
	}
	closeErr := s.store.Close()
	return errors.Join(err, closeErr)
}
