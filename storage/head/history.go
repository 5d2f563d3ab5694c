package head

import (
	"encoding/binary"

	"github.com/promtsd/promtsd/internal/dense"
	"github.com/promtsd/promtsd/storage/format"
)

// linkBytes makes a memSeries fill two of the processor's cache lines.
const linkBytes = 36

// chain is a series' unflushed points as they arrived, each after the distance
// to its record's number. The last bytes lie within it, so that adding a point
// touches no other memory, and those before them in links of a history.
type chain struct {
	size uint32
	tail link
}

// link is some of a chain's bytes, and the number of the link with those before them.
type link struct {
	previous uint32
	bytes    [linkBytes]byte
}

// history is a partition's records and the full links of its chains, since the last
// truncation. What is in it never changes, so a copy of it is a snapshot.
type history struct {
	// records is by number.
	records []RecordID
	links   dense.List[link]
	scratch []byte
}

func (h *history) addRecord(id RecordID) (number uint32) {
	h.records = append(h.records, id)
	return uint32(len(h.records) - 1)
}

// addPoint returns the number of bytes that the point took.
func (h *history) addPoint(s *memSeries, record uint32, run *format.Run, p format.Point) int {
	coded := binary.AppendUvarint(h.scratch[:0], uint64(record-s.lastRecord))
	coded = s.stream.Append(coded, run, p)
	if cap(coded) > cap(h.scratch) {
		h.scratch = coded
	}
	s.lastRecord = record
	s.count++
	if !p.IsDeletion() {
		s.earliest = min(s.earliest, p.T)
		s.last = max(s.last, p.T)
	}
	h.extend(&s.points, coded)
	return len(coded)
}

func (h *history) extend(c *chain, data []byte) {
	for len(data) > 0 {
		used := int(c.size % linkBytes)
		copied := copy(c.tail.bytes[used:], data)
		c.size += uint32(copied)
		data = data[copied:]
		if used+copied == linkBytes {
			full, number := h.links.Add()
			*full = c.tail
			c.tail.previous = number
		}
	}
}

// prefetch reads the links in the order in which they lie, which is faster than
// the order in which a flush will want them.
func (h *history) prefetch() {
	for number := range h.links.Len() {
		dense.Prefetch(h.links.At(number).bytes[0])
	}
}

// gather copies a chain's bytes into dst, which has room for them and one link more.
// Links point backwards, so it begins at the end.
func (h *history) gather(dst []byte, c *chain) []byte {
	current := &c.tail
	for start := c.size - c.size%linkBytes; start > 0; start -= linkBytes {
		copy(dst[start:start+linkBytes], current.bytes[:])
		current = h.links.At(current.previous)
	}
	copy(dst[:linkBytes], current.bytes[:])
	return dst[:c.size]
}

// eachPoint adds a chain's points to run, and after each tells visit its record.
func (h *history) eachPoint(c *chain, run *format.Run, visit func(record uint32)) {
	var onStack [12 * linkBytes]byte
	buffer := onStack[:]
	if int(c.size)+linkBytes > len(buffer) {
		buffer = make([]byte, c.size+linkBytes)
	}
	var stream format.Stream
	var record uint32
	for rest := h.gather(buffer, c); len(rest) > 0; {
		distance, size := binary.Uvarint(rest)
		record += uint32(distance)
		rest, _ = stream.Read(run, rest[size:]) // We wrote these bytes, so they are sound.
		visit(record)
	}
}
