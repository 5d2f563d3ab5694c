package hbase

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math"

	"github.com/promtsd/promtsd/storage/table"
)

// A cell block is a sequence of HBase's KeyValues, all big-endian:
//
//	length 4 | key length 4 | value length 4 |
//	row length 2 | row | family length 1 | family | qualifier | timestamp 8 | type 1 | value
const (
	lengthsSize  = 12
	keyOverhead  = 2 + 1 + 8 + 1
	cellOverhead = lengthsSize + keyOverhead
)

// The types of a KeyValue.
const (
	typePut                 = 4
	typeDeleteFamilyVersion = 10
	typeDeleteColumn        = 12
	typeDeleteFamily        = 14
)

// serverClock is the timestamp that a server replaces with its own time.
const serverClock = math.MaxInt64

var errBadCellBlock = errors.New("the server sent a malformed cell block")

func appendCell(block, row []byte, cell *table.Cell, kind byte) []byte {
	value, timestamp := cell.Value, cell.Timestamp
	if kind != typePut {
		value = nil
	}
	if timestamp == 0 {
		timestamp = serverClock
	}
	keySize := keyOverhead + len(row) + len(cell.Family) + len(cell.Qualifier)
	block = binary.BigEndian.AppendUint32(block, uint32(8+keySize+len(value)))
	block = binary.BigEndian.AppendUint32(block, uint32(keySize))
	block = binary.BigEndian.AppendUint32(block, uint32(len(value)))
	block = binary.BigEndian.AppendUint16(block, uint16(len(row)))
	block = append(block, row...)
	block = append(block, byte(len(cell.Family)))
	block = append(block, cell.Family...)
	block = append(block, cell.Qualifier...)
	block = binary.BigEndian.AppendUint64(block, uint64(timestamp))
	block = append(block, kind)
	return append(block, value...)
}

// column is the part of a KeyValue from the family's length to the type.
type column []byte

func (c column) name() []byte      { return c[:len(c)-9] }
func (c column) family() []byte    { return c[1 : 1+int(c[0])] }
func (c column) qualifier() []byte { return c[1+int(c[0]) : len(c)-9 : len(c)-9] }
func (c column) timestamp() int64  { return int64(binary.BigEndian.Uint64(c[len(c)-9:])) }
func (c column) kind() byte        { return c[len(c)-1] }

// cutCell splits off a block's first cell. The row and the value have no capacity
// to grow into their neighbours.
func cutCell(block []byte) (row []byte, c column, value, rest []byte, err error) {
	if len(block) < cellOverhead {
		return nil, nil, nil, nil, errBadCellBlock
	}
	end := 4 + int64(binary.BigEndian.Uint32(block))
	keyEnd := lengthsSize + int64(binary.BigEndian.Uint32(block[4:]))
	valueEnd := keyEnd + int64(binary.BigEndian.Uint32(block[8:]))
	rowEnd := lengthsSize + 2 + int64(binary.BigEndian.Uint16(block[lengthsSize:]))
	if end > int64(len(block)) || valueEnd > end || rowEnd >= keyEnd || rowEnd+1+int64(block[rowEnd])+9 > keyEnd {
		return nil, nil, nil, nil, errBadCellBlock
	}
	return block[lengthsSize+2 : rowEnd : rowEnd], block[rowEnd:keyEnd], block[keyEnd:valueEnd:valueEnd], block[end:], nil
}

// cutCells splits a block after its first n cells.
func cutCells(block []byte, n int) (first, rest []byte, err error) {
	rest = block
	for ; n > 0 && err == nil; n-- {
		_, _, _, rest, err = cutCell(rest)
	}
	return block[:len(block)-len(rest)], rest, err
}

// lastRow returns the key of a block's last row and where that row begins, and
// the key of the row before it. A key is nil if there is no such row.
func lastRow(block []byte) (previous, last []byte, offset int, err error) {
	for rest := block; len(rest) > 0; {
		at := len(block) - len(rest)
		var row []byte
		row, _, _, rest, err = cutCell(rest)
		if err != nil {
			return nil, nil, 0, err
		}
		if !bytes.Equal(row, last) {
			previous, last, offset = last, row, at
		}
	}
	return previous, last, offset, nil
}

// decoder turns cell blocks into rows, reusing its memory from row to row.
type decoder struct {
	cells    []table.Cell
	families []string
}

// rows visits the rows of a block. They point into it.
func (d *decoder) rows(block []byte, visit func(table.Row) error) error {
	var key []byte
	d.cells = d.cells[:0]
	for len(block) > 0 {
		row, c, value, rest, err := cutCell(block)
		if err != nil {
			return err
		}
		if len(d.cells) > 0 && !bytes.Equal(row, key) {
			if err := visit(table.Row{Key: key, Cells: d.cells}); err != nil {
				return err
			}
			d.cells = d.cells[:0]
		}
		d.cells = append(d.cells, table.Cell{
			Family:    d.family(c.family()),
			Qualifier: c.qualifier(),
			Value:     value,
			Timestamp: c.timestamp(),
		})
		key = row
		block = rest
	}
	if len(d.cells) == 0 {
		return nil
	}
	return visit(table.Row{Key: key, Cells: d.cells})
}

func (d *decoder) family(name []byte) string {
	for _, family := range d.families {
		if family == string(name) {
			return family
		}
	}
	d.families = append(d.families, string(name))
	return d.families[len(d.families)-1]
}
