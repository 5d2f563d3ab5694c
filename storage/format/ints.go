package format

import (
	"encoding/binary"
	"math/bits"
	"slices"
)

// A list of integers of known length is a mode, the first integer and, unless
// all are equal, a step that divides every difference. The last two modes go on
// with blocks of the rest, in steps: the block's least, a width, and each
// one's excess over the least in that many bits.
const (
	intsEqual   = iota
	intsEven    // each is one step past the one before
	intsOffsets // blocks hold distances from the first: gauges
	intsDeltas  // blocks hold distances from the one before: counters and times
)

const blockInts = 64

// appendInts encodes ints and overwrites them. All sums wrap.
func appendInts(dst []byte, ints []int64) []byte {
	if len(ints) == 0 {
		return dst
	}
	first, rest := ints[0], ints[1:]
	var lowOffset, highOffset, lowDelta, highDelta int64
	if len(rest) > 0 {
		lowDelta, highDelta = rest[0]-first, rest[0]-first
	}
	for i, n := range rest {
		offset, delta := n-first, n-ints[i]
		lowOffset, highOffset = min(lowOffset, offset), max(highOffset, offset)
		lowDelta, highDelta = min(lowDelta, delta), max(highDelta, delta)
	}
	mode := byte(intsDeltas)
	switch {
	case lowDelta == 0 && highDelta == 0:
		return binary.AppendVarint(append(dst, intsEqual), first)
	case lowDelta == highDelta:
		return binary.AppendVarint(binary.AppendVarint(append(dst, intsEven), first), lowDelta)
	case uint64(highOffset-lowOffset) < uint64(highDelta-lowDelta):
		mode = intsOffsets
		for i := range rest {
			rest[i] -= first
		}
	default:
		for i := len(ints) - 1; i > 0; i-- {
			ints[i] -= ints[i-1]
		}
	}
	step := divideByCommon(rest)
	dst = binary.AppendVarint(binary.AppendVarint(append(dst, mode), first), step)
	for block := range slices.Chunk(rest, blockInts) {
		dst = appendBlock(dst, block)
	}
	return dst
}

// divideByCommon divides ints, not all 0, by their greatest common divisor.
func divideByCommon(ints []int64) int64 {
	var divisor int64
	for _, n := range ints {
		for n != 0 {
			divisor, n = n, divisor%n
		}
		if divisor == 1 || divisor == -1 {
			return 1
		}
	}
	for i := range ints {
		ints[i] /= divisor
	}
	return divisor
}

func appendBlock(dst []byte, block []int64) []byte {
	least := slices.Min(block)
	width := uint(bits.Len64(uint64(slices.Max(block) - least)))
	dst = append(binary.AppendVarint(dst, least), byte(width))
	var word uint64
	var used uint
	for _, n := range block {
		excess := uint64(n - least)
		word |= excess << used
		if used += width; used >= 64 {
			dst = binary.LittleEndian.AppendUint64(dst, word)
			used -= 64
			word = excess >> (width - used)
		}
	}
	return binary.LittleEndian.AppendUint64(dst, word)[:len(dst)+int(used+7)/8]
}

// ints fills out, and reports whether its members are all equal.
func (in *reader) ints(out []int64) bool {
	if len(out) == 0 {
		return true
	}
	mode, first := in.byte(), in.varint()
	var step int64
	if mode != intsEqual {
		step = in.varint()
	}
	if mode <= intsEven {
		for i := range out {
			out[i] = first + int64(i)*step
		}
		return step == 0
	}
	out[0] = first
	rest := out[1:]
	for block := range slices.Chunk(rest, blockInts) {
		in.block(block)
	}
	for i, n := range rest {
		rest[i] = first + n*step
		if mode == intsDeltas {
			first = rest[i]
		}
	}
	return false
}

func (in *reader) block(out []int64) {
	least, width := in.varint(), uint(min(in.byte(), 64))
	// The copy lets the loop read whole words past the block's end.
	var padded [8*blockInts + 16]byte
	copy(padded[:], in.bytes(uint64(uint(len(out))*width+7)/8))
	mask := uint64(1)<<width - 1
	for i := range out {
		at := uint(i) * width
		excess := binary.LittleEndian.Uint64(padded[at/8:]) >> (at % 8)
		if width > 56 {
			excess |= uint64(padded[at/8+8]) << (64 - at%8)
		}
		out[i] = least + int64(excess&mask)
	}
}
