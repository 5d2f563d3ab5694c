package journal

import (
	"hash/maphash"
	"math"
	"strings"

	"github.com/promtsd/promtsd/storage/dense"
	"github.com/promtsd/promtsd/storage/format"
)

// none stands for no time and no hour.
const none = -1

// series is the view's state for one series in use. Its partition's lock guards it.
type series struct {
	id             format.TSUID // empty while the place is free
	stream         format.Stream
	earliest, last int64  // of points, deletions aside
	record, count  uint32 // of the last point, and of points
	points         chain

	flushed   flushMemory
	heardHour int32  // in which another adapter last wrote
	idleSince uint32 // Unix seconds; 0 while in use
	unindexed bool
}

// flushMemory is what spares a flush from reading rows and repeating the index.
type flushMemory struct {
	// newest is the latest instant known to be in the series' rows.
	newest int64
	// indexedHour is an hour for which the index lists the series.
	indexedHour int32
	// readHour is an hour whose row was read, so that newest covers it.
	readHour int32
}

func (s *series) clearPoints() {
	s.points, s.stream, s.record, s.count = chain{}, format.Stream{}, 0, 0
	s.earliest, s.last = math.MaxInt64, none
}

// needsIndex reports points in a day for which the index may not list the series.
func (s *series) needsIndex() bool {
	day := int64(s.flushed.indexedHour) / 24 * format.Day
	return s.last != none && (s.flushed.indexedHour == none || s.earliest < day || s.last >= day+format.Day)
}

// registry holds a partition's series, side by side in the order of their first
// arrival. Senders repeat that order, so adding a scrape walks through memory.
type registry struct {
	seed   maphash.Seed
	list   dense.List[series]
	places dense.Index
	free   []uint32
}

func (r *registry) hash(id format.TSUID) uint32 { return uint32(maphash.String(r.seed, string(id))) }

func (r *registry) count() int { return r.places.Len() }

func (r *registry) at(place uint32) *series { return r.list.At(place) }

func (r *registry) all(yield func(*series) bool) {
	for place := range r.list.Len() {
		if s := r.at(place); s.id != "" && !yield(s) {
			return
		}
	}
}

// lookUp returns nil if the series is not there.
func (r *registry) lookUp(id format.TSUID) (*series, uint32) {
	for place := range r.places.Find(r.hash(id)) {
		if s := r.at(*place); s.id == id {
			return s, *place
		}
	}
	return nil, 0
}

// add copies the TSUID.
func (r *registry) add(id format.TSUID) (s *series, place uint32) {
	if len(r.free) > 0 {
		s, place, r.free = r.at(r.free[0]), r.free[0], r.free[1:]
	} else {
		s, place = r.list.Add()
	}
	s.id, s.heardHour, s.flushed = format.TSUID(strings.Clone(string(id))), none, flushMemory{none, none, none}
	s.clearPoints()
	r.places.Add(r.hash(id), place)
	return s, place
}

func (r *registry) remove(s *series) {
	_, place := r.lookUp(s.id)
	r.places.Remove(r.hash(s.id), place)
	*s, r.free = series{}, append(r.free, place)
}
