package journal

import (
	"encoding/binary"
	"math/bits"

	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/table"
)

// idCoder codes each TSUID of a block as the bytes in which it differs from
// those before it. Neighbours in a scrape differ in one or two, and finding them
// is several times faster than general compression.
//
// The code is the number of changed bytes, doubled and plus 1 if a new length
// follows, and then each change: its distance from the one before, and the byte.
type idCoder struct {
	// last holds the latest TSUID and, past its end, what longer ones left.
	last    []byte
	length  int
	changes []byte
}

func (c *idCoder) reset() { c.last, c.length = c.last[:0], 0 }

func (c *idCoder) resize(length int) {
	if c.length = length; length > len(c.last) {
		c.last = append(c.last, make([]byte, length-len(c.last))...)
	}
}

// append also reports whether the TSUID differs from the one before.
func (c *idCoder) append(dst []byte, id format.TSUID) ([]byte, bool) {
	resized := len(id) != c.length
	if resized {
		c.resize(len(id))
	}
	last, changes, count, previous := c.last[:len(id)], c.changes[:0], 0, 0
	for at := 0; at < len(id); at++ {
		if at+8 <= len(id) {
			same := bits.TrailingZeros64(binary.LittleEndian.Uint64([]byte(id[at:at+8]))^binary.LittleEndian.Uint64(last[at:])) / 8
			if same == 8 {
				at += 7
				continue
			}
			at += same
		} else if id[at] == last[at] {
			continue
		}
		changes = append(binary.AppendUvarint(changes, uint64(at-previous)), id[at])
		last[at], previous, count = id[at], at, count+1
	}
	if c.changes = changes; resized {
		dst = binary.AppendUvarint(binary.AppendUvarint(dst, uint64(2*count+1)), uint64(len(id)))
	} else {
		dst = binary.AppendUvarint(dst, uint64(2*count))
	}
	return append(dst, changes...), resized || count > 0
}

// read returns the TSUID at the start of src, which is valid until the next
// call, or nil if it is the one before.
func (c *idCoder) read(src []byte) (id, rest []byte, ok bool) {
	ok = true
	next := func() int {
		n, size := binary.Uvarint(src)
		if ok = ok && size > 0 && n <= 2*table.MaxKeyBytes+1; !ok {
			return 0
		}
		src = src[size:]
		return int(n)
	}
	head := next()
	if head == 0 {
		return nil, src, ok
	}
	if head%2 == 1 {
		c.resize(next())
	}
	at := 0
	for range head / 2 {
		if at += next(); !ok || at >= c.length || len(src) == 0 {
			return nil, nil, false
		}
		c.last[at], src = src[0], src[1:]
	}
	return c.last[:c.length], src, ok && c.length > 0
}
