package embedded

import (
	"bytes"
	"encoding/binary"
	"errors"

	"github.com/promtsd/promtsd/storage/table"
)

// A cell's key is: table prefix | row | family | 0 | qualifier, and its value
// is its timestamp as a uvarint and then its bytes.
//
// The row is cut into zero-padded groups, each followed by its length or by
// moreGroups. That keeps rows in order and none a prefix of another. Escaping
// zeros would do the same, but UIDs are mostly zeros.
const (
	groupSize  = 16
	moreGroups = groupSize + 1
)

var errDamaged = errors.New("a key of the embedded store is damaged")

func appendRow(dst []byte, prefix byte, row []byte) []byte {
	dst = append(dst, prefix)
	for ; len(row) > groupSize; row = row[groupSize:] {
		dst = append(dst, row[:groupSize]...)
		dst = append(dst, moreGroups)
	}
	var padding [groupSize]byte
	dst = append(dst, row...)
	dst = append(dst, padding[len(row):]...)
	return append(dst, byte(len(row)))
}

func appendColumn(dst []byte, family string, qualifier []byte) []byte {
	dst = append(dst, family...)
	dst = append(dst, 0)
	return append(dst, qualifier...)
}

// parseRow appends a key's row to dst, and returns the size of the key's part
// that every cell of the row shares.
func parseRow(dst, key []byte) (row []byte, size int, err error) {
	size = 1 // The table's prefix.
	for size+groupSize < len(key) {
		group, mark := key[size:size+groupSize], key[size+groupSize]
		size += groupSize + 1
		if mark < moreGroups {
			return append(dst, group[:mark]...), size, nil
		}
		dst = append(dst, group...)
	}
	return nil, 0, errDamaged
}

// parseCell reads the rest of a key and its value. The cell borrows both, and
// its family is left to the caller.
func parseCell(column, value []byte) (family []byte, cell table.Cell, err error) {
	end := bytes.IndexByte(column, 0)
	timestamp, size := binary.Uvarint(value)
	if end < 0 || size <= 0 {
		return nil, cell, errDamaged
	}
	return column[:end], table.Cell{Qualifier: column[end+1:], Value: value[size:], Timestamp: int64(timestamp)}, nil
}

// bounds returns the Pebble keys between which a range's cells lie.
func bounds(prefix byte, r table.Range) (lower, upper []byte) {
	if len(r.Stop) == 0 {
		return appendRow(nil, prefix, r.Start), []byte{prefix + 1}
	}
	return appendRow(nil, prefix, r.Start), appendRow(nil, prefix, r.Stop)
}
