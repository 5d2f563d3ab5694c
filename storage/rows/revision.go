package rows

import (
	"bytes"

	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/table"
)

// largeRowBytes is the size from which only the cells that a plan touches are rewritten.
const largeRowBytes = 4 << 20

// revision works out what a row of one table needs, given what it holds. It keeps its memory.
type revision struct {
	run format.Run
	// byAge is the row's cells, and replaceable is those that a rewrite replaces.
	byAge, replaceable []table.Cell
	// stored is the points of the replaceable cells, and wanted is what the plan makes of them.
	stored, wanted []format.Point
	// added is the wanted points that are not stored.
	added []format.Point
	// newest is the latest instant in the row.
	newest int64
	// repeats says that the cells hold an instant twice.
	repeats bool
	// loses says that a stored point is changed or deleted.
	loses bool
}

// onlyAdds reports that one more cell would leave the row with one value for each instant, and the right one.
func (r *revision) onlyAdds() bool { return !r.loses && !r.repeats }

func (r *revision) cellsAfterAdding() int { return len(r.replaceable) + min(len(r.added), 1) }

// load decodes the cells that the planned points may change. What it cannot read, it leaves alone.
func (r *revision) load(cells []table.Cell, base int64, planned []format.Point) {
	r.run.Reset()
	r.replaceable = r.replaceable[:0]
	r.newest = -1
	r.byAge = append(r.byAge[:0], cells...)
	sortByAge(r.byAge)
	large := (&table.Mutation{Put: cells}).Size() > largeRowBytes
	first, last := span(planned)
	var scratch format.Run
	for _, cell := range r.byAge {
		if !format.HoldsPoints(cell.Qualifier) {
			continue
		}
		if large {
			scratch.Reset()
			_ = scratch.DecodeCell(cell.Qualifier, cell.Value, base) // A damaged cell adds no point.
			from, to := span(scratch.Points)
			r.newest = max(r.newest, to)
			if to < first || from > last {
				continue
			}
		}
		if err := r.run.DecodeCell(cell.Qualifier, cell.Value, base); err == nil {
			r.replaceable = append(r.replaceable, cell)
		}
	}
	decoded := len(r.run.Points)
	r.stored = append(r.stored[:0], r.run.Settle(r.run.Points)...)
	r.repeats = len(r.stored) < decoded
	if len(r.stored) > 0 {
		r.newest = max(r.newest, r.stored[len(r.stored)-1].T)
	}
}

// apply lays the planned points over the stored ones.
//
// A TSD that compacts a row gives old values a new timestamp. Going by the cells'
// timestamps would let those beat an acknowledged correction. So the plan's points always win.
func (r *revision) apply(holder role, blobs *format.Run, planned []format.Point) {
	r.run.Points = append(r.run.Points[:0], r.stored...)
	for _, p := range planned {
		switch {
		case p.IsDeletion() || holder.holds(p):
			if holder == stockPoints {
				p.Start = 0
			}
			r.run.Add(p, blobs.BlobOf(p))
		case holder == stockPoints && p.Kind != format.Exemplar:
			// The point goes to a packed cell, which a stock one for its instant would hide.
			r.run.Add(format.Point{T: p.T, Bits: uint64(p.T), Kind: format.Deletion}, nil)
		}
	}
	r.wanted = r.run.Settle(r.run.Points)

	r.added = r.added[:0]
	unmatched := r.stored
	for _, p := range r.wanted {
		if len(unmatched) > 0 && r.same(unmatched[0], p) {
			unmatched = unmatched[1:]
		} else {
			r.added = append(r.added, p)
		}
	}
	r.loses = len(unmatched) > 0
}

func (r *revision) same(a, b format.Point) bool {
	sameUnit := (a.Origin == format.Seconds) == (b.Origin == format.Seconds)
	if a.T != b.T || a.Kind != b.Kind || a.Start != b.Start || !sameUnit {
		return false
	}
	if a.HasBlob() {
		return bytes.Equal(r.run.Blob(a), r.run.Blob(b))
	}
	return a.Bits == b.Bits
}

// span returns the first and last instant that points hold or delete.
func span(points []format.Point) (first, last int64) {
	first, last = format.MaxTime+1, -1
	for _, p := range points {
		first = min(first, p.T)
		last = max(last, p.T)
		if p.IsDeletion() {
			last = max(last, int64(p.Bits))
		}
	}
	return first, last
}
