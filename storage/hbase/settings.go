package hbase

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/tsuna/gohbase/pb"

	"github.com/promtsd/promtsd/internal/retry"
	"github.com/promtsd/promtsd/storage/table"
)

// settingsInterval is how long an altered table can go unnoticed by the others.
const settingsInterval = 5 * time.Second

// settingsWatcher follows the tables' settings through the master. It tells
// writes how durable to be, and keeps TTLs in step.
type settingsWatcher struct {
	pool        *connPool
	version     *clusterVersion
	logger      *slog.Logger
	alwaysFsync bool

	// started runs watch at the first need, so a store that only reads never needs the master.
	started sync.Once
	// added wakes watch for a new table.
	added chan struct{}

	mu       sync.Mutex
	demands  map[string]demand
	expiries map[string]table.Expiry
}

func newSettingsWatcher(pool *connPool, version *clusterVersion, alwaysFsync bool, logger *slog.Logger) *settingsWatcher {
	return &settingsWatcher{
		pool:        pool,
		version:     version,
		logger:      logger,
		alwaysFsync: alwaysFsync,
		added:       make(chan struct{}, 1),
		demands:     map[string]demand{},
		expiries:    map[string]table.Expiry{},
	}
}

// add has the watcher follow a new table.
func (w *settingsWatcher) add(name string) {
	w.swapDemand(name, unknownDemand)
	select {
	case w.added <- struct{}{}:
	default:
	}
}

// setExpiry has a table's TTL follow another's.
func (w *settingsWatcher) setExpiry(name string, expiry table.Expiry) {
	w.mu.Lock()
	w.expiries[name] = expiry
	w.mu.Unlock()
	w.start()
}

// durability returns the level that a table's next write asks for.
func (w *settingsWatcher) durability(name string) *durability {
	if w.alwaysFsync {
		return fsyncWAL
	}
	w.start()
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.demands[name] == lesserDemand {
		return fsyncWAL
	}
	for _, other := range w.demands {
		if other == fsyncDemand || other == unknownDemand {
			return fsyncWAL
		}
	}
	return syncWAL
}

func (w *settingsWatcher) start() { w.started.Do(func() { go w.watch(w.pool.alive) }) }

// watch follows the settings until the store is closed. The last answer serves
// while the master is away, since no table is altered without it.
func (w *settingsWatcher) watch(ctx context.Context) {
	var master *conn
	failing := false
	for ctx.Err() == nil {
		var err error
		master, err = w.poll(ctx, master)
		if err != nil && !failing && ctx.Err() == nil {
			w.logger.Warn("Cannot follow the tables' durability and TTL through HBase's master; "+
				"writes ask for FSYNC_WAL unless it has answered before", "err", err)
		}
		failing = err != nil
		select {
		case <-time.After(settingsInterval):
		case <-w.added:
		case <-ctx.Done():
		}
	}
}

// poll finds the master if it is nil, and returns the one to ask next time.
// Each search costs ZooKeeper a session.
func (w *settingsWatcher) poll(ctx context.Context, master *conn) (*conn, error) {
	if master == nil {
		found, err := w.pool.master(ctx)
		if err != nil {
			return nil, err
		}
		// A new master may be a new release.
		if err := w.version.learn(ctx, found); err != nil {
			return nil, err
		}
		master = found
	}
	err := w.refresh(ctx, master)
	if err != nil && !retry.IsPermanent(err) {
		return nil, err
	}
	return master, err
}

// refresh reads every table's schema, and then corrects the TTLs.
func (w *settingsWatcher) refresh(ctx context.Context, master *conn) error {
	w.mu.Lock()
	names := slices.Collect(maps.Keys(w.demands))
	w.mu.Unlock()
	schemas := map[string]*pb.TableSchema{}
	for _, name := range names {
		schema, err := readSchema(ctx, master, name)
		if err != nil {
			return err
		}
		schemas[name] = schema
		w.noteDemand(name, demandOf(schema))
	}
	w.mu.Lock()
	expiries := maps.Clone(w.expiries)
	w.mu.Unlock()
	for name, expiry := range expiries {
		if err := w.followTTL(ctx, master, schemas[name], schemas[expiry.With], expiry); err != nil {
			return err
		}
	}
	return nil
}

func (w *settingsWatcher) noteDemand(name string, asked demand) {
	before := w.swapDemand(name, asked)
	if asked == before {
		return
	}
	switch asked {
	case fsyncDemand:
		w.logger.Info("A table asks for fsync, so writes to every table do", "table", name)
	case lesserDemand:
		w.logger.Info("A table's durability hides the cluster's, so writes to it ask for FSYNC_WAL", "table", name)
	}
}

func (w *settingsWatcher) swapDemand(name string, asked demand) (before demand) {
	w.mu.Lock()
	defer w.mu.Unlock()
	before = w.demands[name]
	w.demands[name] = asked
	return before
}

// readSchema returns nil for a table that does not exist.
func readSchema(ctx context.Context, master *conn, name string) (*pb.TableSchema, error) {
	var found pb.GetTableDescriptorsResponse
	request := &pb.GetTableDescriptorsRequest{TableNames: []*pb.TableName{tableName(name)}}
	if err := master.ask(ctx, "GetTableDescriptors", request, &found); err != nil || len(found.TableSchema) == 0 {
		return nil, err
	}
	return found.TableSchema[0], nil
}
