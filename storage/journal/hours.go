package journal

import (
	"math"
	"slices"

	"github.com/promtsd/promtsd/storage/dense"
)

// hourLists has, by the start of an hour, the places of the series with an unflushed
// point in it, perhaps more than once. Backfill asks about each of its hours, and
// must not pay for the live series every time.
type hourLists map[int64][]uint32

// add returns the bytes that it took.
func (h hourLists) add(base int64, place uint32) int {
	const hourBytes, placeBytes = 64, 4
	list := h[base]
	if len(list) > 0 && list[len(list)-1] == place {
		return 0
	}
	h[base] = append(list, place)
	if len(list) == 0 {
		return hourBytes + placeBytes
	}
	return placeBytes
}

// listHours lists a series' points anew after a flush, and returns the bytes that took.
func (p *Partition) listHours(place uint32) (size int) {
	if p.series.at(place).count == 0 {
		return 0
	}
	snapshot := p.series.snapshot(place, &p.history)
	snapshot.EachHour(func(base int64) { size += p.hours.add(base, place) })
	return size
}

// InHour appends the partition's series with an unflushed point in the hour that begins at base.
func (p *Partition) InHour(dst []Arrival, base int64) []Arrival {
	p.mu.RLock()
	defer p.mu.RUnlock()
	for _, place := range dense.Set(slices.Clone(p.hours[base])) {
		dst = append(dst, Arrival{ID: p.series.id(place), Base: base})
	}
	return dst
}

// Earliest returns the start of the oldest hour with a point in the view.
func (j *Journal) Earliest() int64 {
	earliest := int64(math.MaxInt64)
	for _, p := range j.partitions {
		p.mu.RLock()
		for base := range p.hours {
			earliest = min(earliest, base)
		}
		p.mu.RUnlock()
	}
	return earliest
}
