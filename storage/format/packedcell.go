package format

import (
	"encoding/binary"
	"errors"
	"math"
	"slices"

	"github.com/cespare/xxhash/v2"
)

// A packed cell's value is: the count of points; their times, as offsets into
// the hour; their tags; a decimal scale; the whole and scaled numbers; the bits
// of the other floats; the starts; the blobs. Most metrics are short decimals, which as
// integers differ from their neighbours in a few bits.
const (
	rawFloat = 1 << 5 // in a tag: the float is no decimal at the cell's scale
	maxScale = 12
)

var errDamagedPacked = errors.New("a packed cell is damaged")

// Packer writes packed cells. The zero value is ready, and keeps its memory.
type Packer struct {
	times, tags, numbers, raws, starts []int64
}

// AppendPackedQualifier appends the qualifier of a cell that a flush writes. With
// the cell's value, it differs from that of any other cell under the same number.
func AppendPackedQualifier(dst []byte, flush uint32, value []byte) []byte {
	dst = binary.BigEndian.AppendUint32(append(dst, packedPrefix), flush)
	if value != nil {
		dst = binary.BigEndian.AppendUint64(dst, xxhash.Sum64(value))
	}
	return dst
}

// Append appends the value of one cell that holds the points, which are settled
// points of r in the row that begins at base.
func (k *Packer) Append(dst []byte, r *Run, points []Point, base int64) []byte {
	scale := chooseScale(points)
	k.times, k.tags, k.numbers, k.raws = k.times[:0], k.tags[:0], k.numbers[:0], k.raws[:0]
	k.starts = k.starts[:0]
	blobs := false
	for _, p := range points {
		tag := int64(p.tag())
		switch {
		case p.HasBlob():
			blobs = true
		case p.Kind == Integer:
			k.numbers = append(k.numbers, int64(p.Bits))
		default:
			if n, ok := asDecimal(p.Bits, scale); ok {
				k.numbers = append(k.numbers, n)
			} else {
				tag |= rawFloat
				k.raws = append(k.raws, int64(p.Bits))
			}
		}
		if p.Start != 0 {
			k.starts = append(k.starts, int64(p.Start))
		}
		k.times = append(k.times, p.T-base)
		k.tags = append(k.tags, tag)
	}
	dst = binary.AppendUvarint(dst, uint64(len(points)))
	dst = appendInts(dst, k.times)
	dst = appendInts(dst, k.tags)
	dst = append(dst, byte(max(scale, 0)))
	dst = appendInts(dst, k.numbers)
	dst = appendInts(dst, k.raws)
	dst = appendInts(dst, k.starts)
	for i := 0; blobs && i < len(points); i++ {
		if points[i].HasBlob() {
			blob := r.Blob(points[i])
			dst = binary.AppendUvarint(dst, uint64(len(blob)))
			dst = append(dst, blob...)
		}
	}
	return dst
}

// chooseScale returns the fewest decimal places that the floats need, or -1 if
// too many of them are no short decimals.
func chooseScale(points []Point) int {
	scale, misfits := 0, 0
	for _, p := range points {
		if p.Kind > Single {
			continue
		}
		places := scale
		for ; places <= maxScale; places++ {
			if _, ok := asDecimal(p.Bits, places); ok {
				break
			}
		}
		if places <= maxScale {
			scale = places
			continue
		}
		misfits++
		if misfits > 1+len(points)/8 {
			return -1
		}
	}
	return scale
}

// asDecimal returns the integer from which fromDecimal restores every bit of a float.
func asDecimal(bits uint64, scale int) (int64, bool) {
	v := math.Float64frombits(bits)
	if scale <= 0 {
		n := int64(v)
		return n, scale == 0 && math.Abs(v) < 1<<62 && math.Float64bits(float64(n)) == bits
	}
	unit := math.Pow10(scale)
	scaled := math.RoundToEven(v * unit)
	// With more digits than this, noise would pass for a decimal.
	n := int64(scaled)
	return n, math.Abs(scaled) < 1<<47 && fromDecimal(n, unit) == bits
}

func fromDecimal(n int64, unit float64) uint64 { return math.Float64bits(float64(n) / unit) }

func (r *Run) decodePacked(value []byte, base int64) error {
	in := reader{rest: value}
	count := int(min(in.uvarint(), MaxCellPoints+1))
	if count > MaxCellPoints {
		return errDamagedPacked
	}
	r.ints = slices.Grow(r.ints[:0], 3*count)[:3*count]
	times, tags, values := r.ints[:count], r.ints[count:2*count], r.ints[2*count:]
	in.ints(times)
	plain := count > 0 && in.zeros() // nearly every cell: Prometheus's decimals
	if !plain {
		in.ints(tags)
	}
	scale := int(in.byte())

	first := len(r.Points)
	r.Points = slices.Grow(r.Points, count)[:first+count]
	points := r.Points[first:]
	unit := math.Pow10(scale)
	if plain {
		in.ints(values)
		times, values = times[:len(points)], values[:len(points)]
		for i := range points {
			points[i] = Point{T: base + times[i], Bits: fromDecimal(values[i], unit)}
		}
		return in.finish(errDamagedPacked)
	}

	numberCount, rawCount, startCount := 0, 0, 0
	for i, tag := range tags {
		points[i] = Point{T: base + times[i]}
		if tag&hasStart != 0 {
			startCount++
		}
		valid := points[i].untag(byte(tag &^ rawFloat))
		switch {
		case !valid || points[i].Kind == Deletion:
			return errDamagedPacked
		case tag&rawFloat != 0:
			rawCount++
		case !points[i].HasBlob():
			numberCount++
		}
	}
	numbers, raws := values[:numberCount], values[numberCount:numberCount+rawCount]
	in.ints(numbers)
	in.ints(raws)
	starts := times[:startCount] // The times are no longer needed.
	in.ints(starts)
	for i := range points {
		p := &points[i]
		if tags[i]&hasStart != 0 {
			p.Start = Start(starts[0])
			starts = starts[1:]
		}
		switch {
		case p.HasBlob():
			p.Bits = r.keep(in.bytes(in.uvarint()))
		case tags[i]&rawFloat != 0:
			p.Bits = uint64(raws[0])
			raws = raws[1:]
		case p.Kind == Integer:
			p.Bits = uint64(numbers[0])
			numbers = numbers[1:]
		default:
			p.Bits = fromDecimal(numbers[0], unit)
			numbers = numbers[1:]
		}
	}
	return in.finish(errDamagedPacked)
}
