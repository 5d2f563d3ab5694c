package storage

import (
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"iter"
	"slices"
	"sync"
	"unsafe"

	"github.com/promtsd/promtsd/storage/dense"
	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/journal"
	"github.com/promtsd/promtsd/storage/table"
)

// storedRow is a copy of one row of one table.
type storedRow struct {
	base int64
	// rank is the table's place in cellTables. The first wins an instant.
	rank   int
	points int
	// cells is each cell's two lengths, qualifier and value, oldest first.
	cells []byte
}

// size includes the row's place in a list that grows by doubling.
func (r *storedRow) size() int { return len(r.cells) + 2*int(unsafe.Sizeof(*r)) }

func (r *storedRow) all() iter.Seq2[[]byte, []byte] {
	return func(yield func(qualifier, value []byte) bool) {
		for rest := r.cells; len(rest) > 0; {
			split := 8 + binary.LittleEndian.Uint32(rest)
			end := split + binary.LittleEndian.Uint32(rest[4:])
			if !yield(rest[8:split], rest[split:end]) {
				return
			}
			rest = rest[end:]
		}
	}
}

// Stored is one series' data, fetched but still encoded.
type Stored struct {
	selector  *Selector
	id        format.TSUID
	rows      []storedRow
	sorting   sync.Once
	unflushed *journal.Unflushed
}

// Empty reports that the series certainly has no point and no annotation.
func (d *Stored) Empty() bool { return len(d.rows) == 0 && d.unflushed.Empty() }

// decodedSize bounds the memory that Decode takes.
func (d *Stored) decodedSize() int {
	const pointBytes = int(unsafe.Sizeof(format.Point{}))
	size := d.unflushed.Count*pointBytes + d.unflushed.Size()
	for i := range d.rows {
		size += d.rows[i].points*pointBytes + len(d.rows[i].cells)
	}
	return size
}

// sortedRows sorts on first use, so that a query's shards share the work.
func (d *Stored) sortedRows() []storedRow {
	d.sorting.Do(func() {
		slices.SortFunc(d.rows, func(a, b storedRow) int { return cmp.Or(cmp.Compare(a.base, b.base), cmp.Compare(b.rank, a.rank)) })
	})
	return d.rows
}

// Decode resets run to the series' points in range, in time order. It may be
// called again, and from several goroutines.
func (d *Stored) Decode(run *format.Run) error {
	if err := d.decodeAll(run); err != nil {
		return err
	}
	if run.HasBlobs() || d.selector.Exemplars {
		run.Points = slices.DeleteFunc(run.Points, func(p format.Point) bool { return (p.Kind == format.Exemplar) != d.selector.Exemplars })
	}
	return nil
}

// decodeAll gives samples and exemplars together.
func (d *Stored) decodeAll(run *format.Run) error {
	rows, count := d.sortedRows(), d.unflushed.Count
	for _, row := range rows {
		count += row.points
		dense.Touch(row.cells[0] + row.cells[len(row.cells)-1]) // A series' rows lie far apart.
	}
	run.Reset()
	run.Points = slices.Grow(run.Points, count)
	for _, row := range rows {
		for qualifier, value := range row.all() {
			if !format.HoldsPoints(qualifier) {
				continue
			}
			if err := run.DecodeCell(qualifier, value, row.base); err != nil {
				return fmt.Errorf("series %s, hour %d: %w", d.id, row.base/1000, err)
			}
		}
	}
	d.unflushed.Read(run)
	points := format.Clip(run.Settle(run.Points), d.selector.Start, d.selector.End)
	if len(points) > 0 && &points[0] != &run.Points[0] {
		copy(run.Points, points)
	}
	run.Points = run.Points[:len(points)]
	return nil
}

// Annotations returns the values of the annotation cells in the series' rows.
func (d *Stored) Annotations() [][]byte {
	var values [][]byte
	for _, row := range d.sortedRows() {
		for qualifier, value := range row.all() {
			if format.IsAnnotation(qualifier) {
				values = append(values, value)
			}
		}
	}
	return values
}

// fetcher copies rows out of one read, and sets damaged cells aside.
type fetcher struct {
	selection *Selection
	keysOnly  bool
	rows      []fetchedRow
	bytes     int
	arena     []byte
	sorted    []table.Cell
	scratch   format.Run
}

type fetchedRow struct {
	storedRow
	id    format.TSUID
	owner *candidate
}

// room returns an empty slice that can take size bytes. Arenas start small for small reads.
func (f *fetcher) room(size int) []byte {
	if cap(f.arena)-len(f.arena) < size {
		f.arena = make([]byte, 0, max(size, min(2*cap(f.arena), 256<<10), 2<<10))
	}
	start := len(f.arena)
	f.arena, f.bytes = f.arena[:start+size], f.bytes+size
	return f.arena[start : start : start+size]
}

func (f *fetcher) keepID(id []byte) format.TSUID {
	return format.BorrowID(append(f.room(len(id)), id...))
}

func (f *fetcher) keep(row table.Row, into fetchedRow) {
	if f.keysOnly {
		if holdsPoints(row) {
			f.rows = append(f.rows, into)
		}
		return
	}
	f.sorted = append(f.sorted[:0], row.Cells...)
	sortByAge(f.sorted)
	size := 0
	for _, cell := range f.sorted {
		size += 8 + len(cell.Qualifier) + len(cell.Value)
	}
	into.cells = f.room(size)
	for _, cell := range f.sorted {
		if format.HoldsPoints(cell.Qualifier) {
			count, err := f.scratch.CountCell(cell.Qualifier, cell.Value)
			if err != nil {
				f.selection.warn(fmt.Sprintf("cell %.16X of row %X is left out: %v", cell.Qualifier, row.Key, err))
				continue
			}
			into.points += count
		} else if !format.IsAnnotation(cell.Qualifier) {
			continue
		}
		into.cells = binary.LittleEndian.AppendUint32(into.cells, uint32(len(cell.Qualifier)))
		into.cells = binary.LittleEndian.AppendUint32(into.cells, uint32(len(cell.Value)))
		into.cells = append(append(into.cells, cell.Qualifier...), cell.Value...)
	}
	if len(into.cells) > 0 {
		f.rows = append(f.rows, into)
	}
}

func (f *fetcher) deliverIfFull(ctx context.Context, deliver func(context.Context, []fetchedRow) error) error {
	if len(f.rows) < 2048 && f.bytes < 4<<20 {
		return nil
	}
	return f.deliver(ctx, deliver)
}

func (f *fetcher) deliver(ctx context.Context, deliver func(context.Context, []fetchedRow) error) error {
	if len(f.rows) == 0 {
		return nil
	}
	err := deliver(ctx, f.rows)
	f.rows, f.bytes = f.rows[:0], 0
	return err
}
