// Package head keeps unflushed points in memory, by series.
//
// It reads and writes no table. The journal feeds it records, and truncates it once a
// flush has put their points in rows. Queries take snapshots of it, and a flush walks
// through it with a Flush.
//
// Everything here is safe for concurrent use, except a Flush. Each partition has one
// lock, and no other is taken while that is held.
package head

import (
	"maps"
	"math"
	"slices"
	"sync/atomic"
	"time"

	"github.com/promtsd/promtsd/storage/format"
)

// NoTime stands for no instant and no hour.
const NoTime = -1

// Options describes a head.
type Options struct {
	Layout     format.Layout
	Partitions int
	// MaxBytes bounds the points and the series together.
	MaxBytes int64
}

// Head is the unflushed points of every partition.
type Head struct {
	layout     format.Layout
	partitions []*Partition
	memory     memory
	opened     time.Time

	truncations atomic.Uint64
	seriesCount atomic.Int64
	// keepsArrivals is set once somebody has asked for them.
	keepsArrivals atomic.Bool
}

// New returns an empty head.
func New(options Options) *Head {
	h := &Head{layout: options.Layout, opened: time.Now()}
	h.memory.limit = options.MaxBytes
	for number := range options.Partitions {
		h.partitions = append(h.partitions, newPartition(h, uint8(number)))
	}
	return h
}

// Partitions lists the partitions, by number.
func (h *Head) Partitions() []*Partition { return h.partitions }

// PartitionOf returns the number of the partition that holds a metric.
func (h *Head) PartitionOf(metric uint64) int { return int(metric % uint64(len(h.partitions))) }

func (h *Head) partitionOfSeries(id format.TSUID) *Partition {
	return h.partitions[h.PartitionOf(h.layout.Metric(id))]
}

// Series appends the series with each TSUID, or a zero one for an empty TSUID.
func (h *Head) Series(dst []Series, ids ...format.TSUID) []Series {
	start := len(dst)
	dst = append(dst, make([]Series, len(ids))...)
	found := dst[start:]
	// Each partition is locked once, for all of its TSUIDs.
	lookUps := make([][]lookUp, len(h.partitions))
	for i, id := range ids {
		if id != "" {
			number := h.partitionOfSeries(id).number
			lookUps[number] = append(lookUps[number], lookUp{position: uint32(i), hash: hashID(id)})
		}
	}
	for number, p := range h.partitions {
		if len(lookUps[number]) > 0 {
			p.findAll(found, ids, lookUps[number])
		}
	}
	return dst
}

// SeriesCount is the number of series in the head, idle ones included.
func (h *Head) SeriesCount() int { return int(h.seriesCount.Load()) }

// Truncations rises whenever flushed points are about to leave the head.
func (h *Head) Truncations() uint64 { return h.truncations.Load() }

// Bytes is the size of the head's points.
func (h *Head) Bytes() int64 { return h.memory.points.Load() }

// Pressed reports that memory is short, so flushes should not wait until they are due.
func (h *Head) Pressed() bool { return h.memory.pressed() }

// Metrics lists the metrics that have series in the head.
func (h *Head) Metrics() []uint64 {
	var metrics []uint64
	for _, p := range h.partitions {
		p.mu.RLock()
		metrics = slices.AppendSeq(metrics, maps.Keys(p.metrics))
		p.mu.RUnlock()
	}
	return metrics
}

// Scope is which of a metric's series a search covers.
type Scope int

// The scopes of a search.
const (
	// AllSeries is every series with an unflushed point.
	AllSeries Scope = iota
	// NotInDayIndex is those with a point in a day for which the index may not list them.
	NotInDayIndex
)

// Search appends snapshots of a metric's series that keep accepts. keep runs
// under a lock, and must be quick.
func (h *Head) Search(dst []Snapshot, metric uint64, scope Scope, keep func(format.TSUID) bool) []Snapshot {
	p := h.partitions[h.PartitionOf(metric)]
	p.mu.RLock()
	defer p.mu.RUnlock()
	m := p.metrics[metric]
	if m == nil {
		return dst
	}
	refs := m.all
	if scope == NotInDayIndex {
		refs = m.notInDayIndex
	}
	history := p.history
	for _, ref := range refs {
		if keep(p.series.id(ref)) && p.series.at(ref).count > 0 {
			dst = append(dst, p.series.snapshot(ref, &history))
		}
	}
	return dst
}

// Snapshot returns one series' points, which may be none.
func (h *Head) Snapshot(id format.TSUID) Snapshot {
	p := h.partitionOfSeries(id)
	p.mu.RLock()
	defer p.mu.RUnlock()
	return p.snapshot(id)
}

// Earliest returns the start of the oldest hour with a point in the head.
func (h *Head) Earliest() int64 {
	earliest := int64(math.MaxInt64)
	for _, p := range h.partitions {
		p.mu.RLock()
		for base := range p.hours {
			earliest = min(earliest, base)
		}
		p.mu.RUnlock()
	}
	return earliest
}

// Arrivals returns the series to which other adapters have begun to write in an hour,
// since the last call. None are kept before the first.
func (h *Head) Arrivals() []SeriesHour {
	h.keepsArrivals.Store(true)
	var arrivals []SeriesHour
	for _, p := range h.partitions {
		p.mu.Lock()
		arrivals = append(arrivals, p.arrivals...)
		p.arrivals = nil
		p.mu.Unlock()
	}
	h.memory.series.Add(-arrivalBytes * int64(len(arrivals)))
	return arrivals
}

// ForgetReads has later flushes read rows again, after other programs may have written to them.
func (h *Head) ForgetReads() {
	for _, p := range h.partitions {
		p.mu.Lock()
		p.forgetReads()
		p.mu.Unlock()
	}
}
