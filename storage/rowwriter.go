package storage

import (
	"bytes"
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/journal"
	"github.com/promtsd/promtsd/storage/table"
)

// A batch of rows is written once it has this many bytes or cells, or rows or
// points that wait for a read.
const (
	batchBytes        = 2 << 20
	batchCells        = 8000
	batchUnreadRows   = 1024
	batchUnreadPoints = 1 << 18
)

// rowWriter turns a plan's points into cells.
//
// Points that follow all that their row holds become one new cell, with no read.
// Otherwise the row is read, and if a point changes what it holds, the row is
// rewritten: two values for one instant would fail a stock TSD's query.
//
// A point lives in a stock cell if a TSD can read it, and else in a packed one.
// Where both kinds hold an instant, the stock cell wins. Packed cells are written
// first and read last, so no query misses a point that moves between them.
type rowWriter struct {
	db   *DB
	plan *journal.Plan
	// sides are the packed cells and, unless all cells are packed, the stock ones.
	sides []side
	room  [2]side

	unread       []unreadRow
	unreadPoints format.Run

	packer format.Packer
	arena  []byte
	cells  []table.Cell
	own    []format.Point
}

// side is one kind of cell, in its table.
type side struct {
	table     table.Table
	stock     bool
	mutations []table.Mutation
}

type unreadRow struct {
	series   journal.Planned
	base     int64
	from, to int // in unreadPoints
	// merge asks for one cell in place of the row's many, to save space.
	merge bool
}

var rowWriters = sync.Pool{New: func() any { return new(rowWriter) }}

func newRowWriter(db *DB, plan *journal.Plan) *rowWriter {
	w := rowWriters.Get().(*rowWriter)
	w.db, w.plan, w.sides = db, plan, w.room[:1]
	w.room[0].table, w.room[1].table, w.room[1].stock = db.packed, db.data, true
	if !db.schema.Load().Packed {
		w.sides = w.room[:]
	}
	return w
}

func (w *rowWriter) release() {
	w.reset()
	w.db, w.plan, w.room[0].table, w.room[1].table = nil, nil, nil, nil
	rowWriters.Put(w)
}

func (w *rowWriter) reset() {
	clear(w.unread)
	w.unread, w.arena, w.cells = w.unread[:0], w.arena[:0], w.cells[:0]
	w.unreadPoints.Reset()
	for i := range w.sides {
		w.sides[i].mutations = w.sides[i].mutations[:0]
	}
}

func (w *rowWriter) full() bool {
	return len(w.arena) >= batchBytes || len(w.cells) >= batchCells || len(w.unread) >= batchUnreadRows || len(w.unreadPoints.Points) >= batchUnreadPoints
}

// add takes one row's points, in the order written. closed says that the series
// has moved on to a later row.
func (w *rowWriter) add(s *journal.Planned, base int64, run *format.Run, points []format.Point, closed bool) {
	// Stock cells are left as they are: a rewrite on HBase costs more than it saves.
	merge := closed && len(w.sides) == 1
	// Exemplars displace nothing, and readers drop repeats of them.
	first := format.MaxTime + 1
	deletes := false
	for _, p := range points {
		if deletes = deletes || isDeletion(p); p.Kind != format.Exemplar {
			first = min(first, p.T)
		}
	}
	if merge || deletes || w.plan.Resumed || first <= format.MaxTime && !w.plan.EmptyFrom(s, first, w.db.schema.Load().Foreign) {
		from := len(w.unreadPoints.Points)
		for _, p := range points {
			w.unreadPoints.Add(p, run.BlobOf(p))
		}
		w.unread = append(w.unread, unreadRow{*s, base, from, len(w.unreadPoints.Points), merge})
		return
	}
	points = run.Settle(points)
	for i := range w.sides {
		if own := w.ownPoints(&w.sides[i], points); len(own) > 0 {
			w.put(&w.sides[i], s.ID, base, run, own, nil)
		}
	}
}

// ownPoints returns those of the points that belong in a side's cells.
func (w *rowWriter) ownPoints(to *side, points []format.Point) []format.Point {
	if len(w.sides) == 1 {
		return points
	}
	w.own = w.own[:0]
	for _, p := range points {
		if format.FitsStock(p) == to.stock {
			w.own = append(w.own, p)
		}
	}
	return w.own
}

func (w *rowWriter) cut(from int) []byte { return slices.Clip(w.arena[from:]) }

// put adds the mutation that stores settled points in place of the replaced cells.
func (w *rowWriter) put(to *side, id format.TSUID, base int64, run *format.Run, points []format.Point, replaced []table.Cell) {
	start := len(w.arena)
	w.arena = w.db.layout.RowKey(w.arena, id, base)
	mutation := table.Mutation{Key: w.cut(start)}
	firstCell := len(w.cells)
	for len(points) > 0 {
		count := run.FillCell(points)
		if to.stock && w.plan.Shared && len(replaced) == 0 {
			count = countForSharedCell(points[:count])
		}
		var split int
		start := len(w.arena)
		if to.stock {
			w.arena, split = format.AppendStockCell(w.arena, points[:count], base)
		} else {
			w.arena = format.AppendPackedQualifier(w.arena, w.plan.Number, len(w.cells)-firstCell)
			split = len(w.arena)
			w.arena = w.packer.Append(w.arena, run, points[:count], base)
		}
		w.cells = append(w.cells, table.Cell{Family: format.Family, Qualifier: w.arena[start:split:split], Value: w.cut(split), Timestamp: w.plan.Stamp})
		points = points[count:]
	}
	mutation.Put = slices.Clip(w.cells[firstCell:])
	for _, old := range replaced {
		if !slices.ContainsFunc(mutation.Put, func(c table.Cell) bool { return bytes.Equal(c.Qualifier, old.Qualifier) }) {
			w.cells = append(w.cells, table.Cell{Family: format.Family, Qualifier: old.Qualifier, Timestamp: w.plan.Stamp - 1})
		}
	}
	mutation.Delete = slices.Clip(w.cells[firstCell+len(mutation.Put):])
	to.mutations = append(to.mutations, mutation)
}

