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

	"golang.org/x/sync/singleflight"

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
	logger    *slog.Logger
	zooKeeper zooKeeper
	kerberos  *kerberos.Client
	meta      *Table

	knownVersion atomic.Pointer[version]

	alwaysFsync bool
	// watching starts watchDemands, and tableNamed wakes it.
	watching   sync.Once
	tableNamed chan struct{}

	// alive ends at Close. Work that callers share runs under it, so that one
	// caller's cancellation fails no other.
	alive  context.Context
	cancel context.CancelCauseFunc
	dials  singleflight.Group

	mu     sync.Mutex
	conns  map[endpoint]*conn
	tables map[string]*Table
}

var errClosed = permanent{errors.New("the HBase client is closed")}

// openPatience is how long Open keeps trying a cluster that does not answer.
const openPatience = 2 * time.Second

// Open connects to a cluster and checks that it serves.
func Open(ctx context.Context, options Options) (*Store, error) {
	zooKeeper, err := newZooKeeper(options.Quorum, cmp.Or(options.Znode, "/hbase"))
	if err != nil {
		return nil, err
	}
	s := &Store{
		logger:      cmp.Or(options.Logger, slog.New(slog.DiscardHandler)),
		zooKeeper:   zooKeeper,
		kerberos:    options.Kerberos,
		alwaysFsync: options.Fsync,
		tableNamed:  make(chan struct{}, 1),
		conns:       map[endpoint]*conn{},
		tables:      map[string]*Table{},
	}
	s.alive, s.cancel = context.WithCancelCause(context.Background())
	s.meta = &Table{store: s, name: "hbase:meta", load: s.locateMeta}

	err = persist(ctx, openPatience, func() error {
		_, err := s.listRegions(ctx, "hbase:namespace")
		if errors.Is(err, table.ErrNoTable) {
			return nil // An answer all the same.
		}
		// A secured cluster may get no further than electing its master.
		if errors.Is(err, errNoZnode) {
			if _, refusal := s.connectToMaster(ctx); errors.Is(refusal, errKerberos) {
				return refusal
			}
		}
		return err
	})
	if err == nil {
		err = s.checkVersion(ctx)
	}
	if err != nil {
		s.Close()
		return nil, fmt.Errorf("cannot use HBase at %s: %w", options.Quorum, err)
	}
	return s, nil
}

// checkVersion fails only for a version that cannot work. Reads and writes need no master.
func (s *Store) checkVersion(ctx context.Context) error {
	master, err := s.connectToMaster(ctx)
	if err == nil {
		err = s.learnVersion(ctx, master)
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
	t := s.tables[name]
	if t == nil {
		t = &Table{store: s, name: name, load: func(ctx context.Context) ([]*region, error) { return s.listRegions(ctx, name) }}
		s.tables[name] = t
		select {
		case s.tableNamed <- struct{}{}:
		default:
		}
	}
	return t
}

// Close ends the connections. It never fails.
func (s *Store) Close() error {
	s.cancel(errClosed)
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, c := range s.conns {
		c.close(errClosed)
	}
	return nil
}

// share runs work once for all who ask under one key at the same time.
func share[T any](ctx context.Context, group *singleflight.Group, key string, work func() (T, error)) (T, error) {
	select {
	case result := <-group.DoChan(key, func() (any, error) { return work() }):
		return result.Val.(T), result.Err
	case <-ctx.Done():
		var none T
		return none, context.Cause(ctx)
	}
}
