package head

import (
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/promtsd/promtsd/internal/sets"
	"github.com/promtsd/promtsd/storage/format"
)

// Partition is the unflushed points of some of the metrics.
type Partition struct {
	head   *Head
	number uint8
	// bytes is the size of the points.
	bytes atomic.Int64

	mu      sync.RWMutex
	series  registry
	metrics map[uint64]*metricSeries
	history history
	// generation counts the truncations, each of which numbers the records anew.
	generation uint64
	hours      hourLists
	arrivals   []SeriesHour
}

// metricSeries lists one metric's series.
type metricSeries struct {
	all           []Ref
	notInDayIndex []Ref
	// unsorted says that all is not in the order of TSUIDs.
	unsorted bool
}

func newPartition(h *Head, number uint8) *Partition {
	return &Partition{head: h, number: number, metrics: map[uint64]*metricSeries{}, hours: hourLists{}}
}

// Bytes is the size of the partition's points.
func (p *Partition) Bytes() int64 { return p.bytes.Load() }

// Full reports that the partition takes no more writes until it is flushed.
//
// One partition that cannot be flushed would fill a shared limit, and all metrics would
// be refused. So each may hold only as much as is still free, which leaves the rest room.
func (p *Partition) Full() bool { return p.Bytes() > p.head.memory.free() }

// CheckRoom returns ErrFull if the partition is full.
func (p *Partition) CheckRoom() error {
	if !p.Full() {
		return nil
	}
	memory := &p.head.memory
	return fmt.Errorf("%w: %d MiB of samples wait in partition %d, "+
		"and %d MiB of the %d MiB that --memory.limit leaves for unflushed samples are free",
		ErrFull, p.Bytes()>>20, p.number, memory.free()>>20, memory.limit>>20)
}

// InUse reports that the partition has series.
func (p *Partition) InUse() bool {
	p.mu.RLock()
	defer p.mu.RUnlock()
	return p.series.count() > 0
}

// Records lists those that the partition has, in the order of their arrival. Void ones are among
// them, and flushed ones that keep a number, with a Sequence of 0. Callers must not change it.
func (p *Partition) Records() []RecordID {
	p.mu.RLock()
	defer p.mu.RUnlock()
	return p.history.records
}

// InHour appends the series with an unflushed point in the hour that begins at base.
func (p *Partition) InHour(dst []SeriesHour, base int64) []SeriesHour {
	p.mu.RLock()
	defer p.mu.RUnlock()
	for _, ref := range sets.Sorted(slices.Clone(p.hours[base])) {
		dst = append(dst, SeriesHour{ID: p.series.id(ref), Base: base})
	}
	return dst
}

// Append adds a record that this adapter wrote, and returns the newest time among its points.
// A record with no parts is only listed.
func (p *Partition) Append(id RecordID, parts []Part) (newest int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	record := p.history.addRecord(id)
	size := recordBytes
	newest = NoTime
	for _, part := range parts {
		for i := range part.Entries {
			p.series.prefetch(part.Entries[i].Series.ref)
		}
		for i := range part.Entries {
			e := &part.Entries[i]
			ref := e.Series.ref
			evicted := p.series.id(ref) != e.Series.id
			if evicted {
				ref = p.find(e.Series.id, hashID(e.Series.id))
			}
			size += p.addPoint(ref, record, part.Blobs, e.Point)
			newest = max(newest, e.Point.T)
		}
	}
	p.setBytes(p.Bytes() + int64(size))
	return newest
}

// AppendDecoded is Append for a record that was read back, which may be another adapter's.
func (p *Partition) AppendDecoded(id RecordID, decoded *Decoded) (newest int64) {
	keepsArrivals := p.head.keepsArrivals.Load()
	p.mu.Lock()
	defer p.mu.Unlock()
	record := p.history.addRecord(id)
	size := recordBytes
	newest = NoTime
	var ref Ref
	for i, point := range decoded.Run.Points {
		if len(decoded.Series[i]) > 0 {
			series := format.BorrowID(decoded.Series[i])
			ref = p.find(series, hashID(series))
		}
		size += p.addPoint(ref, record, &decoded.Run, point)
		newest = max(newest, point.T)
		if keepsArrivals && !point.IsDeletion() {
			p.noteArrival(ref, point.T)
		}
	}
	p.setBytes(p.Bytes() + int64(size))
	return newest
}

// lookUp is one of the TSUIDs of a call of Head.Series.
type lookUp struct{ position, hash uint32 }

// findAll sets found, at each look-up's position, to the series of the TSUID there.
func (p *Partition) findAll(found []Series, ids []format.TSUID, lookUps []lookUp) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, l := range lookUps {
		p.series.byHash.Prefetch(l.hash)
	}
	for _, l := range lookUps {
		ref := p.find(ids[l.position], l.hash)
		found[l.position] = Series{id: p.series.id(ref), ref: ref, partition: p.number}
	}
}

// The methods below are called with the lock held.

// find adds the series if need be, with a copy of its TSUID.
func (p *Partition) find(id format.TSUID, hash uint32) Ref {
	if ref, found := p.series.lookUp(id, hash); found {
		return ref
	}
	ref := p.series.add(id, hash)
	p.head.seriesCount.Add(1)
	p.head.memory.series.Add(seriesSize(id))

	metric := p.head.layout.Metric(id)
	m := p.metrics[metric]
	if m == nil {
		m = &metricSeries{}
		p.metrics[metric] = m
	}
	m.all = append(m.all, ref)
	m.unsorted = true
	return ref
}

// addPoint returns the bytes that it took.
func (p *Partition) addPoint(ref Ref, record uint32, run *format.Run, point format.Point) int {
	s := p.series.at(ref)
	sameHour := s.last != NoTime && hourOf(point.T) == hourOf(s.last)
	size := p.history.addPoint(s, record, run, point)
	if !sameHour && !point.IsDeletion() {
		size += p.hours.add(format.Base(point.T), ref)
	}
	if !s.notInDayIndex && s.needsDayIndex() {
		p.listAsNotInDayIndex(ref)
	}
	return size
}

func (p *Partition) listAsNotInDayIndex(ref Ref) {
	m := p.metrics[p.head.layout.Metric(p.series.id(ref))]
	m.notInDayIndex = append(m.notInDayIndex, ref)
	p.series.at(ref).notInDayIndex = true
}

func (p *Partition) noteArrival(ref Ref, t int64) {
	s := p.series.at(ref)
	if s.arrivalHour == hourOf(t) {
		return
	}
	s.arrivalHour = hourOf(t)
	p.head.memory.series.Add(arrivalBytes)
	p.arrivals = append(p.arrivals, SeriesHour{ID: p.series.id(ref), Base: format.Base(t)})
}

func (p *Partition) snapshot(id format.TSUID) Snapshot {
	ref, found := p.series.lookUp(id, hashID(id))
	if !found || p.series.at(ref).count == 0 {
		return Snapshot{ID: id, Last: NoTime}
	}
	history := p.history
	return p.series.snapshot(ref, &history)
}

func (p *Partition) forgetReads() {
	for ref := range p.series.refs {
		p.series.at(ref).flushed.readHour = NoTime
	}
}

func (p *Partition) setBytes(size int64) {
	before := p.bytes.Swap(size)
	p.head.memory.points.Add(size - before)
}
