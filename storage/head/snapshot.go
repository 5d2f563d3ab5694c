package head

import (
	"cmp"
	"slices"

	"github.com/promtsd/promtsd/storage/format"
)

// Snapshot is one series' points in the head, as they were at one moment.
type Snapshot struct {
	ID format.TSUID
	// Earliest and Last bound the points that are not deletions.
	Earliest, Last int64
	// Count includes deletions and points that later ones replace.
	Count   int
	points  chain
	history *history
}

// Empty reports that there is no point.
func (s *Snapshot) Empty() bool { return s.Count == 0 }

// Size is the bytes that the points take, still encoded.
func (s *Snapshot) Size() int { return int(s.points.size) }

// Overlaps reports whether a point may lie in the range. It errs by at most an hour.
func (s *Snapshot) Overlaps(start, end int64) bool {
	if s.Earliest > end || s.Last < start {
		return false
	}
	if s.Earliest >= start-format.Hour || s.Last <= end+format.Hour {
		return true
	}
	// The points lie far to both sides, as after backfill, and perhaps none between.
	found := false
	s.EachHour(func(base int64) {
		if base <= end && base+format.Hour > start {
			found = true
		}
	})
	return found
}

// EachHour calls visit with the start of each hour that has a point other than
// a deletion, perhaps more than once.
func (s *Snapshot) EachHour(visit func(base int64)) {
	if s.Last == NoTime {
		return
	}
	if hourOf(s.Earliest) == hourOf(s.Last) {
		visit(format.Base(s.Last))
		return
	}
	var run format.Run
	s.Read(&run)
	previous := int64(NoTime)
	for _, p := range run.Points {
		base := format.Base(p.T)
		if base != previous && !p.IsDeletion() {
			visit(base)
			previous = base
		}
	}
}

// Read adds the points to run, in the order of their tickets.
func (s *Snapshot) Read(run *format.Run) { s.read(run, nil) }

// recordSet is some of a history's records, by number. Nil is all of them.
type recordSet []bool

func (set recordSet) has(record uint32) bool {
	return set == nil || int(record) < len(set) && set[record]
}

// read takes only the points of some records.
func (s *Snapshot) read(run *format.Run, wanted recordSet) {
	if s.Empty() {
		return
	}
	start := len(run.Points)
	inOrder := true
	previous := &RecordID{}
	s.history.eachPoint(&s.points, run, func(record uint32) {
		if !wanted.has(record) {
			run.Points = run.Points[:len(run.Points)-1]
			return
		}
		id := &s.history.records[record]
		if id != previous && id.Ticket <= previous.Ticket {
			inOrder = false
		}
		previous = id
	})
	if !inOrder {
		run.Points = run.Points[:start]
		s.readAndSort(run, wanted)
	}
}

// readAndSort serves points whose writers' records arrived out of turn.
func (s *Snapshot) readAndSort(run *format.Run, wanted recordSet) {
	type written struct {
		point format.Point
		in    *RecordID
	}
	var all []written
	start := len(run.Points)
	s.history.eachPoint(&s.points, run, func(record uint32) {
		if wanted.has(record) {
			all = append(all, written{point: run.Points[start], in: &s.history.records[record]})
		}
		run.Points = run.Points[:start]
	})
	slices.SortStableFunc(all, func(a, b written) int {
		return cmp.Or(cmp.Compare(a.in.Ticket, b.in.Ticket), cmp.Compare(a.in.Writer, b.in.Writer))
	})
	for _, w := range all {
		run.Points = append(run.Points, w.point)
	}
}
