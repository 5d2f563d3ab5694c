package hbase

import (
	"strings"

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

// oneCell returns a mutation that carries its only cell within itself.
func (d *durability) oneCell(kind pb.MutationProto_MutationType, key []byte, family string, qualifier, value []byte) []byte {
	mutation := d.mutation(kind)
	mutation.Row = key
	cell := &pb.MutationProto_ColumnValue_QualifierValue{Qualifier: present(qualifier), Value: present(value)}
	mutation.ColumnValue = []*pb.MutationProto_ColumnValue{{
		Family:         []byte(family),
		QualifierValue: []*pb.MutationProto_ColumnValue_QualifierValue{cell},
	}}
	return encode(mutation)
}