// countForSharedCell gives each point of an OpenTSDB protocol the cell that a
// TSD would, so that a point sent to both overwrites itself.
func countForSharedCell(points []format.Point) int {
	if i := slices.IndexFunc(points, func(p format.Point) bool { return p.Origin != format.Prometheus }); i >= 0 {
		return max(i, 1)
	}
	return len(points)
}

// write reads the rows that need it, and sends the batch.
func (w *rowWriter) write(ctx context.Context) error {
	defer w.reset()
	if err := w.readRows(ctx); err != nil {
		return err
	}
	if len(w.arena) == 0 {
		return nil
	}
	if err := w.plan.Check(ctx); err != nil {
		return err
	}
	for _, to := range w.sides {
		if len(to.mutations) > 0 {
			if err := to.table.Mutate(ctx, to.mutations); err != nil {
				return wrap("write rows", err)
			}
		}
	}
	return nil
}

func (w *rowWriter) readRows(ctx context.Context) error {
	if len(w.unread) == 0 {
		return nil
	}
	keys, newest := make([][]byte, len(w.unread)), make([]int64, len(w.unread))
	for i := range w.unread {
		keys[i], newest[i] = w.db.layout.RowKey(nil, w.unread[i].series.ID, w.unread[i].base), -1
	}
	var revision rowRevision
	for s := range w.sides {
		found := make([]bool, len(keys))
		err := w.sides[s].table.Get(ctx, keys, table.Filter{Family: format.Family}, func(i int, row table.Row) error {
			found[i], newest[i] = true, max(newest[i], w.revise(&revision, &w.sides[s], &w.unread[i], row.Cells))
			return nil
		})
		if err != nil {
			return wrap("read rows", err)
		}
		for i := range keys {
			if !found[i] {
				w.revise(&revision, &w.sides[s], &w.unread[i], nil)
			}
		}
	}
	for i := range w.unread {
		w.plan.Remember(&w.unread[i].series, w.unread[i].base, newest[i])
	}
	return nil
}

// rowRevision is scratch space for revise.
type rowRevision struct {
	run, later    format.Run
	cells, old    []table.Cell
	stored, added []format.Point
}

// revise adds the mutation, if any, that brings one side of a row up to date
// with the plan. It returns the newest instant that the side held.
//
// Cells stamped at or after the plan are later writes: a TSD's, or this plan's
// own from an earlier attempt. They stay, and their instants are theirs.
func (w *rowWriter) revise(r *rowRevision, to *side, row *unreadRow, cells []table.Cell) (newest int64) {
	r.run.Reset()
	r.later.Reset()
	r.old, r.cells = r.old[:0], append(r.cells[:0], cells...)
	sortByAge(r.cells)
	for _, cell := range r.cells {
		// What we cannot read, we leave alone.
		switch {
		case !format.HoldsPoints(cell.Qualifier):
		case cell.Timestamp >= w.plan.Stamp && !to.stock:
			return row.base + format.Hour - 1 // only this plan writes these, and atomically
		case cell.Timestamp >= w.plan.Stamp:
			_ = r.later.DecodeCell(cell.Qualifier, cell.Value, row.base)
		case r.run.DecodeCell(cell.Qualifier, cell.Value, row.base) == nil:
			start := len(w.arena)
			w.arena = append(w.arena, cell.Qualifier...)
			r.old = append(r.old, table.Cell{Qualifier: w.cut(start)})
		}
	}
	r.stored = append(r.stored[:0], r.run.Settle(r.run.Points)...)
	later := r.later.Settle(r.later.Points)
	newest = max(newestSample(r.stored), newestSample(later))

	r.run.Points = append(r.run.Points[:0], r.stored...)
	for _, p := range w.unreadPoints.Points[row.from:row.to] {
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
	points, replaced := wanted, r.old
	if r.findAdded(wanted) && (!row.merge || len(r.old)+min(len(r.added), 1) <= 1) {
		points, replaced = r.added, nil
	}
	points = slices.DeleteFunc(points, func(p format.Point) bool { return len(format.Clip(later, p.T, p.T)) > 0 })
	if len(points)+len(replaced) > 0 {
		w.put(to, row.series.ID, row.base, &r.run, points, replaced)
	}
	return newest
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
	return a.Bits == b.Bits || a.HasBlob() && bytes.Equal(r.run.Blob(a), r.run.Blob(b))
}

func newestSample(settled []format.Point) int64 {
	if len(settled) == 0 {
		return -1
	}
	return settled[len(settled)-1].T
}

// sortByAge puts the newest cell last, where its points win.
func sortByAge(cells []table.Cell) {
	slices.SortStableFunc(cells, func(a, b table.Cell) int { return cmp.Compare(a.Timestamp, b.Timestamp) })
}
