package head

import (
	"slices"
	"time"

	"github.com/promtsd/promtsd/storage/format"
)

// A series leaves the head after this long with no point, by the clock or by
// the sample time of its partition.
const idleLife = time.Hour

// Fate is what a truncation does with a record.
type Fate uint8

// The fates of a record.
const (
	// Unflushed keeps the record and its points.
	Unflushed Fate = iota
	// Flushed drops both. The points are in rows.
	Flushed
	// Void drops the points, which came too late to count. The record stays listed, so that a flush deletes it.
	Void
	// Forgotten is Void for a record that need not be listed.
	Forgotten
)

func (f Fate) staysListed() bool { return f == Unflushed || f == Void }

// Truncation says what a flush has done to a partition.
type Truncation struct {
	FateOf func(RecordID) Fate
	// MissedFlushes says that there was more than one flush. An earlier one may have made a record void
	// before the last passed it, so a Flushed record's points may not be in the index after all.
	MissedFlushes bool
	// MissedRecords says that rows may now hold points which the head never had.
	MissedRecords bool
	// NewestTime is the latest time of the partition's recent points.
	NewestTime int64
}

// Truncated is the newest times that a truncation met. Each is NoTime if there was none.
type Truncated struct {
	// NewestFlushed is among the points that were flushed, and NewestKept among those that stay.
	NewestFlushed, NewestKept int64
	// NewestEvicted is among the rows of the series that have left. The head no longer knows what those hold.
	NewestEvicted int64
}

// Truncate drops the points that are flushed or void, and evicts idle series.
func (p *Partition) Truncate(how Truncation) Truncated {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.head.truncations.Add(1)
	p.generation++
	if how.MissedRecords {
		p.forgetReads()
	}
	t := newTruncator(p, how)
	t.renumberRecords()
	t.moveSeries()
	return t.result
}

// truncator moves what stays from a partition's old history to a new one, under the partition's lock.
type truncator struct {
	*Partition
	how Truncation

	old   history
	fates []Fate // by old number
	// firstListed is the old number of the new history's first record. All before firstUnflushed are Flushed.
	firstListed, firstUnflushed uint32
	// now is in the seconds of memSeries.idleSince.
	now                    uint32
	shortOfRoom, outOfRoom bool

	size    int
	scratch format.Run
	result  Truncated
}

func newTruncator(p *Partition, how Truncation) *truncator {
	return &truncator{
		Partition:   p,
		how:         how,
		old:         p.history,
		now:         1 + uint32(time.Since(p.head.opened).Seconds()),
		shortOfRoom: p.head.memory.shortOfRoom(),
		outOfRoom:   p.head.memory.outOfRoom(),
		result:      Truncated{NewestFlushed: NoTime, NewestKept: NoTime, NewestEvicted: NoTime},
	}
}

// renumberRecords begins the new history at the first record that stays listed.
func (t *truncator) renumberRecords() {
	count := len(t.old.records)
	t.fates = make([]Fate, count)
	t.firstListed = uint32(count)
	t.firstUnflushed = uint32(count)
	for number, id := range slices.Backward(t.old.records) {
		fate := t.how.FateOf(id)
		t.fates[number] = fate
		if fate != Flushed {
			t.firstUnflushed = uint32(number)
		}
		if fate.staysListed() {
			t.firstListed = uint32(number)
		}
	}
	records := slices.Clone(t.old.records[t.firstListed:])
	for i, fate := range t.fates[t.firstListed:] {
		// A record among those that stay only keeps the numbers of the later ones. Sequence 0 counts as flushed.
		if !fate.staysListed() {
			records[i].Sequence = 0
		}
	}
	t.history = history{records: records}
	t.size = len(records) * recordBytes
}

func (t *truncator) moveSeries() {
	t.hours = hourLists{}
	for _, m := range t.metrics {
		m.notInDayIndex = nil
	}
	before := t.series.count()
	for ref := range t.series.refs {
		s := t.series.at(ref)
		switch {
		case s.count > 0:
			t.moveBusy(ref, s)
		case t.shortOfRoom || s.idleSince != 0 && t.hasEnded(s):
			t.evict(ref)
		case s.idleSince == 0:
			s.idleSince = t.now
		}
	}
	if t.series.count() < before {
		t.head.seriesCount.Add(int64(t.series.count() - before))
		t.forgetEvicted()
	}
	t.setBytes(int64(t.size))
}

// hasEnded reports an idle series that has been so for idleLife.
func (t *truncator) hasEnded(s *memSeries) bool {
	byClock := t.now-s.idleSince > uint32(idleLife.Seconds())
	bySampleTime := t.how.NewestTime-s.flushed.newest > idleLife.Milliseconds()
	return byClock || bySampleTime
}

// moveBusy moves a series that has had points since the last truncation.
func (t *truncator) moveBusy(ref Ref, s *memSeries) {
	newestFlushed := t.movePoints(s)
	s.flushed.newest = max(s.flushed.newest, newestFlushed)
	if newestFlushed != NoTime && !t.how.MissedFlushes {
		s.flushed.indexedHour = hourOf(newestFlushed)
	}
	s.idleSince = 0
	s.notInDayIndex = false
	t.result.NewestFlushed = max(t.result.NewestFlushed, newestFlushed)
	t.result.NewestKept = max(t.result.NewestKept, s.last)

	if s.count == 0 {
		// The next flush of this partition may be far off, so room cannot wait for it.
		if t.outOfRoom {
			t.evict(ref)
		}
		return
	}
	if s.needsDayIndex() {
		t.listAsNotInDayIndex(ref)
	}
	t.size += int(s.points.size)
	snapshot := t.series.snapshot(ref, &t.history)
	snapshot.EachHour(func(base int64) { t.size += t.hours.add(base, ref) })
}

// movePoints keeps a series' unflushed points, and returns the newest time among the flushed ones.
func (t *truncator) movePoints(s *memSeries) (newestFlushed int64) {
	points := s.points
	newest := s.last
	allFlushed := s.lastRecord < t.firstUnflushed
	s.clearPoints()
	if allFlushed {
		return newest
	}
	newestFlushed = NoTime
	t.old.eachPoint(&points, &t.scratch, func(record uint32) {
		point := t.scratch.Points[len(t.scratch.Points)-1]
		switch {
		case t.fates[record] == Unflushed:
			t.history.addPoint(s, record-t.firstListed, &t.scratch, point)
		case t.fates[record] == Flushed && !point.IsDeletion():
			newestFlushed = max(newestFlushed, point.T)
		}
	})
	t.scratch.Reset()
	return newestFlushed
}

func (t *truncator) evict(ref Ref) {
	t.result.NewestEvicted = max(t.result.NewestEvicted, t.series.at(ref).flushed.newest)
	t.head.memory.series.Add(-seriesSize(t.series.id(ref)))
	t.series.remove(ref)
}

func (t *truncator) forgetEvicted() {
	for metric, m := range t.metrics {
		m.all = slices.DeleteFunc(m.all, func(ref Ref) bool { return !t.series.holds(ref) })
		if len(m.all) == 0 {
			delete(t.metrics, metric)
		}
	}
	t.series.compact()
}
