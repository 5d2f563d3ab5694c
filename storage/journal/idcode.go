package journal

import (
	"encoding/binary"
	"math/bits"

	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/table"
)

// idCoder codes each TSUID of a record as the bytes in which it differs from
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
	if c.length = length; length+8 > len(c.last) { // whole words are read
		c.last = append(c.last, make([]byte, length+8-len(c.last))...)
	}
}

func (c *idCoder) append(dst []byte, id format.TSUID) []byte {
	resized := len(id) != c.length
	if resized {
		c.resize(len(id))
	}
	changes, count, previous := c.changes[:0], 0, 0
	for start := 0; start < len(id); start += 8 {
		var word uint64
		old, whole := binary.LittleEndian.Uint64(c.last[start:]), start+8 <= len(id)
		switch {
		case whole:
			word = binary.LittleEndian.Uint64([]byte(id[start : start+8]))
		case len(id) >= 8: // the last eight bytes, moved into place
			past := 8 * uint(start+8-len(id))
			word = binary.LittleEndian.Uint64([]byte(id[len(id)-8:]))>>past | old>>(64-past)<<(64-past)
		default:
			padded := [8]byte(c.last)
			copy(padded[:], id)
			word = binary.LittleEndian.Uint64(padded[:])
		}
		binary.LittleEndian.PutUint64(c.last[start:], word)
		for diff := word ^ old; diff != 0; count++ {
			shift := bits.TrailingZeros64(diff) &^ 7
			at := start + shift/8
			changes = append(binary.AppendUvarint(changes, uint64(at-previous)), byte(word>>shift))
			diff, previous = diff&^(0xff<<shift), at
		}
	}
	if c.changes = changes; resized {
		dst = binary.AppendUvarint(binary.AppendUvarint(dst, uint64(2*count+1)), uint64(len(id)))
	} else {
		dst = binary.AppendUvarint(dst, uint64(2*count))
	}
	return append(dst, changes...)
}

// read returns the TSUID at the start of src, which is valid until the next call.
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
