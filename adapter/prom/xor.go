package prom

import (
	"encoding/binary"
	"math"
	"math/bits"

	"github.com/promtsd/promtsd/storage/format"
)

// bitWriter appends bits, most significant first, a word at a time.
type bitWriter struct {
	out  []byte
	word uint64 // filled from the top
	used uint
}

// write appends the n bits of v, which has no others.
func (w *bitWriter) write(v uint64, n uint) {
	free := 64 - w.used
	if n < free {
		w.word |= v << (free - n)
		w.used += n
		return
	}
	w.used = n - free
	w.out = binary.BigEndian.AppendUint64(w.out, w.word|v>>w.used)
	w.word = v << (64 - w.used)
}

// bytes returns all that is written, padded to a whole byte.
func (w *bitWriter) bytes() []byte {
	length := len(w.out) + int(w.used+7)/8
	return binary.BigEndian.AppendUint64(w.out, w.word)[:length]
}

// appendXOR appends from 1 to 65,535 float samples as a Prometheus XOR chunk.
// Encoding is most of the cost of a streamed read, and chunkenc's appender,
// made to take a sample at a time, writes bytes where this writes words.
// BenchmarkXOR compares the two.
func appendXOR(dst []byte, points []format.Point) []byte {
	previous := math.Float64bits(points[0].Float())
	dst = binary.BigEndian.AppendUint16(dst, uint16(len(points)))
	dst = binary.AppendVarint(dst, points[0].T)
	dst = binary.BigEndian.AppendUint64(dst, previous)
	if len(points) == 1 {
		return dst
	}
	interval := points[1].T - points[0].T
	w := bitWriter{out: binary.AppendUvarint(dst, uint64(interval))}
	leading, trailing := uint(64), uint(0) // No value fits this window.
	for i := 1; i < len(points); i++ {
		if i > 1 {
			change := points[i].T - points[i-1].T - interval
			interval += change
			switch {
			case change == 0:
				w.write(0, 1)
			case change > -1<<13 && change <= 1<<13:
				w.write(0b10<<14|uint64(change)&(1<<14-1), 2+14)
			case change > -1<<16 && change <= 1<<16:
				w.write(0b110<<17|uint64(change)&(1<<17-1), 3+17)
			case change > -1<<19 && change <= 1<<19:
				w.write(0b1110<<20|uint64(change)&(1<<20-1), 4+20)
			default:
				w.write(0b1111, 4)
				w.write(uint64(change), 64)
			}
		}
		value := math.Float64bits(points[i].Float())
		changed := value ^ previous
		previous = value
		if changed == 0 {
			w.write(0, 1)
			continue
		}
		lead := uint(min(bits.LeadingZeros64(changed), 31))
		trail := uint(bits.TrailingZeros64(changed))
		fitsWindow := lead >= leading && trail >= trailing
		if fitsWindow {
			w.write(0b10, 2)
		} else {
			leading, trailing = lead, trail
			w.write(0b11<<11|uint64(leading)<<6|uint64(64-leading-trailing)&63, 2+5+6)
		}
		w.write(changed>>trailing, 64-leading-trailing)
	}
	return w.bytes()
}
