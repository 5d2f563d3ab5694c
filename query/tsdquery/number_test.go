package tsdquery

import (
	"math"
	"math/rand/v2"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/storage/format"
)

func TestAppendValueWritesAsJavaDoes(t *testing.T) {
	for want, value := range map[string]float64{
		"0.0": 0, "-0.0": math.Copysign(0, -1), "1.0": 1, "-2.5": -2.5,
		"9999999.0": 9999999, "1.0E7": 1e7, "1.2345678E7": 12345678,
		"0.001": 0.001, "1.0E-4": 1e-4, "1.0E100": 1e100, "0.10000000149011612": float64(float32(0.1)),
		"NaN": math.NaN(), "-Infinity": math.Inf(-1),
	} {
		require.Equal(t, want, string(AppendValue(nil, format.FloatPoint(0, value))))
	}
	require.Equal(t, "-9223372036854775808", string(AppendValue(nil, format.Point{Kind: format.Integer, Bits: 1 << 63})))
}

func TestAppendValueKeepsEveryBit(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 20_000 {
		if p := (format.Point{Bits: random.Uint64()}); IsFinite(p) {
			back, err := strconv.ParseFloat(string(AppendValue(nil, p)), 64)
			require.NoError(t, err)
			require.Equal(t, p.Bits, math.Float64bits(back))
		}
	}
}
