package prom

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/prometheus/prometheus/tsdb/chunkenc"
	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/storage/format"
)

func TestXORChunksAreThoseOfPrometheus(t *testing.T) {
	random := rand.New(rand.NewPCG(7, 8))
	for range 2000 {
		chunk := chunkenc.NewXORChunk()
		appender, err := chunk.Appender()
		require.NoError(t, err)
		var points []format.Point
		at, v := random.Int64N(base), 0.0
		for range 1 + random.IntN(30) {
			// Intervals sit at the edges of the encoding's size classes.
			at += 1 + int64(random.IntN(2))<<[]int{0, 13, 16, 19, 30}[random.IntN(5)] + random.Int64N(2)
			lastBitFlipped := math.Float64frombits(math.Float64bits(v) ^ 1)
			v = []float64{v, v + 1, random.Float64(), math.Float64frombits(random.Uint64()), lastBitFlipped}[random.IntN(5)]
			points = append(points, format.FloatPoint(at, v))
			appender.Append(0, at, v)
		}
		require.Equal(t, chunk.Bytes(), appendXOR(nil, points))
	}
}

// BenchmarkXOR encodes one full chunk of a counter that is scraped with a little jitter.
func BenchmarkXOR(b *testing.B) {
	random := rand.New(rand.NewPCG(9, 10))
	points := make([]format.Point, samplesPerChunk)
	count := 0.0
	for i := range points {
		count += float64(random.IntN(1000))
		points[i] = format.FloatPoint(base+int64(i)*15_000+random.Int64N(3), count)
	}
	b.Run("hand-written", func(b *testing.B) {
		b.ReportAllocs()
		var data []byte
		for b.Loop() {
			data = appendXOR(data[:0], points)
		}
	})
	b.Run("chunkenc", func(b *testing.B) {
		b.ReportAllocs()
		for b.Loop() {
			appender, err := chunkenc.NewXORChunk().Appender()
			require.NoError(b, err)
			for _, p := range points {
				appender.Append(0, p.T, p.Float())
			}
		}
	})
}
