package journal

import (
	"cmp"
	"encoding/binary"
	"math"
	"slices"

	"github.com/promtsd/promtsd/storage/format"
)

// none stands for no time and no hour.
const none = -1

// Series is a series that points can be appended to. It is small and never
// changes, so that encoding a batch touches none of the view's memory.
type Series struct {
	id        format.TSUID
	state     *series
	partition uint8
}

// series is the view's state for one series in use. Its partition's lock guards
// it. It is laid out to fill two cache lines.
type series struct {
	id format.TSUID
	// points are the unflushed ones as they arrived, each after the distance to
	// its record's number. Bytes once written never change, so a reader needs
	// the lock only to copy the slice.
	points         []byte
	stream         format.Stream
	record         uint64
	earliest, last int64 // of points, deletions aside

	flushed   flushMemory
	count     uint32 // of points
	heardHour int32  // in which another adapter last wrote
	idleSince uint32 // Unix seconds; 0 while in use
	sizeHint  uint16 // what points grew to before the last flush
	unindexed bool
	evicted   bool // the view has let the series go, as idle
}

// flushMemory is what spares a flush from reading rows and repeating the index.
type flushMemory struct {
	// newest is the latest instant known to be in the series' rows.
	newest int64
	// indexedHour is an hour for which the index lists the series.
	indexedHour int32
	// readHour is an hour whose row was read, so that newest covers it.
	readHour int32
}

func newSeries(id format.TSUID) *series {
	s := &series{id: id, heardHour: none, flushed: flushMemory{none, none, none}}
	s.clearPoints()
	return s
}

func (s *series) clearPoints() {
	s.points, s.stream, s.record, s.count = nil, format.Stream{}, 0, 0
	s.earliest, s.last = math.MaxInt64, none
}

// add returns the number of bytes that the point took.
func (s *series) add(record uint64, run *format.Run, p format.Point) int {
	before := len(s.points)
	if before == 0 {
		// The margin is for the whole word that Append writes before it cuts back.
		s.points = make([]byte, 0, int(s.sizeHint)+24)
	}
	s.points = s.stream.Append(binary.AppendUvarint(s.points, record-s.record), run, p)
	s.record, s.count = record, s.count+1
	if p.Kind != format.Deletion {
		s.earliest, s.last = min(s.earliest, p.T), max(s.last, p.T)
	}
	return len(s.points) - before
}

// needsIndex reports points in a day for which the index may not list the series.
func (s *series) needsIndex() bool {
	day := int64(s.flushed.indexedHour) / 24 * format.Day
	return s.last != none && (s.flushed.indexedHour == none || s.earliest < day || s.last >= day+format.Day)
}

// eachPoint adds a series' points to run, and tells visit each one's record.
func eachPoint(points []byte, run *format.Run, visit func(record uint64)) {
	var stream format.Stream
	var record uint64
	for len(points) > 0 {
		distance, size := binary.Uvarint(points)
		record += distance
		points, _ = stream.Read(run, points[size:]) // we wrote these bytes
		visit(record)
	}
}

// recordList holds the view's records, which are numbered as they arrive.
// Entries never change, so a copy of it is a snapshot.
type recordList struct {
	first uint64
	ids   []recordID
}

func (l recordList) at(number uint64) *recordID { return &l.ids[number-l.first] }

// Unflushed is a snapshot of one series' points in the view.
type Unflushed struct {
	ID format.TSUID
	// Earliest and Last bound the points that are not deletions.
	Earliest, Last int64
	// Count includes deletions and points that later ones replace.
	Count   int
	points  []byte
	records *recordList
}

func (s *series) snapshot(records *recordList) Unflushed {
	return Unflushed{ID: s.id, Earliest: s.earliest, Last: s.last, Count: int(s.count), points: s.points, records: records}
}

// Empty reports that there is no point.
func (u *Unflushed) Empty() bool { return len(u.points) == 0 }

// Overlaps reports whether a point may lie in the range. It errs by at most an hour.
func (u *Unflushed) Overlaps(start, end int64) bool {
	if u.Earliest > end || u.Last < start {
		return false
	}
	found := u.Earliest >= start-format.Hour || u.Last <= end+format.Hour
	if !found {
		u.EachHour(func(base int64) { found = found || base <= end && base+format.Hour > start })
	}
	return found
}

// EachHour calls visit with the start of each hour that has a point other than
// a deletion, perhaps more than once.
func (u *Unflushed) EachHour(visit func(base int64)) {
	if u.Last == none {
		return
	}
	if u.Earliest/format.Hour == u.Last/format.Hour {
		visit(format.Base(u.Last))
		return
	}
	var run format.Run
	u.Read(&run)
	last := int64(none)
	for _, p := range run.Points {
		if base := format.Base(p.T); base != last && p.Kind != format.Deletion {
			visit(base)
			last = base
		}
	}
}

// Read adds the points to run, in the order in which they were written.
func (u *Unflushed) Read(run *format.Run) { u.read(run, nil) }

// read leaves out the records that a cut, if there is one, does not include.
func (u *Unflushed) read(run *format.Run, included []bool) {
	start := len(run.Points)
	ordered, previous := true, &recordID{}
	eachPoint(u.points, run, func(record uint64) {
		if included != nil && !included[record-u.records.first] {
			run.Points = run.Points[:len(run.Points)-1]
			return
		}
		id := u.records.at(record)
		ordered = ordered && (id == previous || id.stamp > previous.stamp)
		previous = id
	})
	if ordered {
		return
	}
	// Several writers' records arrived out of turn.
	type written struct {
		point format.Point
		by    *recordID
	}
	var all []written
	run.Points = run.Points[:start]
	eachPoint(u.points, run, func(record uint64) {
		if included == nil || included[record-u.records.first] {
			all = append(all, written{run.Points[start], u.records.at(record)})
		}
		run.Points = run.Points[:start]
	})
	slices.SortStableFunc(all, func(a, b written) int {
		return cmp.Or(cmp.Compare(a.by.stamp, b.by.stamp), cmp.Compare(a.by.writer, b.by.writer))
	})
	for _, w := range all {
		run.Points = append(run.Points, w.point)
	}
}
