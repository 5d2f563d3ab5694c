package journal

import (
	"cmp"
	"slices"

	"github.com/promtsd/promtsd/storage/format"
)

// sorter orders series by TSUID. Those of one metric differ in a few bytes, so it
// sorts numbers made of these, several times faster than it would the TSUIDs.
type sorter struct {
	ids []format.TSUID
	// A key is up to four of a TSUID's bytes, and the series' place.
	keys []uint64
}

func (s *sorter) sort(places []uint32, r *registry) {
	s.ids, s.keys = slices.Grow(s.ids[:0], len(places)), slices.Grow(s.keys[:0], len(places))
	for _, place := range places {
		s.ids = append(s.ids, r.id(place))
	}
	for _, id := range s.ids {
		touchID(id)
	}
	columns := firstDifferences(s.ids)
	for i, id := range s.ids {
		var key uint64
		for _, at := range columns {
			if key <<= 8; at < len(id) {
				key |= uint64(id[at])
			}
		}
		s.keys = append(s.keys, key<<32|uint64(places[i]))
	}
	slices.Sort(s.keys)
	start := 0
	for i, key := range s.keys {
		if places[i] = uint32(key); i+1 == len(s.keys) || s.keys[i+1]>>32 != key>>32 {
			slices.SortFunc(places[start:i+1], func(a, b uint32) int { return cmp.Compare(r.id(a), r.id(b)) })
			start = i + 1
		}
	}
}

// firstDifferences returns the first four offsets, or fewer, at which the TSUIDs
// are not all alike. A TSUID counts as zeros past its end.
func firstDifferences(ids []format.TSUID) (columns []int) {
	const most, searched = 4, 128
	var first, differences [searched]byte
	copy(first[:], ids[0])
	shortest := searched
	for _, id := range ids {
		id, shortest = id[:min(len(id), searched)], min(shortest, len(id))
		for at := range len(id) {
			differences[at] |= id[at] ^ first[at]
		}
	}
	for at := 0; at < searched && len(columns) < most; at++ {
		if differences[at] != 0 || at >= shortest && first[at] != 0 {
			columns = append(columns, at)
		}
	}
	return columns
}
