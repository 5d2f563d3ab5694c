package rows

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/journal"
	"github.com/promtsd/promtsd/storage/table"
)

// rowID names a row.
type rowID struct {
	series format.TSUID
	base   int64
}

// mutationBatch encodes a plan's cells and sends them. It keeps its memory.
type mutationBatch struct {
	layout format.Layout
	plan   *journal.Plan
	// tables is in the order in which they must be written.
	tables []tableMutations

	packer format.Packer
	// arena and cells hold the bytes and the cells of all the mutations.
	arena []byte
	cells []table.Cell
}

// tableMutations is what waits to be sent to one table.
type tableMutations struct {
	cellTable
	// afterwards holds the deletes of rows that are too large for one mutation.
	first, afterwards []table.Mutation
}

func (b *mutationBatch) begin(t *Tables, plan *journal.Plan) {
	b.layout = t.layout
	b.plan = plan
	count := len(t.inWriteOrder)
	b.tables = slices.Grow(b.tables[:0], count)[:count]
	for i, cells := range t.inWriteOrder {
		b.tables[i].cellTable = cells
	}
}

// end lets go of all but the batch's own memory.
func (b *mutationBatch) end() {
	b.plan = nil
	for i := range b.tables {
		b.tables[i].cellTable = cellTable{}
	}
}

func (b *mutationBatch) reset() {
	b.arena = b.arena[:0]
	b.cells = b.cells[:0]
	for i := range b.tables {
		b.tables[i].first = b.tables[i].first[:0]
		b.tables[i].afterwards = nil
	}
}

func (b *mutationBatch) full() bool { return len(b.arena) >= batchBytes || len(b.cells) >= batchCells }

// addedSince returns what the arena has gained since it had that length.
func (b *mutationBatch) addedSince(length int) []byte { return slices.Clip(b.arena[length:]) }

// put adds the mutation that stores settled points in place of the replaced cells, which are oldest first.
//
// A delete hides every cell of its column up to its own timestamp, so one that is
// sent again later could hide what a later plan has put there. So the new cells
// are stamped T, and the deletes T-1, and only the cells that were read are deleted.
func (b *mutationBatch) put(
	to *tableMutations, row rowID, run *format.Run, points []format.Point, replaced []table.Cell,
) {
	if len(points) == 0 && len(replaced) == 0 {
		return
	}
	timestamp := b.plan.Timestamp(row.base)
	if len(replaced) > 0 {
		timestamp = b.plan.TimestampOver(row.base, replaced[len(replaced)-1].Timestamp)
	}
	start := len(b.arena)
	b.arena = b.layout.RowKey(b.arena, row.series, row.base)
	mutation := table.Mutation{Key: b.addedSince(start)}

	asTSDWould := to.role == stockPoints && b.plan.Shared && len(replaced) == 0
	firstCell := len(b.cells)
	for rest := points; len(rest) > 0; {
		count := run.FillCell(rest)
		if asTSDWould {
			count = countForSharedCell(rest[:count])
		}
		cell := table.Cell{Family: format.Family, Timestamp: timestamp}
		if to.role == stockPoints {
			cell.Qualifier, cell.Value = b.stockCell(rest[:count], row.base)
		} else {
			// Two attempts at a plan, or a journal restored on its own, could give one name to
			// cells with different points, and one would overwrite the other. A flush's only cell in
			// the only table is safe from both: it is written once and whole, and restored with its journal.
			numberIsUnique := to.role == allPoints && count == len(points) && !b.plan.Resumed
			cell.Qualifier, cell.Value = b.packedCell(run, rest[:count], row.base, numberIsUnique)
		}
		b.cells = append(b.cells, cell)
		rest = rest[count:]
	}
	mutation.Put = slices.Clip(b.cells[firstCell:])
	mutation.Delete = b.deletes(replaced, mutation.Put, timestamp-1)
	to.add(mutation)
}

// deletes returns markers for the replaced cells that no put overwrites.
func (b *mutationBatch) deletes(replaced, puts []table.Cell, timestamp int64) []table.Cell {
	firstCell := len(b.cells)
	for _, old := range replaced {
		if slices.ContainsFunc(puts, func(put table.Cell) bool { return bytes.Equal(put.Qualifier, old.Qualifier) }) {
			continue
		}
		start := len(b.arena)
		b.arena = append(b.arena, old.Qualifier...)
		b.cells = append(b.cells, table.Cell{Family: format.Family, Qualifier: b.addedSince(start), Timestamp: timestamp})
	}
	return slices.Clip(b.cells[firstCell:])
}

