package journal

import (
	"math"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/promtsd/promtsd/storage/format"
)

// Partition is the records of some of the metrics, and the view of them.
type Partition struct {
	journal *Journal
	number  byte

	// following holds a token during a follow. followsBegun and lastFollow let
	// callers who wait for the token share one.
	following    chan struct{}
	followsBegun atomic.Uint64
	lastFollow   uint64

	// swept is the checkpoint whose records are known to be deleted.
	swept atomic.Uint32

	// committed is this adapter's records on their way into the view. It borrows
	// their batches, whose callers wait until it is empty.
	committedMu sync.Mutex
	committed   []committed

	mu         sync.RWMutex
	checkpoint *checkpoint
	stamps     [32]int64         // of the last flushes
	seen       map[uint64]uint64 // by writer: every record up to here is flushed or in the view
	records    recordList
	series     map[format.TSUID]*series
	metrics    map[uint64]*metric
	bytes      int64
	// unknown is the latest instant that rows may hold beyond what series remember.
	unknown  int64
	window   window
	arrivals []Arrival
	// prefetched only keeps the compiler from dropping prefetch's loads.
	prefetched byte
}

// metric lists the series of one metric.
type metric struct {
	all       []*series
	unindexed []*series
	unsorted  bool
}

// window is the stretch of writes since the last flush.
type window struct {
	opened time.Time // zero while there is nothing to flush
	// from and to are the newest sample times at its start and now.
	from, to int64
	// previous is where the window before it ended.
	previous int64
	// share shortens the first window, so that partitions take turns.
	share float64
}

func newPartition(j *Journal, number byte) *Partition {
	return &Partition{
		journal: j, number: number,
		following:  make(chan struct{}, 1),
		checkpoint: &checkpoint{Newest: none},
		seen:       map[uint64]uint64{},
		series:     map[format.TSUID]*series{},
		metrics:    map[uint64]*metric{},
		unknown:    none,
		window:     window{share: float64(int(number)+1) / float64(j.options.Partitions)},
	}
}

// Series returns the series with a TSUID.
func (j *Journal) Series(id []byte) *Series {
	p := j.partitionOf(format.UID(id[:j.options.Layout.MetricWidth]))
	p.mu.Lock()
	defer p.mu.Unlock()
	s := p.find(id)
	return &Series{id: s.id, state: s, partition: p.number}
}

func (p *Partition) find(id []byte) *series {
	if s := p.series[format.TSUID(id)]; s != nil {
		return s
	}
	s := newSeries(format.TSUID(id))
	uid := p.journal.options.Layout.Metric(s.id)
	m := p.metrics[uid]
	if m == nil {
		m = &metric{}
		p.metrics[uid] = m
	}
	p.journal.series.Add(1)
	p.series[s.id], m.all, m.unsorted = s, append(m.all, s), true
	return s
}

// apply lets fill add the points of a record, unless the view has it already.
// fill returns the bytes that it added and the newest time among its points.
// The caller holds the lock.
func (p *Partition) apply(id recordID, fill func(record uint64) (int, int64)) {
	if id.sequence <= p.seen[id.writer] {
		return
	}
	p.seen[id.writer] = id.sequence
	p.records.ids = append(p.records.ids, id)
	size, newest := fill(p.records.first + uint64(len(p.records.ids)-1))
	p.setBytes(p.bytes + int64(size) + int64(unsafe.Sizeof(id)))
	if p.window.opened.IsZero() {
		p.window.opened, p.window.from = time.UnixMicro(min(id.stamp, time.Now().UnixMicro())), max(newest, p.window.previous)
	}
	p.window.to = max(p.window.to, newest)
}

func (p *Partition) setBytes(size int64) {
	p.journal.bytes.Add(size - p.bytes)
	p.bytes = size
}

func (p *Partition) add(s *series, record uint64, run *format.Run, point format.Point) int {
	size := s.add(record, run, point)
	if !s.unindexed && s.needsIndex() {
		m := p.metrics[p.journal.options.Layout.Metric(s.id)]
		s.unindexed, m.unindexed = true, append(m.unindexed, s)
	}
	return size
}

type committed struct {
	id    recordID
	parts []part
}

func (p *Partition) addCommitted(c committed) {
	p.committedMu.Lock()
	defer p.committedMu.Unlock()
	p.committed = append(p.committed, c)
}

// applyCommitted returns once every record committed so far is in the view.
func (p *Partition) applyCommitted() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.committedMu.Lock()
	records := p.committed
	p.committed = nil
	p.committedMu.Unlock()
	for _, c := range records {
		p.applyOwn(c.id, c.parts)
	}
}

func (p *Partition) applyOwn(id recordID, parts []part) {
	p.apply(id, func(record uint64) (size int, newest int64) {
		for _, part := range parts {
			run := &part.batch.run
			p.prefetch(part)
			for _, i := range part.entries {
				s := part.batch.series[i].state
				if s.evicted {
					s = p.find([]byte(s.id))
				}
				size += p.add(s, record, run, run.Points[i])
				newest = max(newest, run.Points[i].T)
			}
		}
		return size, newest
	})
}

