package guard

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
)

// BenchmarkHashSet does what the ledger does with a million new series: it looks each up, and marks it.
func BenchmarkHashSet(b *testing.B) {
	random := rand.New(rand.NewPCG(1, 2))
	hashes := make([]uint64, 1_000_000)
	for i := range hashes {
		hashes[i] = random.Uint64()
	}
	b.Run("hand-written", func(b *testing.B) {
		b.ReportAllocs()
		for b.Loop() {
			var set hashSet
			for _, hash := range hashes {
				if set.get(hash) == 0 {
					set.mark(hash, inHour)
				}
			}
			require.Equal(b, len(hashes), set.size())
		}
	})
	b.Run("map", func(b *testing.B) {
		b.ReportAllocs()
		for b.Loop() {
			set := map[uint64]presence{}
			for _, hash := range hashes {
				if set[hash] == 0 {
					set[hash] |= inHour
				}
			}
			require.Len(b, set, len(hashes))
		}
	})
}
