package journal

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/storage/format"
)

func TestSortingPlacesMatchesSortingTSUIDs(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	var s sorter
	for range 500 {
		var r registry
		var places []uint32
		var want, got []format.TSUID
		// TSUIDs differ in their lengths and at a few offsets, perhaps far in.
		common, varying := make([]byte, 1+random.IntN(200)), make([]int, random.IntN(8))
		for i := range common {
			common[i] = byte(random.IntN(2))
		}
		for i := range varying {
			varying[i] = random.IntN(len(common))
		}
		cut := 1 + random.IntN(2)*random.IntN(len(common))
		for range 1 + random.IntN(100) {
			bytes := slices.Clone(common)
			for _, at := range varying {
				bytes[at] = byte(random.IntN(3) * 127)
			}
			id := format.TSUID(bytes[:len(bytes)-random.IntN(cut)])
			places, want = append(places, r.add(id, hashID(id))), append(want, id)
		}
		s.sort(places, &r)
		for _, place := range places {
			got = append(got, r.id(place))
		}
		slices.Sort(want)
		require.Equal(t, want, got)
	}
}

func TestRemovedSeriesGiveTheirMemoryBack(t *testing.T) {
	var r registry
	id := func(n int) format.TSUID { return format.TSUID(strconv.Itoa(n)) }
	for n := range 10_000 {
		r.add(id(n), hashID(id(n)))
	}
	last := *r.ids.At(9_000)
	for n := range 10_000 {
		if n%1000 != 0 {
			r.remove(uint32(n))
		}
	}
	r.tidy()
	require.Less(t, *r.ids.At(9_000), last, "the survivors have moved together")
	for n := range 10_000 {
		place, found := r.lookUp(id(n), hashID(id(n)))
		require.Equal(t, n%1000 == 0, found)
		require.True(t, !found || place == uint32(n))
	}
	require.Same(t, r.at(256), r.at(512), "stretches with no series share one blank")
	for n := 10_000; n < 12_000; n++ {
		r.at(r.add(id(n), hashID(id(n)))).last = int64(n)
	}
	for n := 10_000; n < 12_000; n++ {
		place, _ := r.lookUp(id(n), hashID(id(n)))
		require.EqualValues(t, n, r.at(place).last)
	}
}
