package format

import (
	"encoding/binary"
	"math/bits"
)

// Stream codes the points of one series one at a time, in any order, each
// against the one before. The zero value begins a stream.
//
// A point is a header byte, a tag if it changed, the change in the time step if
// there is one, the change in its Start if it has one, and the non-zero bytes of the XOR of two values, or else a blob
// and its length.
type Stream struct {
	t, step int64
	bits    uint64
	start   Start
	tag     byte
}

// Below its flags, the header byte holds the number of value bytes and the number
// of zero bytes below them.
const (
	tagChanged  = 0x80
	stepChanged = 0x40
	// allEight stands for a size that three bits cannot hold.
	allEight = 0<<3 | 1
)

// Append appends p, a point of r.
func (s *Stream) Append(dst []byte, r *Run, p Point) []byte {
	var xor uint64
	if !p.HasBlob() {
		xor = p.Bits ^ s.bits
		s.bits = p.Bits
	}
	below := uint(bits.TrailingZeros64(xor)) / 8 & 7
	xor >>= 8 * below
	size := uint(bits.Len64(xor)+7) / 8
	header := byte(size&7<<3 | below | size/8*allEight)
	at := len(dst)
	dst = append(dst, header)
	if tag := p.tag(); tag != s.tag {
		dst[at] |= tagChanged
		dst = append(dst, tag)
		s.tag = tag
	}
	stepChange := s.advance(p.T)
	if stepChange != 0 {
		dst[at] |= stepChanged
		dst = binary.AppendVarint(dst, stepChange)
	}
	if p.Start != 0 {
		dst = binary.AppendVarint(dst, int64(p.Start)-int64(s.start))
		s.start = p.Start
	}
	if p.HasBlob() {
		blob := r.Blob(p)
		dst = binary.AppendUvarint(dst, uint64(len(blob)))
		return append(dst, blob...)
	}
	return binary.LittleEndian.AppendUint64(dst, xor)[:len(dst)+int(size)]
}

// advance moves to t and returns how far it is from the expected time.
func (s *Stream) advance(t int64) int64 {
	stepChange := t - s.t - s.step
	if s.t != 0 {
		s.step = t - s.t
	}
	s.t = t
	return stepChange
}

// Read adds the first point in src to r, and returns the bytes after it.
func (s *Stream) Read(r *Run, src []byte) (rest []byte, ok bool) {
	in := reader{rest: src}
	header := in.byte()
	if header&tagChanged != 0 {
		s.tag = in.byte()
	}
	t := s.t + s.step
	if header&stepChanged != 0 {
		t += in.varint()
	}
	s.advance(t)
	p := Point{T: s.t}
	if !p.untag(s.tag) {
		return nil, false
	}
	if s.tag&hasStart != 0 {
		s.start += Start(in.varint())
		p.Start = s.start
	}
	if p.HasBlob() {
		p.Bits = r.keep(in.bytes(in.uvarint()))
	} else {
		var xor uint64
		size, below := uint64(header>>3&7), header&7
		if header&0x3f == allEight {
			size, below = 8, 0
		}
		if len(in.rest) >= 8 {
			xor = binary.LittleEndian.Uint64(in.rest) & (1<<(8*size) - 1)
			in.bytes(size)
		} else {
			for i, b := range in.bytes(size) {
				xor |= uint64(b) << (8 * i)
			}
		}
		s.bits ^= xor << (8 * below)
		p.Bits = s.bits
	}
	r.Points = append(r.Points, p)
	return in.rest, !in.failed
}

// Unrelated tells the stream that the next point is another series', of which
// only the time and the Start are worth comparing.
func (s *Stream) Unrelated() {
	s.step, s.bits = 0, 0
}
