package storage

import (
	"context"
	"errors"
	"slices"

	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/table"
)

// mostRewrites bounds how often one flush races a TSD for a row.
const mostRewrites = 4

// write reads the rows that need it, and sends the batch.
//
// A TSD may compact a row between our read and our rewrite, even one that only
// answers queries. Its cell then keeps the old value. So a rewritten row is read
// again, until it needs nothing.
func (w *rowWriter) write(ctx context.Context) error {
	defer w.reset()
	for range mostRewrites {
		if err := w.readRows(ctx); err != nil {
			return wrap("read rows", err)
		}
		if err := w.send(ctx); err != nil {
			return err
		}
		w.resetMutations()
		w.unread = slices.DeleteFunc(w.unread, func(row unreadRow) bool { return !row.rewritten || w.plan.IsRefused(w.keyOf(&row)) })
		if len(w.unread) == 0 {
			return nil
		}
	}
	return errors.New("a row keeps changing while it is rewritten")
}

func (w *rowWriter) keyOf(row *unreadRow) []byte {
	return w.db.layout.RowKey(nil, row.series.ID, row.base)
}

func (w *rowWriter) readRows(ctx context.Context) error {
	for i := range w.unread {
		w.unread[i].rewritten, w.unread[i].newest = false, -1
	}
	for s := range w.sides {
		if err := w.readSide(ctx, &w.sides[s]); err != nil {
			return err
		}
	}
	for i := range w.unread {
		w.plan.Remember(&w.unread[i].series, w.unread[i].base, w.unread[i].newest)
	}
	return nil
}

// readSide revises one side of each unread row, once.
func (w *rowWriter) readSide(ctx context.Context, from *side) error {
	var revision rowRevision
	var rows []*unreadRow
	var keys [][]byte
	for i := range w.unread {
		if row := &w.unread[i]; row.stockOnly && !from.stock {
			w.revise(&revision, from, row, nil)
		} else {
			rows, keys = append(rows, row), append(keys, w.keyOf(row))
		}
	}
	revised := make([]bool, len(keys))
	revise := func(i int, cells []table.Cell) {
		if !revised[i] {
			revised[i] = true
			w.revise(&revision, from, rows[i], cells)
			rows[i].newest = max(rows[i].newest, revision.newest)
		}
	}
	read := func(first, past int) error {
		err := from.table.Get(ctx, keys[first:past], table.Filter{Family: format.Family}, func(i int, row table.Row) error {
			revise(first+i, row.Cells)
			return nil
		})
		for i := first; err == nil && i < past; i++ {
			revise(i, nil)
		}
		return err
	}
	return isolate(0, len(keys), read, func(i int, why error) error {
		rows[i].newest = rows[i].base + format.Hour - 1 // It may hold anything.
		return w.plan.Refuse(keys[i], why)
	})
}

func (w *rowWriter) send(ctx context.Context) error {
	if len(w.cells) == 0 {
		return nil
	}
	if err := w.plan.Check(ctx); err != nil {
		return err
	}
	for _, to := range w.sides {
		for _, mutations := range [][]table.Mutation{to.mutations, to.afterwards} {
			if err := w.mutate(ctx, to.table, mutations); err != nil {
				return wrap("write rows", err)
			}
		}
	}
	return nil
}

func (w *rowWriter) mutate(ctx context.Context, rows table.Table, mutations []table.Mutation) error {
	// Old cells must not go where the new ones were refused.
	mutations = slices.DeleteFunc(mutations, func(m table.Mutation) bool { return w.plan.IsRefused(m.Key) })
	return isolate(0, len(mutations),
		func(from, to int) error { return rows.Mutate(ctx, mutations[from:to]) },
		func(i int, why error) error { return w.plan.Refuse(mutations[i].Key, why) })
}

// isolate tries some rows together and, if the store refuses one, halves them until it has found which.
func isolate(from, to int, try func(from, to int) error, refuse func(i int, why error) error) error {
	if from == to {
		return nil
	}
	err := try(from, to)
	if !errors.Is(err, table.ErrRefused) {
		return err
	}
	if to-from == 1 {
		return refuse(from, err)
	}
	middle := (from + to) / 2
	if err := isolate(from, middle, try, refuse); err != nil {
		return err
	}
	return isolate(middle, to, try, refuse)
}

// add takes a row's mutation. One that is too large for a request goes in parts,
// the deletes after all the puts. Meanwhile the newer cells win.
func (s *side) add(m table.Mutation) {
	const partBytes = table.MaxMutationBytes / 2
	if m.Size() <= partBytes {
		s.mutations = append(s.mutations, m)
		return
	}
	cut := func(cells []table.Cell) (part, rest []table.Cell) {
		count := 0
		for size := 0; count < len(cells) && size < partBytes; count++ {
			size += cells[count].Size(m.Key)
		}
		return cells[:count], cells[count:]
	}
	for len(m.Put) > 0 {
		part := table.Mutation{Key: m.Key}
		part.Put, m.Put = cut(m.Put)
		s.mutations = append(s.mutations, part)
	}
	for len(m.Delete) > 0 {
		part := table.Mutation{Key: m.Key}
		part.Delete, m.Delete = cut(m.Delete)
		s.afterwards = append(s.afterwards, part)
	}
}
