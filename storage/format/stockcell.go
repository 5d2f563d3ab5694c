package format

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
)

// Stock's query layer misreads the times outside this range.
const (
	firstStockTime = 4_298_400_000
	pastStockTime  = 4_294_962_000_000
)

const (
	millisMark = 0xf0 // the top bits of a four-byte qualifier
	floatFlag  = 0x8
	lengthMask = 0x7
	// millisDouble is the bits that are set in the qualifier of such a point.
	millisDouble = millisMark<<24 | floatFlag | 7
)

// FitsStock reports whether a stock TSD can read the point unharmed.
func FitsStock(p Point) bool {
	const exponent = 0x7ff << 52 // all set in NaN and the infinities
	if p.T < firstStockTime || p.T >= pastStockTime {
		return false
	}
	isFiniteFloat := p.Kind <= Single && p.Bits&exponent != exponent
	return isFiniteFloat || p.Kind == Integer
}

// AppendStockCell appends the qualifier and then the value of one stock cell
// that holds the points, which are settled numbers of the row that begins at
// base. The value starts at split.
func AppendStockCell(dst []byte, points []Point, base int64) (out []byte, split int) {
	seconds := 0
	for _, p := range points {
		if p.Origin == Seconds {
			seconds++
			dst = binary.BigEndian.AppendUint16(dst, uint16((p.T-base)/1000)<<4|uint16(stockFlags(p)))
		} else {
			dst = binary.BigEndian.AppendUint32(dst, millisMark<<24|uint32(p.T-base)<<6|uint32(stockFlags(p)))
		}
	}
	split = len(dst)
	for _, p := range points {
		switch p.Kind {
		case Integer:
			dst = AppendUID(dst, p.Bits, valueLength(stockFlags(p)))
		case Single:
			dst = binary.BigEndian.AppendUint32(dst, math.Float32bits(float32(p.Float())))
		default:
			dst = binary.BigEndian.AppendUint64(dst, p.Bits)
		}
	}
	switch {
	case len(points) == 1: // a trailing byte would ruin a lone point
	case seconds > 0 && seconds < len(points):
		dst = append(dst, 1)
	default:
		dst = append(dst, 0)
	}
	return dst, split
}

func stockFlags(p Point) byte {
	switch n := int64(p.Bits); {
	case p.Kind == Double:
		return floatFlag | 7
	case p.Kind == Single:
		return floatFlag | 3
	case n == int64(int8(n)):
		return 0
	case n == int64(int16(n)):
		return 1
	case n == int64(int32(n)):
		return 3
	}
	return 7
}

func valueLength(flags byte) int { return int(flags&lengthMask) + 1 }

var errShortCell = errors.New("the cell ends within a point")

func millisOf(qualifier uint32) int64 { return int64(qualifier >> 6 & (1<<22 - 1)) }

// countStock returns the number of points in a compacted cell that is plainly
// sound, or 0 if it takes decoding to tell.
func countStock(q, v []byte) int {
	const numberFlags = 1<<0 | 1<<1 | 1<<3 | 1<<7 | 1<<(floatFlag|3) | 1<<(floatFlag|7)
	count, size, seen := 0, 0, 0
	for at := 0; at < len(q); count++ {
		at += 2
		if q[at-2] >= millisMark {
			at += 2
			if at > len(q) {
				return 0
			}
		}
		flags := q[at-1] & 0xf
		size += valueLength(flags)
		seen |= 1 << flags
	}
	if count < 2 || seen&^numberFlags != 0 || size+1 != len(v) {
		return 0
	}
	return count
}

// readQualifier reads one point's qualifier, and returns its size, or 0 if q
// is too short.
func readQualifier(q []byte, base int64) (p Point, flags byte, size int) {
	switch {
	case len(q) >= 4 && q[0] >= millisMark:
		return Point{T: base + millisOf(binary.BigEndian.Uint32(q)), Origin: Millis}, q[3] & 0xf, 4
	case len(q) >= 2 && q[0] < millisMark:
		return Point{T: base + 1000*int64(binary.BigEndian.Uint16(q)>>4), Origin: Seconds}, q[1] & 0xf, 2
	}
	return Point{}, 0, 0
}

// readNumber sets p's value from the start of v.
func readNumber(p *Point, flags byte, v []byte) error {
	if len(v) < valueLength(flags) {
		return errShortCell
	}
	switch flags {
	case floatFlag | 7:
		p.Bits = binary.BigEndian.Uint64(v)
	case floatFlag | 3:
		p.Kind = Single
		p.Bits = math.Float64bits(float64(math.Float32frombits(binary.BigEndian.Uint32(v))))
	case 0, 1, 3, 7:
		unused := 64 - 8*valueLength(flags)
		p.Kind = Integer
		p.Bits = uint64(int64(UID(v[:valueLength(flags)])<<unused) >> unused)
	default:
		return fmt.Errorf("a point has the flags %x, which no number has", flags)
	}
	return nil
}

// decodeStock reads a single or compacted cell.
func decodeStock(points []Point, q, v []byte, base int64) ([]Point, error) {
	if len(q) == 2 {
		return decodeLoneSecond(points, q, v, base)
	}
	for len(q) > 0 {
		for len(q) >= 4 && len(v) >= 8 { // the usual point, without the calls
			word := binary.BigEndian.Uint32(q)
			if word&millisDouble != millisDouble {
				break
			}
			points = append(points, Point{T: base + millisOf(word), Bits: binary.BigEndian.Uint64(v), Origin: Millis})
			q, v = q[4:], v[8:]
		}
		if len(q) == 0 {
			break
		}
		p, flags, size := readQualifier(q, base)
		if size == 0 {
			return points, errShortCell
		}
		if err := readNumber(&p, flags, v); err != nil {
			return points, err
		}
		points = append(points, p)
		q, v = q[size:], v[valueLength(flags):]
	}
	if len(v) > 1 {
		return points, fmt.Errorf("%d bytes follow the last point", len(v))
	}
	return points, nil
}

// decodeLoneSecond allows for early releases, whose length flags cannot be
// trusted and whose 4-byte floats came in 8 bytes.
func decodeLoneSecond(points []Point, q, v []byte, base int64) ([]Point, error) {
	p, flags, size := readQualifier(q, base)
	if flags == floatFlag|3 && len(v) == 8 {
		if pad := binary.BigEndian.Uint32(v); pad != 0 && pad != math.MaxUint32 {
			return points, errors.New("a 4-byte float has an 8-byte value")
		}
		v = v[4:]
	}
	if size == 0 || len(v) == 0 || len(v) > 8 {
		return points, fmt.Errorf("a lone point has a value of %d bytes", len(v))
	}
	if err := readNumber(&p, flags&floatFlag|byte(len(v)-1), v); err != nil {
		return points, err
	}
	return append(points, p), nil
}

// decodeAppends reads an append cell: each point's qualifier and value in turn.
func decodeAppends(points []Point, v []byte, base int64) ([]Point, error) {
	for len(v) > 0 {
		p, flags, size := readQualifier(v, base)
		if size == 0 {
			return points, errShortCell
		}
		if err := readNumber(&p, flags, v[size:]); err != nil {
			return points, err
		}
		points = append(points, p)
		v = v[size+valueLength(flags):]
	}
	return points, nil
}
