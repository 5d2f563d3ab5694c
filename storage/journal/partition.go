package journal

import (
	"slices"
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
	history    history
	series     registry
	metrics    map[uint64]*metric
	hours      hourLists
	bytes      atomic.Int64
	// unknown is the instants that rows may hold beyond what series remember.
	unknown  times
	window   window
	arrivals []Arrival

	// unreadable is the stretches that the checkpoint does not list yet.
	unreadable        []Unreadable
	strays            [][]byte
	damagedCheckpoint []byte
}

// metric lists the places of one metric's series.
type metric struct {
	all       []uint32
	unindexed []uint32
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
		metrics:    map[uint64]*metric{},
		hours:      hourLists{},
		unknown:    times{Through: none},
		window:     window{to: none, share: float64(int(number)+1) / float64(j.options.Partitions)},
	}
}

// Series appends the series with each TSUID, or a zero one for an empty TSUID.
func (j *Journal) Series(dst []Series, ids ...format.TSUID) []Series {
	dst = slices.Grow(dst, len(ids))
	found := dst[len(dst):][:len(ids)]
	// Each partition has a chain of TSUIDs, by their places plus one.
	type link struct{ hash, next uint32 }
	first, links := make([]uint32, len(j.partitions)), make([]link, len(ids))
	for i, id := range slices.Backward(ids) {
		if found[i] = (Series{}); id != "" {
			head := &first[j.PartitionOf(j.options.Layout.Metric(id)).number]
			links[i], *head = link{hashID(id), *head}, uint32(i+1)
		}
	}
	for _, p := range j.partitions {
		if first[p.number] == 0 {
			continue
		}
		p.mu.Lock()
		for n := first[p.number]; n > 0; n = links[n-1].next {
			p.series.places.Touch(links[n-1].hash)
		}
		for n := first[p.number]; n > 0; n = links[n-1].next {
			place := p.find(ids[n-1], links[n-1].hash)
			found[n-1] = Series{id: p.series.id(place), place: place, partition: p.number}
		}
		p.mu.Unlock()
	}
	return dst[:len(dst)+len(ids)]
}

// find adds the series if need be, with a copy of its TSUID.
func (p *Partition) find(id format.TSUID, hash uint32) uint32 {
	place, found := p.series.lookUp(id, hash)
	if found {
		return place
	}
	place, uid := p.series.add(id, hash), p.journal.options.Layout.Metric(id)
	m := p.metrics[uid]
	if m == nil {
		m = &metric{}
		p.metrics[uid] = m
	}
	p.journal.series.Add(1)
	p.journal.seriesBytes.Add(seriesSize(id))
	m.all, m.unsorted = append(m.all, place), true
	return place
}

// apply lets fill add the points of a record, unless the view has it already.
// fill returns the bytes that it added and the newest time among its points. A
// void record, or one with no fill, is only listed, so that a flush deletes it.
// The caller holds the lock.
func (p *Partition) apply(id recordID, fill func(record uint32) (int, int64)) {
	if id.sequence <= p.seen[id.writer] {
		return
	}
	p.seen[id.writer] = id.sequence
	p.history.records = append(p.history.records, id)
	size, newest := 0, int64(none)
	if fill != nil && !p.checkpoint.voids(id) {
		size, newest = fill(uint32(len(p.history.records) - 1))
	}
	p.setBytes(p.bytes.Load() + int64(size) + int64(unsafe.Sizeof(id)))
	if p.window.opened.IsZero() {
		p.window.opened = time.Now()
	}
	if p.window.to == none {
		p.window.from = max(newest, p.window.previous)
	}
	p.window.to = max(p.window.to, newest)
}

func (p *Partition) add(place, record uint32, run *format.Run, point format.Point) int {
	s := p.series.at(place)
	sameHour := s.last != none && point.T/format.Hour == s.last/format.Hour
	size := p.history.add(s, record, run, point)
	if !sameHour && point.Kind != format.Deletion {
		size += p.hours.add(format.Base(point.T), place)
	}
	if !s.unindexed {
		p.noteUnindexed(place, s)
	}
	return size
}

func (p *Partition) noteUnindexed(place uint32, s *series) {
	if s.needsIndex() {
		m := p.metrics[p.journal.options.Layout.Metric(p.series.id(place))]
		s.unindexed, m.unindexed = true, append(m.unindexed, place)
	}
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
	p.apply(id, func(record uint32) (size int, newest int64) {
		for _, part := range parts {
			for i := range part.entries {
				p.series.touch(part.entries[i].series.place)
			}
			for i := range part.entries {
				e := &part.entries[i]
				place := e.series.place
				if p.series.id(place) != e.series.id { // it was evicted, as idle
					place = p.find(e.series.id, hashID(e.series.id))
				}
				size += p.add(place, record, part.blobs, e.point)
				newest = max(newest, e.point.T)
			}
		}
		return size, newest
	})
}

func (p *Partition) applyFollowed(d *decoded) {
	listening := p.journal.listening.Load()
	p.journal.sawTicket(d.id.ticket)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.apply(d.id, func(record uint32) (size int, newest int64) {
		var place uint32
		for i, point := range d.run.Points {
			if id := format.BorrowID(d.series[i]); id != "" {
				place = p.find(id, hashID(id))
			}
			size += p.add(place, record, &d.run, point)
			newest = max(newest, point.T)
			s := p.series.at(place)
			if hour := int32(point.T / format.Hour); listening && hour != s.heardHour && point.Kind != format.Deletion {
				s.heardHour = hour
				p.journal.seriesBytes.Add(arrivalBytes)
				p.arrivals = append(p.arrivals, Arrival{ID: p.series.id(place), Base: format.Base(point.T)})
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
	return Backlog{Bytes: p.bytes.Load(), Age: age, Due: due}
}
