package dense_test

import (
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/internal/dense"
)

func TestIndexMatchesAMap(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	// Few hashes, some at the table's end, make values collide and wrap around.
	hashes := []uint32{0, math.MaxUint32, math.MaxUint32 - 2}
	for range 200 {
		hashes = append(hashes, random.Uint32())
	}
	var index dense.Index
	model, size := map[uint32][]uint32{}, 0
	for value := range uint32(20_000) {
		hash := hashes[random.IntN(len(hashes))]
		var found []uint32
		for v := range index.Find(hash) {
			found = append(found, *v)
		}
		require.ElementsMatch(t, model[hash], found)
		if random.IntN(len(found)+3) < 3 {
			index.Add(hash, value)
			model[hash], size = append(model[hash], value), size+1
		} else {
			index.Remove(hash, model[hash][0])
			model[hash], size = model[hash][1:], size-1
		}
		require.Equal(t, size, index.Len())
	}
}

func TestClearingAnIndexCostsWhatItHolds(t *testing.T) {
	var index dense.Index
	fill := func(count uint32) func() {
		return func() {
			for n := range count {
				index.Add(n*0x9e3779b1, n)
			}
			index.Clear()
		}
	}
	require.Zero(t, testing.AllocsPerRun(3, fill(10_000)))
	fill(1)()
	require.Equal(t, dense.Index{}, index)
}

func TestListMembersStayInPlace(t *testing.T) {
	var list dense.List[int]
	var members []*int
	for i := range 1000 {
		member, place := list.Add()
		require.EqualValues(t, i, place)
		members = append(members, member)
	}
	for i, member := range members {
		require.Same(t, member, list.At(uint32(i)))
	}
}

func TestAClearedListHasZeroMembersAgain(t *testing.T) {
	var list dense.List[int]
	for _, size := range []int{300, 0, 256, 1000} {
		for range size {
			member, _ := list.Add()
			require.Zero(t, *member)
			*member = 1
		}
		require.EqualValues(t, size, list.Len())
		list.Clear()
	}
}

func TestStringsComeBack(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	var kept dense.Strings
	texts := map[dense.Ref]string{0: ""}
	for i := range 3000 {
		size := 1 + random.IntN(1<<random.IntN(14))
		if i%1000 == 500 {
			size = 8<<20 - 1
		}
		text := strings.Repeat(string(rune('a'+i%26)), size)
		texts[kept.Add(text)] = text
	}
	require.Len(t, texts, 3001)
	for ref, text := range texts {
		require.Zero(t, strings.Compare(text, kept.At(ref)))
	}
}
