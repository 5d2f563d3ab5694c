package journal

import (
	"encoding/binary"

	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/table"
)

// idCoder codes each TSUID of a record as the bytes in which it differs from
// those before it. Neighbours in a scrape differ in one or two.
//
// The code is the number of changed bytes, doubled and plus 1 if a new length
// follows, and then each change: its distance from the one before, and the byte.
type idCoder struct {
	// last holds the latest TSUID and, past its length, what longer ones left.
	last    []byte
	length  int
	changes []byte
}

func (c *idCoder) reset() {
	c.last = c.last[:0]
	c.length = 0
}

func (c *idCoder) resize(length int) {
	c.length = length
	if length > len(c.last) {
		c.last = append(c.last, make([]byte, length-len(c.last))...)
	}
}

func (c *idCoder) append(dst []byte, id format.TSUID) []byte {
	resized := len(id) != c.length
	c.resize(len(id))
	last := c.last[:len(id)]
	changes := c.changes[:0]
	count, previous := 0, 0
	for offset := range len(id) {
		if id[offset] == last[offset] {
			continue
		}
		last[offset] = id[offset]
		changes = binary.AppendUvarint(changes, uint64(offset-previous))
		changes = append(changes, id[offset])
		previous = offset
		count++
	}
	c.changes = changes
	if resized {
		dst = binary.AppendUvarint(dst, uint64(2*count+1))
		dst = binary.AppendUvarint(dst, uint64(len(id)))
	} else {
		dst = binary.AppendUvarint(dst, uint64(2*count))
	}
	return append(dst, changes...)
}

// read returns the TSUID at the start of src, which is valid until the next call.
func (c *idCoder) read(src []byte) (id, rest []byte, ok bool) {
	header, rest, ok := cutSmallNumber(src)
	if ok && header%2 == 1 {
		var length int
		length, rest, ok = cutSmallNumber(rest)
		c.resize(length)
	}
	if !ok || c.length == 0 {
		return nil, nil, false
	}
	offset := 0
	for range header / 2 {
		var distance int
		distance, rest, ok = cutSmallNumber(rest)
		offset += distance
		if !ok || offset >= c.length || len(rest) == 0 {
			return nil, nil, false
		}
		c.last[offset] = rest[0]
		rest = rest[1:]
	}
	return c.last[:c.length], rest, true
}

// cutSmallNumber splits off a uvarint that a TSUID's code can hold.
func cutSmallNumber(src []byte) (number int, rest []byte, ok bool) {
	value, size := binary.Uvarint(src)
	if size <= 0 || value > 2*table.MaxKeyBytes+1 {
		return 0, nil, false
	}
	return int(value), src[size:], true
}
