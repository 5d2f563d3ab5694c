package journal

import (
	"encoding/binary"

	"github.com/promtsd/promtsd/storage/dense"
	"github.com/promtsd/promtsd/storage/format"
)

// linkBytes makes a series' state fill two of the processor's cache lines.
const linkBytes = 36

// chain is a series' unflushed points as they arrived, each after the distance
// to its record's number. The last bytes lie within it, so that adding a point
// touches no other memory, and those before them in links of a history.
type chain struct {
	size uint32
	link
}

// link is some of a chain's bytes, and the place of those before them.
type link struct {
	before uint32
	bytes  [linkBytes]byte
}

// history is a partition's records and the links of its chains, since the last
// flush. What is in it never changes, so a copy of it is a snapshot.
type history struct {
	records []recordID
	links   dense.List[link]
	scratch []byte
}

// add returns the number of bytes that the point took.
func (h *history) add(s *series, record uint32, run *format.Run, p format.Point) int {
	coded := s.stream.Append(binary.AppendUvarint(h.scratch[:0], uint64(record-s.record)), run, p)
	if cap(coded) > cap(h.scratch) {
		h.scratch = coded
	}
	s.record, s.count = record, s.count+1
	if p.Kind != format.Deletion {
		s.earliest, s.last = min(s.earliest, p.T), max(s.last, p.T)
	}
	for c, rest := &s.points, coded; len(rest) > 0; {
		used := c.size % linkBytes
		n := copy(c.bytes[used:], rest)
		if c.size, rest = c.size+uint32(n), rest[n:]; int(used)+n == linkBytes {
			full, place := h.links.Add()
			*full, c.before = c.link, place
		}
	}
	return len(coded)
}

// touch reads the links in the order in which they lie, which is many times
// faster than the order in which a flush will want them.
func (h *history) touch() {
	for place := range h.links.Len() {
		dense.Touch(h.links.At(place).bytes[0])
	}
}

// eachPoint adds a chain's points to run, and tells visit each one's record.
func (h *history) eachPoint(c *chain, run *format.Run, visit func(record uint32)) {
	var usual [12 * linkBytes]byte
	points := usual[:]
	if int(c.size)+linkBytes > len(usual) {
		points = make([]byte, c.size+linkBytes)
	}
	for l, at := &c.link, c.size-c.size%linkBytes; ; l, at = h.links.At(l.before), at-linkBytes {
		if *(*[linkBytes]byte)(points[at:]) = l.bytes; at == 0 {
			break
		}
	}
	var stream format.Stream
	var record uint32
	for points = points[:c.size]; len(points) > 0; {
		distance, size := binary.Uvarint(points)
		record += uint32(distance)
		points, _ = stream.Read(run, points[size:]) // we wrote these bytes
		visit(record)
	}
}
