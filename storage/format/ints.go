package format

import (
	"encoding/binary"
	"math/bits"
	"slices"
)

// A list of integers of known length is a mode, the first integer and, unless
// all are equal, a step that divides every difference. The last two modes go on
// with blocks of the rest, in steps: the block's minimum, a width, and each
// one's excess over the minimum in that many bits.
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
		dst = append(dst, intsEven)
		dst = binary.AppendVarint(dst, first)
		return binary.AppendVarint(dst, lowDelta)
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
	dst = append(dst, mode)
	dst = binary.AppendVarint(dst, first)
	dst = binary.AppendVarint(dst, step)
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
	minimum := slices.Min(block)
	width := uint(bits.Len64(uint64(slices.Max(block) - minimum)))
	dst = binary.AppendVarint(dst, minimum)
	dst = append(dst, byte(width))
	var word uint64
	var used uint
	for _, n := range block {
		excess := uint64(n - minimum)
		word |= excess << used
		used += width
		if used >= 64 {
			dst = binary.LittleEndian.AppendUint64(dst, word)
			used -= 64
			word = excess >> (width - used)
		}
	}
	return binary.LittleEndian.AppendUint64(dst, word)[:len(dst)+int(used+7)/8]
}

// zeros skips a list that is not empty, if its members are all 0.
func (in *reader) zeros() (skipped bool) {
	skipped = len(in.rest) >= 2 && in.rest[0] == intsEqual && in.rest[1] == 0
	if skipped {
		in.rest = in.rest[2:]
	}
	return skipped
}

// ints fills out.
func (in *reader) ints(out []int64) {
	if len(out) == 0 {
		return
	}
	mode := in.byte()
	n := in.varint()
	var step int64
	if mode != intsEqual {
		step = in.varint()
	}
	if mode <= intsEven {
		for i := range out {
			out[i] = n
			n += step
		}
		return
	}
	out[0] = n
	for rest := out[1:]; len(rest) > 0; {
		block := rest[:min(len(rest), blockInts)]
		minimum := in.block(block)
		rest = rest[len(block):]
		if mode == intsDeltas {
			for i, excess := range block {
				n += (minimum + excess) * step
				block[i] = n
			}
			continue
		}
		for i, excess := range block {
			block[i] = n + (minimum+excess)*step
		}
	}
}

// block fills out with the excesses over a block's minimum.
func (in *reader) block(out []int64) (minimum int64) {
	minimum = in.varint()
	width := uint(min(in.byte(), 64))
	// The copy lets the loops read whole words past the block's end.
	var padded [8*blockInts + 16]byte
	copy(padded[:], in.bytes(uint64(uint(len(out))*width+7)/8))
	mask := uint64(1)<<width - 1
	at := uint(0)
	for i := range out {
		// The remainder changes nothing, but spares a bounds check.
		out[i] = int64(binary.LittleEndian.Uint64(padded[at/8%(8*blockInts):][:8]) >> (at % 8) & mask)
		at += width
	}
	for i := 0; width > 56 && i < len(out); i++ { // These may reach into a ninth byte.
		at := uint(i) * width
		out[i] |= int64(uint64(padded[at/8+8]) << (64 - at%8) & mask)
	}
	return minimum
}
