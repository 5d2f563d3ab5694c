package journal

import (
	"cmp"
	"slices"

	"github.com/promtsd/promtsd/storage/format"
)

// Unflushed is a snapshot of one series' points in the view.
type Unflushed struct {
	ID format.TSUID
	// Earliest and Last bound the points that are not deletions.
	Earliest, Last int64
	// Count includes deletions and points that later ones replace.
	Count   int
	points  chain
	history *history
}

// Empty reports that there is no point.
func (u *Unflushed) Empty() bool { return u.Count == 0 }

// Size is the bytes that the points take, still encoded.
func (u *Unflushed) Size() int { return int(u.points.size) }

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
	if u.Empty() {
		return
	}
	includes := func(record uint32) bool { return included == nil || int(record) < len(included) && included[record] }
	start := len(run.Points)
	ordered, previous := true, &recordID{}
	u.history.eachPoint(&u.points, run, func(record uint32) {
		if !includes(record) {
			run.Points = run.Points[:len(run.Points)-1]
			return
		}
		id := &u.history.records[record]
		ordered = ordered && (id == previous || id.ticket > previous.ticket)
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
	u.history.eachPoint(&u.points, run, func(record uint32) {
		if includes(record) {
			all = append(all, written{run.Points[start], &u.history.records[record]})
		}
		run.Points = run.Points[:start]
	})
	slices.SortStableFunc(all, func(a, b written) int {
		return cmp.Or(cmp.Compare(a.by.ticket, b.by.ticket), cmp.Compare(a.by.writer, b.by.writer))
	})
	for _, w := range all {
		run.Points = append(run.Points, w.point)
	}
}
