package journal

import (
	"slices"
	"time"
	"unsafe"

	"github.com/promtsd/promtsd/storage/format"
)

// A series leaves the view after this long with no point, by the clock or by
// the sample time of its partition.
const idleLife = time.Hour

// fate is what a checkpoint makes of a record in the view.
type fate uint8

const (
	kept fate = iota
	flushed
	void
)

// trimming moves what a flush has left from a partition's old history to its new one.
type trimming struct {
	old   history
	fates []fate // by old record
	// firstListed is the first record that the new history lists.
	firstListed, firstUnflushed uint32
	// learn says that the flushed records' points are known to be in the index.
	learn   bool
	scratch format.Run
}

// trim drops the points that the checkpoint has flushed or made void, and evicts
// idle series. The caller holds the lock.
func (p *Partition) trim(missedFlushes bool) {
	// A flush that we missed may have made a record void, before the next one passed it.
	t := trimming{old: p.history, fates: make([]fate, len(p.history.records)), learn: !missedFlushes}
	t.firstListed, t.firstUnflushed = uint32(len(t.fates)), uint32(len(t.fates))
	listed := slices.Clone(t.old.records)
	for i, id := range slices.Backward(t.old.records) {
		t.fates[i] = p.checkpoint.fateOf(id)
		if t.fates[i] != flushed {
			t.firstUnflushed = uint32(i)
		}
		if t.fates[i] == flushed || p.seen[id.writer] == 0 {
			listed[i].sequence = 0 // If it stays, it only keeps the numbers of those after it.
		} else {
			t.firstListed = uint32(i)
		}
	}
	p.history = history{records: slices.Clone(listed[t.firstListed:])}
	now := 1 + uint32(time.Since(p.journal.opened).Seconds())
	shortOfRoom := p.journal.seriesBytes.Load() > p.journal.options.MaxBytes/2
	// The next flush of this partition may be far off, so even what this one has emptied goes then.
	outOfRoom := p.journal.seriesBytes.Load() > p.journal.options.MaxBytes/4*3
	p.hours = hourLists{}
	size := len(p.history.records) * int(unsafe.Sizeof(recordID{}))
	newestFlushed, newestKept := int64(none), int64(none)
	for _, m := range p.metrics {
		m.unindexed = nil
	}
	before := p.series.count()
	for place := range p.series.ids.Len() {
		s := p.series.at(place)
		switch {
		case !p.series.holds(place):
		case s.count > 0:
			newestFlushed = max(newestFlushed, t.move(s, &p.history))
			s.idleSince, s.unindexed = 0, false
			p.noteUnindexed(place, s)
			size, newestKept = size+int(s.points.size)+p.listHours(place), max(newestKept, s.last)
			if outOfRoom && s.count == 0 {
				p.evict(place)
			}
		case s.idleSince == 0 && !shortOfRoom:
			s.idleSince = now
		case shortOfRoom || now-s.idleSince > uint32(idleLife.Seconds()) || p.window.to-s.flushed.newest > idleLife.Milliseconds():
			p.evict(place)
		}
	}
	if p.series.count() < before {
		p.journal.series.Add(int64(p.series.count() - before))
		p.forgetRemoved()
	}
	p.setBytes(int64(size))
	p.reopenWindow(newestFlushed, newestKept)
}

func (p *Partition) evict(place uint32) {
	p.unknown.Through = max(p.unknown.Through, p.series.at(place).flushed.newest)
	p.journal.seriesBytes.Add(-seriesSize(p.series.id(place)))
	p.series.remove(place)
}

func (p *Partition) forgetRemoved() {
	for uid, m := range p.metrics {
		if m.all = slices.DeleteFunc(m.all, func(place uint32) bool { return !p.series.holds(place) }); len(m.all) == 0 {
			delete(p.metrics, uid)
		}
	}
	p.series.tidy()
}

// move keeps a series' points of kept records, and returns the newest time among the flushed ones.
func (t *trimming) move(s *series, to *history) int64 {
	points, newest, allFlushed := s.points, s.last, s.record < t.firstUnflushed
	s.clearPoints()
	if !allFlushed {
		newest = none
		t.old.eachPoint(&points, &t.scratch, func(record uint32) {
			point := t.scratch.Points[len(t.scratch.Points)-1]
			if t.fates[record] == kept {
				to.add(s, record-t.firstListed, &t.scratch, point)
			} else if t.fates[record] == flushed && point.Kind != format.Deletion {
				newest = max(newest, point.T)
			}
		})
		t.scratch.Reset()
	}
	s.flushed.newest = max(s.flushed.newest, newest)
	if newest != none && t.learn {
		s.flushed.indexedHour = int32(newest / format.Hour)
	}
	return newest
}

func (p *Partition) reopenWindow(newestFlushed, newestKept int64) {
	if newestFlushed != none {
		p.window.share = 1
	}
	p.window = window{from: newestFlushed, to: newestKept, previous: newestFlushed, share: p.window.share}
	if len(p.history.records) > 0 {
		p.window.opened = time.Now()
		if newestFlushed == none {
			p.window.from = newestKept
		}
	}
}