func (b *mutationBatch) stockCell(points []format.Point, base int64) (qualifier, value []byte) {
	start := len(b.arena)
	var valueStart int
	b.arena, valueStart = format.AppendStockCell(b.arena, points, base)
	return slices.Clip(b.arena[start:valueStart]), b.addedSince(valueStart)
}

// packedCell names a cell by the plan's number and, unless that is unique, by its content too.
func (b *mutationBatch) packedCell(
	run *format.Run, points []format.Point, base int64, numberIsUnique bool,
) (qualifier, value []byte) {
	start := len(b.arena)
	b.arena = b.packer.Append(b.arena, run, points, base)
	value = b.addedSince(start)
	content := value
	if numberIsUnique {
		content = nil
	}
	start = len(b.arena)
	b.arena = format.AppendPackedQualifier(b.arena, b.plan.Number, content)
	return b.addedSince(start), value
}

// countForSharedCell gives each point of an OpenTSDB protocol the cell that a
// TSD would, so that a point sent to both overwrites itself.
func countForSharedCell(points []format.Point) int {
	first := slices.IndexFunc(points, func(p format.Point) bool { return p.Origin != format.Prometheus })
	if first < 0 {
		return len(points)
	}
	return max(first, 1)
}

// send writes the batch, unless another adapter has finished the plan.
func (b *mutationBatch) send(ctx context.Context) error {
	if len(b.cells) == 0 {
		return nil
	}
	if err := b.plan.PrepareWrite(ctx); err != nil {
		return err
	}
	for _, to := range b.tables {
		for _, mutations := range [][]table.Mutation{to.first, to.afterwards} {
			if err := b.mutate(ctx, to.cellTable, mutations); err != nil {
				return fmt.Errorf("write rows: %w", err)
			}
		}
	}
	return nil
}

func (b *mutationBatch) mutate(ctx context.Context, to cellTable, mutations []table.Mutation) error {
	// Old cells must not go where the new ones were refused.
	mutations = slices.DeleteFunc(mutations, func(m table.Mutation) bool { return b.plan.IsRefused(m.Key) })
	try := func(from, past int) error { return to.Mutate(ctx, mutations[from:past]) }
	refuse := func(i int, why error) error { return b.plan.Refuse(mutations[i].Key, why) }
	return isolateRefused(0, len(mutations), try, refuse)
}

// isolateRefused tries some rows together and, if the store refuses one, halves them until it has found which.
func isolateRefused(from, past int, try func(from, past int) error, refuse func(i int, why error) error) error {
	if from == past {
		return nil
	}
	err := try(from, past)
	if !errors.Is(err, table.ErrRefused) {
		return err
	}
	if past-from == 1 {
		return refuse(from, err)
	}
	middle := (from + past) / 2
	if err := isolateRefused(from, middle, try, refuse); err != nil {
		return err
	}
	return isolateRefused(middle, past, try, refuse)
}

// partBytes is the size at which a mutation goes in parts.
const partBytes = table.MaxMutationBytes / 2

// add takes a row's mutation. One that is too large for a request goes in parts,
// the deletes after all the puts. Meanwhile the newer cells win.
func (t *tableMutations) add(m table.Mutation) {
	if m.Size() <= partBytes {
		t.first = append(t.first, m)
		return
	}
	for _, cells := range divideCells(m.Key, m.Put) {
		t.first = append(t.first, table.Mutation{Key: m.Key, Put: cells})
	}
	for _, cells := range divideCells(m.Key, m.Delete) {
		t.afterwards = append(t.afterwards, table.Mutation{Key: m.Key, Delete: cells})
	}
}

func divideCells(key []byte, cells []table.Cell) [][]table.Cell {
	var parts [][]table.Cell
	start, size := 0, 0
	for i := range cells {
		size += cells[i].Size(key)
		if size >= partBytes || i+1 == len(cells) {
			parts = append(parts, cells[start:i+1])
			start, size = i+1, 0
		}
	}
	return parts
}
