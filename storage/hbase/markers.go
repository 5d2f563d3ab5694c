package hbase

import (
	"bytes"
	"math"
	"slices"

	"github.com/tsuna/gohbase/pb"
)

// A server drops deleted cells before it asks the scan's filter where to seek,
// so it reads through a gap full of them, however long. In a raw scan the filter
// sees them too and the server seeks at once. The price is that delete markers
// and old versions within the ranges come back, for us to apply.

func makeRaw(scan *pb.Scan) {
	scan.Attribute = []*pb.NameBytesPair{{Name: new("_raw_"), Value: []byte{0xff}}}
	scan.MaxVersions = new(uint32(math.MaxInt32))
}

// applyMarkers reduces the whole rows of a raw scan to the newest
// visible cell of each column. A marker sorts before the cells that it hides.
func applyMarkers(block []byte) ([]byte, error) {
	var visible, currentRow []byte
	var markers []column
	var kept column
	for len(block) > 0 {
		row, c, _, rest, err := cutCell(block)
		if err != nil {
			return nil, err
		}
		if !bytes.Equal(row, currentRow) {
			currentRow = row
			markers = markers[:0]
			kept = nil
		}
		switch {
		case c.kind() != typePut:
			markers = append(markers, c)
		case kept != nil && bytes.Equal(kept.name(), c.name()): // An older version.
		case !slices.ContainsFunc(markers, c.hiddenBy):
			visible = append(visible, block[:len(block)-len(rest)]...)
			kept = c
		}
		block = rest
	}
	return visible, nil
}

func (c column) hiddenBy(marker column) bool {
	sameColumn, sameFamily := bytes.Equal(c.name(), marker.name()), bytes.Equal(c.family(), marker.family())
	switch marker.kind() {
	case typeDeleteFamily:
		return sameFamily && c.timestamp() <= marker.timestamp()
	case typeDeleteColumn:
		return sameColumn && c.timestamp() <= marker.timestamp()
	case typeDeleteFamilyVersion:
		return sameFamily && c.timestamp() == marker.timestamp()
	default: // one version of a column
		return sameColumn && c.timestamp() == marker.timestamp()
	}
}
