package storage

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/table"
)

// largeRowBytes is the size from which only the cells that a plan touches are rewritten.
const largeRowBytes = 4 << 20

// rowRevision works out what one side of a row needs, given what it holds. It keeps its memory.
type rowRevision struct {
	run format.Run
	// cells is the row's, oldest first, and old is those that a rewrite replaces.
	cells, old    []table.Cell
	stored, added []format.Point
	// newest is the latest instant in the row.
	newest int64
	// repeats says that the old cells hold an instant twice.
	repeats bool
}

// revise adds the mutation, if any, that brings one side of a row up to date with
// the plan. The plan's points win, whenever the row's cells were written: a TSD
// that compacts a row gives old values a new timestamp.
func (w *rowWriter) revise(r *rowRevision, to *side, row *unreadRow, cells []table.Cell) {
	planned := w.unreadPoints.Points[row.from:row.to]
	r.load(cells, row.base, planned)
	r.run.Points = append(r.run.Points[:0], r.stored...)
	for _, p := range planned {
		if !isDeletion(p) && len(w.sides) > 1 && format.FitsStock(p) != to.stock {
			if !to.stock || p.Kind == format.Exemplar {
				continue
			}
			// The point goes to a packed cell, which a stock one would hide.
			p = format.Point{T: p.T, Bits: uint64(p.T), Kind: format.Deletion}
		}
		r.run.Add(p, w.unreadPoints.BlobOf(p))
	}
	wanted := r.run.Settle(r.run.Points)
	onlyAdds := r.findAdded(wanted) && !r.repeats
	cellsAfterAdding := len(r.old) + min(len(r.added), 1)
	if onlyAdds && (!row.merge || cellsAfterAdding <= 1) {
		w.put(to, row.series.ID, row.base, &r.run, r.added, nil)
		return
	}
	w.put(to, row.series.ID, row.base, &r.run, wanted, r.old)
	row.rewritten = row.rewritten || to.stock
}

// load decodes the cells that the planned points may change. What it cannot read, it leaves alone.
func (r *rowRevision) load(cells []table.Cell, base int64, planned []format.Point) {
	r.run.Reset()
	r.old, r.newest = r.old[:0], -1
	r.cells = append(r.cells[:0], cells...)
	sortByAge(r.cells)
	large := (&table.Mutation{Put: cells}).Size() > largeRowBytes
	first, last := span(planned)
	var scratch format.Run
	for _, cell := range r.cells {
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
		if r.run.DecodeCell(cell.Qualifier, cell.Value, base) == nil {
			r.old = append(r.old, cell)
		}
	}
	count := len(r.run.Points)
	r.stored = append(r.stored[:0], r.run.Settle(r.run.Points)...)
	r.repeats = len(r.stored) < count
	if len(r.stored) > 0 {
		r.newest = max(r.newest, r.stored[len(r.stored)-1].T)
	}
}

// span returns the first and last instant that points hold or delete.
func span(points []format.Point) (first, last int64) {
	first, last = format.MaxTime+1, -1
	for _, p := range points {
		first, last = min(first, p.T), max(last, p.T)
		if isDeletion(p) {
			last = max(last, int64(p.Bits))
		}
	}
	return first, last
}

// findAdded sets r.added to the wanted points that are not stored, and reports
// whether every stored point is still wanted as it is.
func (r *rowRevision) findAdded(wanted []format.Point) bool {
	r.added = r.added[:0]
	stored := r.stored
	for _, p := range wanted {
		if len(stored) > 0 && r.same(stored[0], p) {
			stored = stored[1:]
		} else {
			r.added = append(r.added, p)
		}
	}
	return len(stored) == 0
}

func (r *rowRevision) same(a, b format.Point) bool {
	if a.T != b.T || a.Kind != b.Kind || (a.Origin == format.Seconds) != (b.Origin == format.Seconds) {
		return false
	}
	if a.HasBlob() {
		return bytes.Equal(r.run.Blob(a), r.run.Blob(b))
	}
	return a.Bits == b.Bits
}

// sortByAge puts the newest cell last, where its points win.
func sortByAge(cells []table.Cell) {
	slices.SortStableFunc(cells, func(a, b table.Cell) int { return cmp.Compare(a.Timestamp, b.Timestamp) })
}
