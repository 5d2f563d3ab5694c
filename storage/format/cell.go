package format

import (
	"encoding/binary"
	"errors"
)

// A qualifier of even length holds stock points. In any other, the first byte
// names the kind of cell.
const (
	annotationPrefix = 0x01
	appendPrefix     = 0x05
	histogramPrefix  = 0x06
	packedPrefix     = 0xe0
)

func isPacked(qualifier []byte) bool { return len(qualifier)%2 == 1 && qualifier[0] == packedPrefix }

// IsAnnotation reports whether a cell holds one of stock's annotations.
func IsAnnotation(qualifier []byte) bool {
	return (len(qualifier) == 3 || len(qualifier) == 5) && qualifier[0] == annotationPrefix
}

// IsOneStockPoint reports a cell such as a TSD writes for each point that it is sent.
func IsOneStockPoint(qualifier []byte) bool {
	inMillis := len(qualifier) == 4 && qualifier[0] >= millisMark
	return inMillis || len(qualifier) == 2
}

// HoldsPoints reports whether a cell is one that DecodeCell reads, rather than
// an annotation or some other program's data.
func HoldsPoints(qualifier []byte) bool {
	if len(qualifier)%2 == 0 {
		return len(qualifier) > 0
	}
	return qualifier[0] == appendPrefix || qualifier[0] == histogramPrefix || qualifier[0] == packedPrefix
}

// DecodeCell adds the points of a cell that HoldsPoints, from the row that
// begins at base, in stored order. A damaged cell adds nothing.
func (r *Run) DecodeCell(qualifier, value []byte, base int64) (err error) {
	before := len(r.Points)
	switch {
	case len(qualifier)%2 == 0:
		r.Points, err = decodeStock(r.Points, qualifier, value, base)
	case qualifier[0] == appendPrefix:
		r.Points, err = decodeAppends(r.Points, value, base)
	case qualifier[0] == packedPrefix:
		err = r.decodePacked(value, base)
	default:
		err = errors.New("OpenTSDB's histogram cells are not supported")
	}
	if err != nil {
		r.Points = r.Points[:before]
	}
	return err
}

// CountCell returns the number of points in a cell that HoldsPoints, or what is
// wrong with a stock one. It uses r as scratch space.
func (r *Run) CountCell(qualifier, value []byte) (int, error) {
	if isPacked(qualifier) {
		count, _ := binary.Uvarint(value)
		return int(min(count, MaxCellPoints)), nil
	}
	if len(qualifier)%2 == 0 {
		if count := countStock(qualifier, value); count > 0 {
			return count, nil
		}
	}
	r.Reset()
	err := r.DecodeCell(qualifier, value, 0)
	return len(r.Points), err
}

// MaxCellPoints and maxCellBlobBytes keep a cell that we write far below
// HBase's limit of 10 MiB.
const (
	MaxCellPoints    = 36_000
	maxCellBlobBytes = 2 << 20
)

// FillCell returns how many of the points, from the first, go into one cell.
func (r *Run) FillCell(points []Point) int {
	points = points[:min(len(points), MaxCellPoints)]
	if len(r.blobs) <= maxCellBlobBytes {
		return len(points)
	}
	size := 0
	for i, p := range points {
		size += len(r.BlobOf(p))
		if size > maxCellBlobBytes {
			return i
		}
	}
	return len(points)
}
