package dense

import (
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"testing"
)

// benchSeries is enough to outgrow the processor's caches.
const benchSeries = 1_000_000

// seriesState is as large as the head's state for a series.
type seriesState [16]int64

// Each list is filled, and then walked as a scrape would, with a collection between.
func BenchmarkList(b *testing.B) {
	b.Run("dense", func(b *testing.B) {
		for b.Loop() {
			var list List[seriesState]
			for range benchSeries {
				list.Add()
			}
			runtime.GC()
			for i := range list.Len() {
				list.At(i)[0]++
			}
		}
	})
	b.Run("pointers", func(b *testing.B) {
		for b.Loop() {
			var list []*seriesState
			for range benchSeries {
				list = append(list, new(seriesState))
			}
			runtime.GC()
			for _, state := range list {
				state[0]++
			}
		}
	})
}

func BenchmarkStrings(b *testing.B) {
	key := strings.Repeat("k", 100)
	b.Run("dense", func(b *testing.B) {
		for b.Loop() {
			var text Strings
			refs := make([]Ref, benchSeries)
			for i := range refs {
				refs[i] = text.Add(key)
			}
			runtime.GC()
			for _, ref := range refs {
				if text.At(ref) != key {
					b.Fatal("a string has changed")
				}
			}
		}
	})
	b.Run("clones", func(b *testing.B) {
		for b.Loop() {
			clones := make([]string, benchSeries)
			for i := range clones {
				clones[i] = strings.Clone(key)
			}
			runtime.GC()
			for _, clone := range clones {
				if clone != key {
					b.Fatal("a string has changed")
				}
			}
		}
	})
}

func randomHashes() []uint32 {
	random := rand.New(rand.NewPCG(1, 1))
	hashes := make([]uint32, benchSeries)
	for i := range hashes {
		hashes[i] = random.Uint32()
	}
	return hashes
}

// Each hash is looked up, and added if it is new, as in a first scrape.
func BenchmarkIndex(b *testing.B) {
	const requestSeries = 2000
	hashes := randomHashes()
	fill := func(prefetch bool) {
		var index Index
		for request := range slices.Chunk(hashes, requestSeries) {
			for i := 0; prefetch && i < len(request); i++ {
				index.Prefetch(request[i])
			}
			for _, hash := range request {
				known := false
				for range index.Find(hash) {
					known = true
				}
				if !known {
					index.Add(hash, hash)
				}
			}
		}
	}
	b.Run("dense with prefetch", func(b *testing.B) {
		for b.Loop() {
			fill(true)
		}
	})
	b.Run("dense", func(b *testing.B) {
		for b.Loop() {
			fill(false)
		}
	})
	b.Run("map", func(b *testing.B) {
		for b.Loop() {
			index := map[uint32]uint32{}
			for _, hash := range hashes {
				if _, known := index[hash]; !known {
					index[hash] = hash
				}
			}
		}
	})
}
