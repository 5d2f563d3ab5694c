package hbase

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/tsuna/gohbase/pb"
)

// A write is as durable as its table or the cluster asks, and at least SYNC_WAL.
// No single level says that to HBase. SYNC_WAL overrides a table's FSYNC_WAL and
// the cluster's hbase.wal.hsync, which no call reveals. USE_DEFAULT obeys them,
// but it obeys a table's SKIP_WAL too. So two things work together:
//
//   - A region syncs a batch at the highest level among its mutations. Ours ask
//     for SYNC_WAL, beside an empty put that asks for USE_DEFAULT. That holds from
//     the moment when a table is altered, and needs no master.
//   - A sample passes through several tables, so what one of them asks must hold
//     for all. The store reads their settings from the master, and asks for
//     FSYNC_WAL where they call for it or are not known.

// durability is a level that writes ask of the log.
type durability struct {
	level pb.MutationProto_Durability
	// put and delete begin mutations whose cells are in a block.
	put, delete []byte
}

var (
	syncWAL    = newDurability(pb.MutationProto_SYNC_WAL)
	fsyncWAL   = newDurability(pb.MutationProto_FSYNC_WAL)
	clusterWAL = newDurability(pb.MutationProto_USE_DEFAULT)
)

func newDurability(level pb.MutationProto_Durability) *durability {
	d := &durability{level: level}
	d.put = encode(d.mutation(pb.MutationProto_PUT))
	d.delete = encode(d.mutation(pb.MutationProto_DELETE))
	return d
}

func (d *durability) mutation(kind pb.MutationProto_MutationType) *pb.MutationProto {
	return &pb.MutationProto{MutateType: &kind, Durability: &d.level}
}

// addRegionDefault adds the empty put that raises a group to its region's own
// durability. The key is that of the item, which is in the same group.
func (m *multi) addRegionDefault(last *group, item int, key []byte) {
	empty := &pb.MutationProto{
		Row:        key,
		MutateType: pb.MutationProto_PUT.Enum(),
		Durability: pb.MutationProto_USE_DEFAULT.Enum(),
	}
	m.add(last, item, actionMutation, encode(empty))
}

// demand is what a table's settings say of durability.
type demand int

const (
	// unknownDemand is that of a table which the master has not described yet.
	unknownDemand demand = iota
	// clusterDemand leaves durability to the cluster.
	clusterDemand
	// lesserDemand is a setting below FSYNC_WAL. It hides what the cluster asks.
	lesserDemand
	fsyncDemand
)

// demandOf takes a table that does not exist for one that Create will make.
func demandOf(schema *pb.TableSchema) demand {
	settings := map[string]string{}
	for _, pair := range schema.GetAttributes() {
		settings[string(pair.First)] = string(pair.Second)
	}
	for _, pair := range schema.GetConfiguration() {
		settings[pair.GetName()] = pair.GetValue()
	}
	level := strings.ToUpper(settings["DURABILITY"])
	// A table can have its own value of the cluster's setting.
	hsync := strings.ToLower(strings.TrimSpace(settings["hbase.wal.hsync"]))
	switch {
	case level == "FSYNC_WAL" || hsync == "true":
		return fsyncDemand
	case hsync == "" && (level == "" || level == "USE_DEFAULT"):
		return clusterDemand
	}
	return lesserDemand
}

// durability returns the level that the table's next write asks for.
func (t *Table) durability() *durability {
	s := t.store
	if s.alwaysFsync {
		return fsyncWAL
	}
	// A store that only reads never needs the master.
	s.watching.Do(func() { go s.watchDemands() })
	s.mu.Lock()
	defer s.mu.Unlock()
	if t.demand == lesserDemand {
		return fsyncWAL
	}
	for _, other := range s.tables {
		if other.demand == fsyncDemand || other.demand == unknownDemand {
			return fsyncWAL
		}
	}
	return syncWAL
}

// demandInterval is how long an altered table can go unnoticed by the others.
const demandInterval = 5 * time.Second

// watchDemands follows the tables' settings until the store is closed. The last
// answer serves while the master is away, since no table is altered without it.
func (s *Store) watchDemands() {
	var master *conn
	failing := false
	for s.alive.Err() == nil {
		var err error
		master, err = s.askDemands(master)
		if err != nil && !failing && s.alive.Err() == nil {
			s.logger.Warn("Cannot follow the tables' durability and TTL through HBase's master; "+
				"writes ask for FSYNC_WAL unless it has answered before", "err", err)
		}
		failing = err != nil
		select {
		case <-time.After(demandInterval):
		case <-s.tableNamed:
		case <-s.alive.Done():
		}
	}
}

// askDemands finds the master if it is nil, and returns the one to ask next
// time. Each search costs ZooKeeper a session.
func (s *Store) askDemands(master *conn) (*conn, error) {
	if master == nil {
		found, err := s.connectToMaster(s.alive)
		if err != nil {
			return nil, err
		}
		// A new master may be a new release.
		if err := s.learnVersion(s.alive, found); err != nil {
			return nil, err
		}
		master = found
	}
	err := s.readDemands(s.alive, master)
	if err != nil && !isPermanent(err) {
		return nil, err
	}
	return master, err
}

func (s *Store) readDemands(ctx context.Context, master *conn) error {
	s.mu.Lock()
	tables := slices.Collect(maps.Values(s.tables))
	s.mu.Unlock()
	schemas := map[string]*pb.TableSchema{}
	for _, t := range tables {
		schema, err := readSchema(ctx, master, t.name)
		if err != nil {
			return err
		}
		schemas[t.name] = schema
		asked := demandOf(schema)
		s.mu.Lock()
		before := t.demand
		t.demand = asked
		s.mu.Unlock()
		if asked == before {
			continue
		}
		switch asked {
		case fsyncDemand:
			s.logger.Info("A table asks for fsync, so writes to every table do", "table", t.name)
		case lesserDemand:
			s.logger.Info("A table's durability hides the cluster's, so writes to it ask for FSYNC_WAL", "table", t.name)
		}
	}
	for _, t := range tables {
		s.mu.Lock()
		expiry := t.expiry
		s.mu.Unlock()
		if err := s.followTTL(ctx, master, schemas[t.name], schemas[expiry.With], expiry); err != nil {
			return err
		}
	}
	return nil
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
