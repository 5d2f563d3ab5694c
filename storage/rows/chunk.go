package rows

import (
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"iter"
	"slices"

	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/table"
	"github.com/promtsd/promtsd/storage/tier"
)

// A chunk of this tier is a copy of one row of one table. Its data is the row's cells,
// oldest first: for each, the lengths of its qualifier and value, and then those two.
const lengthsBytes = 4 + 4

func newEncoding(precedence int) *tier.Encoding {
	return &tier.Encoding{Precedence: precedence, Decode: decodeChunk, Annotations: appendAnnotations}
}

func appendCell(data []byte, cell table.Cell) []byte {
	data = binary.LittleEndian.AppendUint32(data, uint32(len(cell.Qualifier)))
	data = binary.LittleEndian.AppendUint32(data, uint32(len(cell.Value)))
	data = append(data, cell.Qualifier...)
	return append(data, cell.Value...)
}

func cellsOf(chunk *tier.Chunk) iter.Seq2[[]byte, []byte] {
	return func(yield func(qualifier, value []byte) bool) {
		for rest := chunk.Data; len(rest) > 0; {
			valueStart := lengthsBytes + binary.LittleEndian.Uint32(rest)
			end := valueStart + binary.LittleEndian.Uint32(rest[4:])
			if !yield(rest[lengthsBytes:valueStart], rest[valueStart:end]) {
				return
			}
			rest = rest[end:]
		}
	}
}

func decodeChunk(chunk *tier.Chunk, run *format.Run) error {
	for qualifier, value := range cellsOf(chunk) {
		if !format.HoldsPoints(qualifier) {
			continue
		}
		if err := run.DecodeCell(qualifier, value, chunk.Start); err != nil {
			return fmt.Errorf("hour %d: %w", chunk.Start/1000, err)
		}
	}
	return nil
}

func appendAnnotations(dst [][]byte, chunk *tier.Chunk) [][]byte {
	for qualifier, value := range cellsOf(chunk) {
		if format.IsAnnotation(qualifier) {
			dst = append(dst, value)
		}
	}
	return dst
}

// sortByAge puts the newest cell last, where its points win.
func sortByAge(cells []table.Cell) {
	slices.SortStableFunc(cells, func(a, b table.Cell) int { return cmp.Compare(a.Timestamp, b.Timestamp) })
}

// copier copies rows out of one read, leaves damaged cells out, and hands the
// chunks to a sink in batches.
type copier struct {
	sink     tier.Sink
	keysOnly bool

	batch      []tier.Fetched
	batchBytes int
	arena      []byte
	byAge      []table.Cell
	scratch    format.Run
}

// allocate returns an empty slice that can take size bytes. Arenas start small for small reads.
func (c *copier) allocate(size int) []byte {
	const minArena, maxArena = 2 << 10, 256 << 10
	if cap(c.arena)-len(c.arena) < size {
		c.arena = make([]byte, 0, max(size, min(2*cap(c.arena), maxArena), minArena))
	}
	start := len(c.arena)
	c.arena = c.arena[:start+size]
	c.batchBytes += size
	return c.arena[start : start : start+size]
}

func (c *copier) copyID(id []byte) format.TSUID {
	return format.BorrowID(append(c.allocate(len(id)), id...))
}

// copyRow fills in a chunk's data and points, and adds it to the batch.
func (c *copier) copyRow(row table.Row, into tier.Fetched) {
	if c.keysOnly {
		if HoldsPoints(row) {
			c.batch = append(c.batch, into)
		}
		return
	}
	c.byAge = append(c.byAge[:0], row.Cells...)
	sortByAge(c.byAge)
	size := 0
	for _, cell := range c.byAge {
		size += lengthsBytes + len(cell.Qualifier) + len(cell.Value)
	}
	into.Data = c.allocate(size)
	for _, cell := range c.byAge {
		switch {
		case format.HoldsPoints(cell.Qualifier):
			count, err := c.scratch.CountCell(cell.Qualifier, cell.Value)
			if err != nil {
				c.sink.Warn(fmt.Sprintf("cell %.16X of row %X is left out: %v", cell.Qualifier, row.Key, err))
				continue
			}
			into.Points += count
			into.Data = appendCell(into.Data, cell)
		case format.IsAnnotation(cell.Qualifier):
			into.Data = appendCell(into.Data, cell)
		}
	}
	if len(into.Data) > 0 {
		c.batch = append(c.batch, into)
	}
}

func (c *copier) deliverIfFull(ctx context.Context) error {
	const fullRows, fullBytes = 2048, 4 << 20
	if len(c.batch) < fullRows && c.batchBytes < fullBytes {
		return nil
	}
	return c.deliver(ctx)
}

func (c *copier) deliver(ctx context.Context) error {
	if len(c.batch) == 0 {
		return nil
	}
	err := c.sink.Add(ctx, c.batch)
	c.batch = c.batch[:0]
	c.batchBytes = 0
	return err
}
