package storage

import (
	"bytes"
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
	// shared says that TSDs may be writing, and foreign that they ever have.
	shared, foreign bool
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
	table table.Table
	stock bool
	// afterwards holds the deletes of rows that are too large for one mutation.
	mutations, afterwards []table.Mutation
}

type unreadRow struct {
	series   journal.Planned
	base     int64
	from, to int // in unreadPoints
	// merge asks for one cell in place of the row's many, to save space.
	merge bool
	// stockOnly says that the points follow all that promtsd has written, so its packed cells need no read.
	stockOnly bool
	// newest is the latest instant that the row was found to hold.
	newest int64
	// rewritten says that stock cells are being replaced.
	rewritten bool
}

var rowWriters = sync.Pool{New: func() any { return new(rowWriter) }}

func newRowWriter(db *DB, plan *journal.Plan) *rowWriter {
	w := rowWriters.Get().(*rowWriter)
	w.db, w.plan, w.sides = db, plan, w.room[:1]
	w.room[0].table, w.room[1].table, w.room[1].stock = db.packed, db.data, true
	s := db.schema.Load()
	w.shared, w.foreign = s.Shared || plan.Shared, s.Foreign
	if !s.Packed {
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
	w.unread = w.unread[:0]
	w.unreadPoints.Reset()
	w.resetMutations()
}

func (w *rowWriter) resetMutations() {
	w.arena, w.cells = w.arena[:0], w.cells[:0]
	for i := range w.sides {
		w.sides[i].mutations, w.sides[i].afterwards = w.sides[i].mutations[:0], nil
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
	followsOurs := w.follows(s, points, false)
	followsAll := followsOurs && !w.shared && (!w.foreign || w.follows(s, points, true))
	if merge || !followsAll {
		from := len(w.unreadPoints.Points)
		for _, p := range points {
			w.unreadPoints.Add(p, run.BlobOf(p))
		}
		w.unread = append(w.unread, unreadRow{series: *s, base: base, from: from, to: len(w.unreadPoints.Points), merge: merge, stockOnly: followsOurs && !merge})
		return
	}
	points = run.Settle(points)
	for i := range w.sides {
		w.put(&w.sides[i], s.ID, base, run, w.ownPoints(&w.sides[i], points), nil)
	}
}

// follows reports points that are known to follow all that promtsd has put in
// their row and, if foreign is set, all that TSDs put there in the past.
func (w *rowWriter) follows(s *journal.Planned, points []format.Point, foreign bool) bool {
	if w.plan.Resumed {
		return false
	}
	first := format.MaxTime + 1
	for _, p := range points {
		if isDeletion(p) {
			return false
		}
		// Exemplars displace nothing, and readers drop repeats of them.
		if p.Kind != format.Exemplar {
			first = min(first, p.T)
		}
	}
	return first > format.MaxTime || w.plan.EmptyFrom(s, first, foreign)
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

// put adds the mutation that stores settled points in place of the replaced cells, which are oldest first.
func (w *rowWriter) put(to *side, id format.TSUID, base int64, run *format.Run, points []format.Point, replaced []table.Cell) {
	if len(points)+len(replaced) == 0 {
		return
	}
	stamp := w.plan.Stamp(base)
	if len(replaced) > 0 {
		stamp = w.plan.StampOver(base, replaced[len(replaced)-1].Timestamp)
	}
	start := len(w.arena)
	w.arena = w.db.layout.RowKey(w.arena, id, base)
	mutation := table.Mutation{Key: w.cut(start)}
	firstCell := len(w.cells)
	for rest := points; len(rest) > 0; {
		count := run.FillCell(rest)
		if to.stock && w.plan.Shared && len(replaced) == 0 {
			count = countForSharedCell(rest[:count])
		}
		cell := table.Cell{Family: format.Family, Timestamp: stamp}
		if to.stock {
			cell.Qualifier, cell.Value = w.stockCell(rest[:count], base)
		} else {
			cell.Qualifier, cell.Value = w.packedCell(run, rest[:count], base, count == len(points))
		}
		w.cells = append(w.cells, cell)
		rest = rest[count:]
	}
	mutation.Put = slices.Clip(w.cells[firstCell:])
	for _, old := range replaced {
		if !slices.ContainsFunc(mutation.Put, func(c table.Cell) bool { return bytes.Equal(c.Qualifier, old.Qualifier) }) {
			start := len(w.arena)
			w.arena = append(w.arena, old.Qualifier...)
			w.cells = append(w.cells, table.Cell{Family: format.Family, Qualifier: w.cut(start), Timestamp: stamp - 1})
		}
	}
	mutation.Delete = slices.Clip(w.cells[firstCell+len(mutation.Put):])
	to.add(mutation)
}

func (w *rowWriter) stockCell(points []format.Point, base int64) (qualifier, value []byte) {
	var split int
	start := len(w.arena)
	w.arena, split = format.AppendStockCell(w.arena, points, base)
	return w.arena[start:split:split], w.cut(split)
}

// packedCell names a cell by its content too, unless the flush's number surely
// tells it from all others. It does for a flush's only cell in the embedded
// store, which is written once and whole, and is restored with its journal.
func (w *rowWriter) packedCell(run *format.Run, points []format.Point, base int64, only bool) (qualifier, value []byte) {
	start := len(w.arena)
	w.arena = w.packer.Append(w.arena, run, points, base)
	value = w.cut(start)
	start = len(w.arena)
	if only && len(w.sides) == 1 && !w.plan.Resumed {
		w.arena = format.AppendPackedQualifier(w.arena, w.plan.Number, nil)
	} else {
		w.arena = format.AppendPackedQualifier(w.arena, w.plan.Number, value)
	}
	return w.cut(start), value
}

// countForSharedCell gives each point of an OpenTSDB protocol the cell that a
// TSD would, so that a point sent to both overwrites itself.
func countForSharedCell(points []format.Point) int {
	if i := slices.IndexFunc(points, func(p format.Point) bool { return p.Origin != format.Prometheus }); i >= 0 {
		return max(i, 1)
	}
	return len(points)
}
