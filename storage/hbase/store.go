// Package hbase keeps the table contract on a cluster of HBase 1.2 or later. It
// is safe for concurrent use.
//
// It takes HBase's messages and filters from gohbase, but connects, routes and
// retries by itself. gohbase's own client has no batch call and no Kerberos, can
// drop rows from a scan, retries without end, and stays on a server that has gone mute.
//
// Every operation follows one pattern: find the regions in a cached copy of
// hbase:meta, send one request for as much work as a server can take, and after
// any passing failure reload the copy and send again what is left.
package hbase

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/promtsd/promtsd/internal/retry"
	"github.com/promtsd/promtsd/storage/hbase/kerberos"
	"github.com/promtsd/promtsd/storage/table"
)

// Options says where the cluster is.
type Options struct {
	// Quorum lists ZooKeeper's servers as host[:port],...
	Quorum string
	// Znode is HBase's folder in ZooKeeper, /hbase by default.
	Znode string
	// Fsync has every write forced to the disks of the log, and not only sent to their machines.
	// Without it, that happens if the cluster or any table named to the Store asks for it.
	Fsync bool
	// Kerberos logs in to each server. Without it, authentication is simple.
	Kerberos *kerberos.Client
	Logger   *slog.Logger
}

// Store is a connection to a cluster.
type Store struct {
	pool     *connPool
	version  *clusterVersion
	meta     *metaTable
	admin    *admin
	settings *settingsWatcher

	mu     sync.Mutex
	tables map[string]*Table
}

// Table is one table of the cluster.
type Table struct {
	name     string
	pool     *connPool
	version  *clusterVersion
	settings *settingsWatcher
	locator  *locator
	sender   *batchSender
	// rowBytes estimates the size of the rows that Get fetches.
	rowBytes atomic.Int64
}

// openPatience is how long Open keeps trying a cluster that does not answer.
const openPatience = 2 * time.Second

// Open connects to a cluster and checks that it serves.
func Open(ctx context.Context, options Options) (*Store, error) {
	zooKeeper, err := newZooKeeper(options.Quorum, cmp.Or(options.Znode, "/hbase"))
	if err != nil {
		return nil, err
	}
	logger := cmp.Or(options.Logger, slog.New(slog.DiscardHandler))
	pool := newConnPool(zooKeeper, dialer{kerberos: options.Kerberos, logger: logger})
	version := &clusterVersion{logger: logger}
	s := &Store{
		pool:     pool,
		version:  version,
		meta:     newMetaTable(pool, version),
		admin:    &admin{pool: pool, version: version, logger: logger},
		settings: newSettingsWatcher(pool, version, options.Fsync, logger),
		tables:   map[string]*Table{},
	}
	err = persist(ctx, openPatience, func() error { return s.checkServing(ctx) })
	if err == nil {
		err = s.checkVersion(ctx)
	}
	if err != nil {
		s.Close()
		return nil, fmt.Errorf("cannot use HBase at %s: %w", options.Quorum, retry.Unmarked(err))
	}
	return s, nil
}

// checkServing returns nil if hbase:meta answers.
func (s *Store) checkServing(ctx context.Context) error {
	_, err := s.meta.listRegions(ctx, "hbase:namespace")
	if errors.Is(err, table.ErrNoTable) {
		return nil // An answer all the same.
	}
	// A secured cluster may get no further than electing its master.
	if errors.Is(err, errNoZnode) {
		if _, refusal := s.pool.master(ctx); errors.Is(refusal, errKerberos) {
			return refusal
		}
	}
	return err
}

// checkVersion fails only for a version that cannot work. Reads and writes need no master.
func (s *Store) checkVersion(ctx context.Context) error {
	master, err := s.pool.master(ctx)
	if err == nil {
		err = s.version.learn(ctx, master)
	}
	if errors.Is(err, errTooOld) {
		return err
	}
	return nil
}

// Traits implements table.Store.
func (s *Store) Traits() table.Traits { return table.Traits{} }

// Table names a table, as NAME or NAMESPACE:NAME.
func (s *Store) Table(name string) table.Table { return s.table(name) }

func (s *Store) table(name string) *Table {
	name = strings.TrimPrefix(name, "default:")
	s.mu.Lock()
	defer s.mu.Unlock()
	if t := s.tables[name]; t != nil {
		return t
	}
	locator := &locator{
		table: name,
		alive: s.pool.alive,
		load:  func(ctx context.Context) ([]*region, error) { return s.meta.listRegions(ctx, name) },
	}
	t := &Table{
		name:     name,
		pool:     s.pool,
		version:  s.version,
		settings: s.settings,
		locator:  locator,
		sender:   &batchSender{pool: s.pool, locator: locator},
	}
	s.tables[name] = t
	s.settings.add(name)
	return t
}

// Exists implements table.Store.
func (s *Store) Exists(ctx context.Context, name string) (bool, error) {
	err := persist(ctx, patience, func() error {
		_, err := s.meta.listRegions(ctx, s.table(name).name)
		return err
	})
	if errors.Is(err, table.ErrNoTable) {
		return false, nil
	}
	return err == nil, retry.Unmarked(err)
}

// Create implements table.Store. It makes a missing namespace too, and takes
// the best compression that is known to work.
func (s *Store) Create(ctx context.Context, spec table.Spec) error {
	t := s.table(spec.Name)
	exists, err := s.Exists(ctx, spec.Name)
	if err == nil && !exists {
		err = persist(ctx, createPatience, func() error { return s.admin.create(ctx, spec) })
	}
	if err == nil {
		err = persist(ctx, createPatience, func() error { return t.serving(ctx, spec.Splits) })
	}
	if err != nil {
		return fmt.Errorf("create the HBase table %s: %w", spec.Name, retry.Unmarked(err))
	}
	if spec.Expiry.With != "" {
		spec.Expiry.With = s.table(spec.Expiry.With).name
		s.settings.setExpiry(t.name, spec.Expiry)
	}
	return nil
}

// Close ends the connections. It never fails.
func (s *Store) Close() error {
	s.pool.close()
	return nil
}
