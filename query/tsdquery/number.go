package tsdquery

import (
	"bytes"
	"math"
	"strconv"

	"github.com/promtsd/promtsd/storage/format"
)

// AppendValue appends a point's value as Java prints it: 1 for an integer, and
// 1.0, 1.0E7, NaN or Infinity for a float. The digits read back to the same bits.
func AppendValue(dst []byte, p format.Point) []byte {
	if p.Kind == format.Integer {
		return strconv.AppendInt(dst, int64(p.Bits), 10)
	}
	value := p.Float()
	if math.IsNaN(value) {
		return append(dst, "NaN"...)
	}
	if math.Signbit(value) {
		dst = append(dst, '-')
		value = -value
	}
	switch {
	case value < 1e7 && value == math.Trunc(value):
		dst = strconv.AppendInt(dst, int64(value), 10)
		return append(dst, ".0"...)
	case value < 1e7 && value >= 1e-3:
		return strconv.AppendFloat(dst, value, 'f', -1, 64)
	case math.IsInf(value, 0):
		return append(dst, "Infinity"...)
	}
	var buffer [32]byte
	digits, exponent, _ := bytes.Cut(strconv.AppendFloat(buffer[:0], value, 'E', -1, 64), []byte{'E'})
	dst = append(dst, digits...)
	if len(digits) == 1 {
		dst = append(dst, ".0"...)
	}
	dst = append(dst, 'E')
	if exponent[0] == '-' {
		dst = append(dst, '-')
	}
	return append(dst, bytes.TrimPrefix(exponent[1:], []byte{'0'})...)
}

// IsFinite reports whether a point is a number that OpenTSDB's formats can hold.
func IsFinite(p format.Point) bool {
	return !p.HasBlob() && !math.IsNaN(p.Float()) && !math.IsInf(p.Float(), 0)
}
