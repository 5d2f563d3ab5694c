package journal

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/promtsd/promtsd/storage/format"
)

// A scrape of one partition is encoded again and again, as between two flushes.
func BenchmarkNumbering(b *testing.B) {
	const series = 6000
	random := rand.New(rand.NewPCG(1, 1))
	unflushed := newTestHead()
	var batch Batch
	for n := range series {
		id := format.TSUID(fmt.Sprintf("a%012d%012d", n/40, random.IntN(40)))
		batch.Add(unflushed.Series(nil, id)[0], format.FloatPoint(1, 1), nil)
	}
	batch.encode()
	for name, keepNumbers := range map[string]bool{"across records": true, "in each record": false} {
		b.Run(name, func(b *testing.B) {
			var encoder recordEncoder
			for b.Loop() {
				encoder.begin(keepNumbers)
				encoder.add(batch.blocks[0])
			}
			b.ReportMetric(float64(len(encoder.value))/series, "bytes/sample")
		})
	}
}
