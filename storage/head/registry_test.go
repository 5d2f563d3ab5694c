package head

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/storage/format"
)

func TestSeriesWithOneHashStayApart(t *testing.T) {
	const hash = 7
	var r registry
	r.add("akv", hash)
	_, found := r.lookUp("akw", hash)
	require.False(t, found)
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
	r.compact()
	require.Less(t, *r.ids.At(9_000), last, "the survivors have moved together")
	for n := range 10_000 {
		ref, found := r.lookUp(id(n), hashID(id(n)))
		require.Equal(t, n%1000 == 0, found)
		require.True(t, !found || ref == uint32(n))
	}
	require.Same(t, r.at(256), r.at(512), "stretches with no series share one blank")
	for n := 10_000; n < 12_000; n++ {
		r.at(r.add(id(n), hashID(id(n)))).last = int64(n)
	}
	for n := 10_000; n < 12_000; n++ {
		ref, _ := r.lookUp(id(n), hashID(id(n)))
		require.EqualValues(t, n, r.at(ref).last)
	}
}
