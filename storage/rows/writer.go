package rows

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/head"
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

// Ownership says who else writes to the rows.
type Ownership struct {
	// Shared says that TSDs may be writing, and Foreign that they ever have.
	Shared, Foreign bool
}

// Writer turns a plan's points into cells. It belongs to one goroutine.
//
// A row that held two values for one instant would fail a stock TSD's query. So
// points go into a new cell unread only if they are known to follow all that their
// row holds. Otherwise the row is read, and rewritten if a point changes it.
type Writer struct {
	tables    *Tables
	plan      *journal.Plan
	ownership Ownership

	mutations    mutationBatch
	unread       []unreadRow
	unreadPoints format.Run
	// forTable is scratch for the points that belong in one table.
	forTable []format.Point
}

// unreadRow is a row whose points wait for it to be read.
type unreadRow struct {
	series   head.Flushing
	base     int64
	from, to int // in unreadPoints
	// merge asks for one cell in place of the row's many, to save space.
	merge bool
	// followsOurs says that the points follow all that promtsd has written, so only TSDs' cells need a read.
	followsOurs bool
	// newest is the latest instant that the row was found to hold.
	newest int64
	// rewritten says that stock cells are being replaced.
	rewritten bool
}

var writers = sync.Pool{New: func() any { return new(Writer) }}

// NewWriter returns a writer for one plan. It must be released.
func NewWriter(t *Tables, plan *journal.Plan, ownership Ownership) *Writer {
	w := writers.Get().(*Writer)
	w.tables = t
	w.plan = plan
	w.ownership = ownership
	w.ownership.Shared = ownership.Shared || plan.Shared
	w.mutations.begin(t, plan)
	return w
}

// Release keeps the writer's memory for the next flush.
func (w *Writer) Release() {
	w.reset()
	w.mutations.end()
	w.tables = nil
	w.plan = nil
	writers.Put(w)
}

func (w *Writer) reset() {
	clear(w.unread)
	w.unread = w.unread[:0]
	w.unreadPoints.Reset()
	w.mutations.reset()
}

// Full reports that it is time to call Write.
func (w *Writer) Full() bool {
	return w.mutations.full() || len(w.unread) >= batchUnreadRows || len(w.unreadPoints.Points) >= batchUnreadPoints
}

// Add takes one row's points, in the order written. complete says that the series
// has moved on to a later row.
func (w *Writer) Add(s *head.Flushing, base int64, run *format.Run, points []format.Point, complete bool) {
	// Stock cells are left as they are: a rewrite on HBase costs more than it saves.
	merge := complete && !w.tables.HasStockCells()
	followsOurs, followsAll := w.follows(s, points)
	if followsAll && !merge {
		w.appendCells(s, base, run, points)
		return
	}
	row := unreadRow{series: *s, base: base, merge: merge, followsOurs: followsOurs && !merge}
	row.from = len(w.unreadPoints.Points)
	for _, p := range points {
		w.unreadPoints.Add(p, run.BlobOf(p))
	}
	row.to = len(w.unreadPoints.Points)
	w.unread = append(w.unread, row)
}

// follows reports whether the points are known to follow all that promtsd has put in
// their row, and all that anybody has. Only then can they be written without a read.
func (w *Writer) follows(s *head.Flushing, points []format.Point) (ours, all bool) {
	// An earlier attempt at the plan may have written some of these very points.
	if w.plan.Resumed || slices.ContainsFunc(points, format.Point.IsDeletion) {
		return false, false
	}
	first, hasSample := firstSample(points)
	ours = !hasSample || w.plan.FollowsOurWrites(s, first)
	switch {
	case w.ownership.Shared: // A TSD may have written a moment ago.
		return ours, false
	case w.ownership.Foreign: // Only a read tells what TSDs wrote in the past.
		return ours, !hasSample || s.FollowsRowAsRead(first)
	}
	return ours, ours
}

// firstSample passes over exemplars. They displace nothing, and readers drop repeats of them.
func firstSample(points []format.Point) (t int64, found bool) {
	t = format.MaxTime + 1
	for _, p := range points {
		if p.Kind != format.Exemplar {
			t = min(t, p.T)
		}
	}
	return t, t <= format.MaxTime
}

