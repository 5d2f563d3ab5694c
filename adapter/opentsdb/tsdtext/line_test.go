package tsdtext

import (
	"math"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/labels"
	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/storage/format"
)

func TestSetTime(t *testing.T) {
	for text, want := range map[string]format.Point{
		"1":                 {T: 1000, Origin: format.Seconds},
		"4294967295":        {T: 4294967295000, Origin: format.Seconds},
		"4294967296":        {T: 4294967296, Origin: format.Millis},
		"1500000000000":     {T: 1500000000000, Origin: format.Millis},
		"1500000000.250":    {T: 1500000000250, Origin: format.Millis},
		"1500000000.5":      {T: 1500000000500, Origin: format.Millis},
		"1500000000.123999": {T: 1500000000123, Origin: format.Millis},
	} {
		var got format.Point
		require.True(t, SetTime(&got, []byte(text)), text)
		require.Equal(t, want, got, text)
	}
	for _, text := range []string{"", "0", "-1", "1e9", "15.0.0", "10000000000000", "18446744073709551617", "1500000000,5"} {
		require.False(t, SetTime(new(format.Point), []byte(text)), text)
	}
}

func TestSetValue(t *testing.T) {
	for text, want := range map[string]int64{
		"0": 0, "+7": 7, "-129": -129, "007": 7, "9223372036854775807": math.MaxInt64, "-9223372036854775808": math.MinInt64,
	} {
		var got format.Point
		require.NoError(t, SetValue(&got, []byte(text)))
		require.Equal(t, format.Point{Kind: format.Integer, Bits: uint64(want)}, got, text)
	}
	for text, want := range map[string]float64{
		"1.0": 1, ".5": .5, "5.": 5, "1e3": 1000, "1.5f": 1.5, "-0.0": math.Copysign(0, -1), "18446744073709551615": 1 << 64,
	} {
		var got format.Point
		require.NoError(t, SetValue(&got, []byte(text)), text)
		require.Equal(t, format.FloatPoint(0, want), got, text)
	}
	for _, text := range []string{
		"", "-", ".", "NaN", "-nan", "inf", "Infinity", "1e999", "0x10", "0x1.8p1", "1_0.0", "1,5", "1f", "1.2.3",
	} {
		require.Error(t, SetValue(new(format.Point), []byte(text)), text)
	}
}

func TestShortDecimalsRoundCorrectly(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 2))
	for range 50_000 {
		digits := strconv.FormatUint(random.Uint64()>>random.IntN(60), 10)
		cut := random.IntN(len(digits))
		text := digits[:cut] + "." + digits[cut:]
		want, _ := strconv.ParseFloat(text, 64)
		var got format.Point
		require.NoError(t, SetValue(&got, []byte(text)))
		require.Equal(t, want, got.Float(), text)
	}
}

func FuzzLine(f *testing.F) {
	f.Add("sys.cpu  1500000000.25\t1.5 a=b  c=d")
	f.Add("m 1 -12")
	f.Fuzz(func(t *testing.T, line string) {
		fields := strings.FieldsFunc(line, func(r rune) bool { return r == ' ' || r == '\t' || r == '\r' })
		entry := ParseLine(TrimBlanks([]byte(line)))
		var b labels.ScratchBuilder
		if entry.Fault != nil || ParseTelnetKey(entry.Key, &b) != nil {
			return
		}
		value, err := strconv.ParseFloat(strings.TrimRight(fields[2], "fFdD"), 64)
		require.NoError(t, err)
		require.Zero(t, value-entry.Point.Float())
		want := map[string]string{model.MetricNameLabel: fields[0]}
		for _, field := range fields[3:] {
			key, value, _ := strings.Cut(field, "=")
			want[key] = value
		}
		b.Sort()
		require.Equal(t, want, b.Labels().Map())
	})
}
