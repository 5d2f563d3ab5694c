package head

import (
	"maps"
	"slices"

	"github.com/promtsd/promtsd/storage/format"
)

// flushBatch is how many series a flush takes at a time. Writers wait meanwhile.
const flushBatch = 256

// Flush walks through the points of some of a partition's records, while writes go on.
//
// It knows the records by their numbers, which a truncation changes. It would then
// take the wrong points. So once the partition is truncated, its methods give up.
type Flush struct {
	partition  *Partition
	generation uint64
	records    recordSet
	// refs, and then the series of metrics, are those that Next has yet to come to.
	refs    []Ref
	metrics []uint64
}

// BeginFlush starts a walk through the records that the partition has now and that includes accepts.
func (p *Partition) BeginFlush(includes func(RecordID) bool) *Flush {
	p.mu.RLock()
	defer p.mu.RUnlock()
	f := &Flush{
		partition:  p,
		generation: p.generation,
		records:    make(recordSet, len(p.history.records)),
		metrics:    slices.Sorted(maps.Keys(p.metrics)),
	}
	for number, id := range p.history.records {
		f.records[number] = includes(id)
	}
	p.history.prefetch()
	return f
}

// outdated needs the partition's lock.
func (f *Flush) outdated() bool { return f.partition.generation != f.generation }

// Next appends the next few series that have points in the head, in TSUID order,
// and none after the last. ok is false once the partition has been truncated.
func (f *Flush) Next(dst []Flushing) (series []Flushing, ok bool) {
	p := f.partition
	p.mu.Lock()
	defer p.mu.Unlock()
	if f.outdated() {
		return nil, false
	}
	history := p.history
	full := len(dst) + flushBatch
	for len(dst) < full && (len(f.refs) > 0 || len(f.metrics) > 0) {
		if len(f.refs) == 0 {
			f.beginNextMetric()
			continue
		}
		refs := f.refs[:min(len(f.refs), full-len(dst))]
		f.refs = f.refs[len(refs):]
		for _, ref := range refs {
			p.series.prefetch(ref)
			p.series.prefetchID(ref)
		}
		for _, ref := range refs {
			if s := p.series.at(ref); s.count > 0 {
				dst = append(dst, Flushing{Snapshot: p.series.snapshot(ref, &history), live: s, memory: s.flushed})
			}
		}
	}
	return dst, true
}

func (f *Flush) beginNextMetric() {
	m := f.partition.metrics[f.metrics[0]]
	f.metrics = f.metrics[1:]
	if m.unsorted {
		f.partition.series.sortByID(m.all)
		m.unsorted = false
	}
	// Until a truncation the list is only added to, so it needs no copy.
	f.refs = m.all
}

// Read adds to run a series' points of the flush's records, in the order of their tickets.
func (f *Flush) Read(s *Flushing, run *format.Run) { s.read(run, f.records) }

// ReadSeries is Read for any series. ok is false once the partition has been truncated.
func (f *Flush) ReadSeries(id format.TSUID, run *format.Run) (ok bool) {
	p := f.partition
	p.mu.RLock()
	defer p.mu.RUnlock()
	if f.outdated() {
		return false
	}
	snapshot := p.snapshot(id)
	snapshot.read(run, f.records)
	return true
}

// RememberRead notes that the series' row at base was read, and the newest instant in it.
func (f *Flush) RememberRead(s *Flushing, base, newest int64) {
	f.partition.mu.Lock()
	defer f.partition.mu.Unlock()
	if f.outdated() {
		return
	}
	memory := &s.live.flushed
	memory.newest = max(memory.newest, newest)
	memory.readHour = max(memory.readHour, hourOf(base))
}

// Flushing is a series of a flush, with what earlier flushes have learnt of its rows.
type Flushing struct {
	Snapshot
	memory flushMemory
	live   *memSeries
}

// NewestFlushed returns the latest instant known to be in the series' rows, or NoTime.
func (s *Flushing) NewestFlushed() int64 { return s.memory.newest }

// FollowsRowAsRead reports that the row of t has been read, and that t is later than all
// it held then and all that we have written to the series since.
func (s *Flushing) FollowsRowAsRead(t int64) bool {
	return t > s.memory.newest && hourOf(t) == s.memory.readHour
}

// Indexed reports whether the index is known to list the series in the hour,
// and in the day, that holds t.
func (s *Flushing) Indexed(t int64) (hour, day bool) {
	return s.memory.indexedHour == hourOf(t), s.memory.indexesDayOf(t)
}