// prefetch reads the memory that a part's points will be added to. These loads
// do not wait for each other as adding does, so their cache misses overlap.
func (p *Partition) prefetch(part part) {
	var sum byte
	for _, i := range part.entries {
		s := part.batch.series[i].state
		sum += byte(len(s.points)) + byte(s.count)
	}
	for _, i := range part.entries {
		if points := part.batch.series[i].state.points; len(points) > 0 {
			sum += points[len(points)-1] + points[:cap(points)][min(len(points)+12, cap(points)-1)]
		}
	}
	p.prefetched = sum
}

func (p *Partition) applyFollowed(d *decoded) {
	listening := p.journal.listening.Load()
	p.journal.sawStamp(d.id.stamp)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.apply(d.id, func(record uint64) (size int, newest int64) {
		var s *series
		for i, point := range d.run.Points {
			if len(d.series[i]) > 0 {
				s = p.find(d.series[i])
			}
			size += p.add(s, record, &d.run, point)
			newest = max(newest, point.T)
			if hour := int32(point.T / format.Hour); listening && hour != s.heardHour && point.Kind != format.Deletion {
				s.heardHour = hour
				p.arrivals = append(p.arrivals, Arrival{ID: s.id, Base: format.Base(point.T)})
			}
		}
		return size, newest
	})
}

// Backlog describes what a partition has yet to flush.
type Backlog struct {
	Bytes int64
	// Age is how long the oldest record has waited.
	Age time.Duration
	// Due reports that an interval has passed, of the clock or of sample time,
	// or that a flush was begun and not finished.
	Due bool
}

// Backlog measures the partition against a flush interval.
func (p *Partition) Backlog(interval time.Duration) Backlog {
	p.mu.RLock()
	defer p.mu.RUnlock()
	if p.window.opened.IsZero() {
		return Backlog{}
	}
	age := time.Since(p.window.opened)
	quota := time.Duration(float64(interval) * p.window.share)
	due := age >= quota || p.window.to-p.window.from >= quota.Milliseconds() || p.checkpoint.Plan != nil
	return Backlog{Bytes: p.bytes, Age: age, Due: due}
}

// A series leaves the view after this long with no point, by the clock or by
// the sample time of its partition.
const idleLife = time.Hour

// trim drops the points of the records that flushed reports, and evicts idle
// series. The caller holds the lock.
func (p *Partition) trim(flushed func(recordID) bool) {
	gone := make([]bool, len(p.records.ids))
	firstKept := len(gone)
	for i := len(gone) - 1; i >= 0; i-- {
		if gone[i] = flushed(p.records.ids[i]); !gone[i] {
			firstKept = i
		}
	}
	now := uint32(time.Now().Unix())
	size := (len(gone) - firstKept) * int(unsafe.Sizeof(recordID{}))
	newestFlushed, newestKept := int64(none), int64(none)
	var scratch format.Run
	for uid, m := range p.metrics {
		kept := m.all[:0]
		m.unindexed = nil
		for _, s := range m.all {
			switch {
			case len(s.points) > 0:
				s.idleSince = 0
				newestFlushed = max(newestFlushed, p.trimSeries(s, gone, firstKept, &scratch))
			case s.idleSince == 0:
				s.idleSince = now
			case now-s.idleSince > uint32(idleLife.Seconds()) || p.window.to-s.flushed.newest > idleLife.Milliseconds():
				s.evicted = true
				delete(p.series, s.id)
				p.journal.series.Add(-1)
				p.unknown = max(p.unknown, s.flushed.newest)
				continue
			}
			if s.unindexed = s.needsIndex(); s.unindexed {
				m.unindexed = append(m.unindexed, s)
			}
			size, newestKept, kept = size+len(s.points), max(newestKept, s.last), append(kept, s)
		}
		clear(m.all[len(kept):])
		if m.all = kept; len(kept) == 0 {
			delete(p.metrics, uid)
		}
	}
	p.records = recordList{first: p.records.first + uint64(firstKept), ids: append([]recordID(nil), p.records.ids[firstKept:]...)}
	p.setBytes(int64(size))
	if newestFlushed != none {
		p.window.share = 1
	}
	p.window = window{from: newestFlushed, to: newestKept, previous: newestFlushed, share: p.window.share}
	if len(p.records.ids) > 0 {
		p.window.opened = time.UnixMicro(min(p.records.ids[0].stamp, time.Now().UnixMicro()))
		if newestFlushed == none {
			p.window.from = newestKept
		}
	}
}

// trimSeries drops the points of records that are gone, and returns their newest time.
func (p *Partition) trimSeries(s *series, gone []bool, firstKept int, scratch *format.Run) int64 {
	points, newest, whole := s.points, s.last, s.record < p.records.first+uint64(firstKept)
	s.sizeHint = uint16(min(len(points)+len(points)/16, math.MaxInt16))
	s.clearPoints()
	if !whole {
		newest = none
		eachPoint(points, scratch, func(record uint64) {
			point := scratch.Points[len(scratch.Points)-1]
			if !gone[record-p.records.first] {
				s.add(record, scratch, point)
			} else if point.Kind != format.Deletion {
				newest = max(newest, point.T)
			}
		})
		scratch.Reset()
	}
	if newest != none {
		s.flushed.newest, s.flushed.indexedHour = max(s.flushed.newest, newest), int32(newest/format.Hour)
	}
	return newest
}
