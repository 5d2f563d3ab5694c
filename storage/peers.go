package storage

import (
	"context"
	"encoding/binary"
	"slices"
	"sync"
	"time"

	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/journal"
	"github.com/promtsd/promtsd/storage/table"
)

// peers deals the partitions out among the live adapters. Each keeps changing a
// row of its own, and holds its lease while the others see it change: no clocks
// are compared. A lease only saves repeated work. Two adapters that both think
// they hold a partition are kept safe by its checkpoint.
type peers struct {
	mu    sync.Mutex
	self  uint64
	live  []uint64 // sorted
	beats map[uint64]beat
}

type beat struct {
	value   uint64
	changed time.Time
}

// The row of an adapter is deleted once it is silent for this many leases.
const leasesUntilForgotten = 30

func (p *peers) join(self uint64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.self, p.live = self, []uint64{self}
}

func (p *peers) count() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.live)
}

func (p *peers) holds(partition int) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.live) > 0 && p.live[partition%len(p.live)] == p.self
}

// hear takes every adapter's row, and returns the adapters to forget.
func (p *peers) hear(values map[uint64]uint64, lease time.Duration) (gone []uint64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	beats := map[uint64]beat{}
	p.live = p.live[:0]
	for id, value := range values {
		b, known := p.beats[id]
		if !known || b.value != value {
			b = beat{value, time.Now()}
		}
		beats[id] = b
		switch silence := time.Since(b.changed); {
		case silence < lease:
			p.live = append(p.live, id)
		case silence > leasesUntilForgotten*lease:
			gone = append(gone, id)
		}
	}
	p.beats = beats
	slices.Sort(p.live)
	return gone
}

func peerRow(id uint64) []byte { return binary.BigEndian.AppendUint64([]byte(peerPrefix), id) }

func forgetPeer(id uint64) table.Mutation {
	return table.Mutation{Key: peerRow(id), Delete: []table.Cell{{Family: journal.Family}}}
}

// meetPeers renews this adapter's lease and reads the others'.
func (db *DB) meetPeers(ctx context.Context) error {
	if !db.options.ReadOnly {
		value := binary.BigEndian.AppendUint64(nil, uint64(time.Now().UnixNano()))
		err := db.control.Mutate(ctx, []table.Mutation{{Key: peerRow(db.id), Put: []table.Cell{{Family: journal.Family, Value: value}}}})
		if err != nil {
			return wrap("renew the lease", err)
		}
	}
	if db.options.Embedded {
		return nil
	}
	values := map[uint64]uint64{}
	err := db.control.Scan(ctx, []table.Range{table.Prefix([]byte(peerPrefix))}, table.Filter{}, func(row table.Row) error {
		values[format.UID(row.Key[len(peerPrefix):])] = format.UID(row.Cells[0].Value)
		return nil
	})
	if err != nil {
		return wrap("read the leases", err)
	}
	var forgotten []table.Mutation
	for _, id := range db.peers.hear(values, db.options.Lease) {
		forgotten = append(forgotten, forgetPeer(id))
	}
	if len(forgotten) == 0 || db.options.ReadOnly {
		return nil
	}
	return wrap("delete old leases", db.control.Mutate(ctx, forgotten))
}

// leave hands this adapter's partitions on at once.
func (db *DB) leave(ctx context.Context) error {
	if db.options.ReadOnly {
		return nil
	}
	return wrap("give up the lease", db.control.Mutate(ctx, []table.Mutation{forgetPeer(db.id)}))
}