// appendCells adds points to a row, and leaves its other cells alone.
func (w *Writer) appendCells(s *head.Flushing, base int64, run *format.Run, points []format.Point) {
	row := rowID{series: s.ID, base: base}
	points = run.Settle(points)
	for i := range w.mutations.tables {
		to := &w.mutations.tables[i]
		w.mutations.put(to, row, run, w.pointsFor(to.role, points), nil)
	}
}

func (w *Writer) pointsFor(holder role, points []format.Point) []format.Point {
	if holder == allPoints {
		return points
	}
	w.forTable = w.forTable[:0]
	for _, p := range points {
		if holder.holds(p) {
			w.forTable = append(w.forTable, p)
		}
	}
	return w.forTable
}

// Write reads the rows that need it, and sends the batch.
//
// A TSD may compact a row between our read and our rewrite, even one that only
// answers queries. Its cell then keeps the old value. So a rewritten row is read
// again, until it needs nothing.
func (w *Writer) Write(ctx context.Context) error {
	const maxRewrites = 4
	defer w.reset()
	for range maxRewrites {
		if err := w.reviseUnread(ctx); err != nil {
			return fmt.Errorf("read rows: %w", err)
		}
		if err := w.mutations.send(ctx); err != nil {
			return err
		}
		w.mutations.reset()
		w.unread = slices.DeleteFunc(w.unread, func(row unreadRow) bool {
			return !row.rewritten || w.plan.IsRefused(w.keyOf(&row))
		})
		if len(w.unread) == 0 {
			return nil
		}
	}
	return errors.New("a row keeps changing while it is rewritten")
}

func (w *Writer) keyOf(row *unreadRow) []byte {
	return w.tables.layout.RowKey(nil, row.series.ID, row.base)
}

// reviseUnread reads each unread row, and adds the mutations that it needs.
func (w *Writer) reviseUnread(ctx context.Context) error {
	for i := range w.unread {
		w.unread[i].rewritten = false
		w.unread[i].newest = -1
	}
	for i := range w.mutations.tables {
		if err := w.reviseTable(ctx, &w.mutations.tables[i]); err != nil {
			return err
		}
	}
	for i := range w.unread {
		row := &w.unread[i]
		w.plan.RememberRead(&row.series, row.base, row.newest)
	}
	return nil
}

// reviseTable revises each unread row in one table, once.
func (w *Writer) reviseTable(ctx context.Context, from *tableMutations) error {
	var scratch revision
	var rows []*unreadRow
	var keys [][]byte
	for i := range w.unread {
		row := &w.unread[i]
		if row.followsOurs && from.role != stockPoints {
			w.revise(&scratch, from, row, nil)
			continue
		}
		rows = append(rows, row)
		keys = append(keys, w.keyOf(row))
	}
	// A read that is refused is made again in halves, and so may visit a row twice.
	revised := make([]bool, len(keys))
	reviseOnce := func(i int, cells []table.Cell) {
		if !revised[i] {
			revised[i] = true
			w.revise(&scratch, from, rows[i], cells)
			rows[i].newest = max(rows[i].newest, scratch.newest)
		}
	}
	read := func(first, past int) error {
		err := from.Get(ctx, keys[first:past], WholeCells, func(i int, row table.Row) error {
			reviseOnce(first+i, row.Cells)
			return nil
		})
		if err != nil {
			return err
		}
		// The rows that were not visited are empty.
		for i := first; i < past; i++ {
			reviseOnce(i, nil)
		}
		return nil
	}
	return isolateRefused(0, len(keys), read, func(i int, why error) error {
		rows[i].newest = rows[i].base + format.Hour - 1 // It may hold anything.
		return w.plan.Refuse(keys[i], why)
	})
}

// revise adds the mutation, if any, that brings a row of one table up to date with the plan.
func (w *Writer) revise(r *revision, to *tableMutations, row *unreadRow, cells []table.Cell) {
	planned := w.unreadPoints.Points[row.from:row.to]
	r.load(cells, row.base, planned)
	r.apply(to.role, &w.unreadPoints, planned)
	id := rowID{series: row.series.ID, base: row.base}
	needsMerging := row.merge && r.cellsAfterAdding() > 1
	if r.onlyAdds() && !needsMerging {
		w.mutations.put(to, id, &r.run, r.added, nil)
		return
	}
	w.mutations.put(to, id, &r.run, r.wanted, r.replaceable)
	if to.role == stockPoints {
		row.rewritten = true
	}
}
