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

// trimming moves what a flush has left from a partition's old history to its new one.
type trimming struct {
	old       history
	gone      []bool // by old record
	firstKept uint32
	scratch   format.Run
}

// trim drops the points of the records that flushed reports, and evicts idle
// series. The caller holds the lock.
func (p *Partition) trim(flushed func(recordID) bool) {
	t := trimming{old: p.history, gone: make([]bool, len(p.history.records)), firstKept: uint32(len(p.history.records))}
	for i, id := range slices.Backward(t.old.records) {
		if t.gone[i] = flushed(id); !t.gone[i] {
			t.firstKept = uint32(i)
		}
	}
	p.history = history{records: slices.Clone(t.old.records[t.firstKept:])}
	now := uint32(p.journal.options.Clock().Unix())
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
			size, newestKept = size+int(s.points.size), max(newestKept, s.last)
		case s.idleSince == 0:
			s.idleSince = now
		case now-s.idleSince > uint32(idleLife.Seconds()) || p.window.to-s.flushed.newest > idleLife.Milliseconds():
			p.unknown = max(p.unknown, s.flushed.newest)
			p.series.remove(place)
		}
	}
	if p.series.count() < before {
		p.journal.series.Add(int64(p.series.count() - before))
		p.forgetRemoved()
	}
	p.setBytes(int64(size))
	p.reopenWindow(newestFlushed, newestKept)
}

func (p *Partition) forgetRemoved() {
	for uid, m := range p.metrics {
		if m.all = slices.DeleteFunc(m.all, func(place uint32) bool { return !p.series.holds(place) }); len(m.all) == 0 {
			delete(p.metrics, uid)
		}
	}
	p.series.tidy()
}

// move drops a series' points of records that are gone, and returns their newest time.
func (t *trimming) move(s *series, to *history) int64 {
	points, newest, whole := s.points, s.last, s.record < t.firstKept
	s.clearPoints()
	if !whole {
		newest = none
		t.old.eachPoint(&points, &t.scratch, func(record uint32) {
			point := t.scratch.Points[len(t.scratch.Points)-1]
			if !t.gone[record] {
				to.add(s, record-t.firstKept, &t.scratch, point)
			} else if point.Kind != format.Deletion {
				newest = max(newest, point.T)
			}
		})
		t.scratch.Reset()
	}
	if newest != none {
		s.flushed.newest, s.flushed.indexedHour = max(s.flushed.newest, newest), int32(newest/format.Hour)
	}
	return newest
}

func (p *Partition) reopenWindow(newestFlushed, newestKept int64) {
	if newestFlushed != none {
		p.window.share = 1
	}
	p.window = window{from: newestFlushed, to: newestKept, previous: newestFlushed, share: p.window.share}
	if records := p.history.records; len(records) > 0 {
		p.window.opened = time.UnixMicro(min(records[0].stamp, p.journal.options.Clock().UnixMicro()))
		if newestFlushed == none {
			p.window.from = newestKept
		}
	}
}
