package journal

import (
	"hash/maphash"
	"math"
	"slices"

	"github.com/promtsd/promtsd/storage/dense"
	"github.com/promtsd/promtsd/storage/format"
)

// none stands for no time and no hour.
const none = -1

// series is the view's state for one series in use. Its partition's lock guards
// it. It holds no pointer, so the collector need not read it.
type series struct {
	flushed   flushMemory
	heardHour int32  // in which another adapter last wrote
	idleSince uint32 // seconds since the journal was opened; 0 while in use

	stream         format.Stream
	earliest, last int64  // of points, deletions aside
	record, count  uint32 // of the last point, and of points
	points         chain
	unindexed      bool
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
	// ids and states are by place. A free place has no TSUID.
	ids    dense.List[dense.Ref]
	states dense.List[series]
	places dense.Index
	free   []uint32
	// text holds the TSUIDs, and those of the removed series too.
	text    dense.Strings
	removed int
}

var idSeed = maphash.MakeSeed()

func hashID(id format.TSUID) uint32 { return uint32(maphash.String(idSeed, string(id))) }

func touchID(id format.TSUID) { dense.Touch(id[0] + id[len(id)-1]) }

func (r *registry) count() int { return r.places.Len() }

func (r *registry) id(place uint32) format.TSUID { return format.TSUID(r.text.At(*r.ids.At(place))) }

func (r *registry) holds(place uint32) bool { return *r.ids.At(place) != 0 }

func (r *registry) at(place uint32) *series { return r.states.At(place) }

// touch reads ahead a series' state.
func (r *registry) touch(place uint32) {
	s := r.at(place)
	dense.Touch(byte(*r.ids.At(place)) + byte(s.idleSince) + s.points.bytes[linkBytes-1])
}

func (r *registry) all(yield func(*series) bool) {
	for place := range r.ids.Len() {
		if r.holds(place) && !yield(r.at(place)) {
			return
		}
	}
}

func (r *registry) lookUp(id format.TSUID, hash uint32) (place uint32, found bool) {
	for place := range r.places.Find(hash) {
		if r.id(*place) == id {
			return *place, true
		}
	}
	return 0, false
}

// add copies the TSUID.
func (r *registry) add(id format.TSUID, hash uint32) (place uint32) {
	if len(r.free) > 0 {
		place, r.free = r.free[0], r.free[1:]
	} else {
		r.ids.Add()
		_, place = r.states.Add()
	}
	*r.ids.At(place) = r.text.Add(string(id))
	*r.states.Occupy(place) = series{heardHour: none, flushed: flushMemory{none, none, none}}
	r.at(place).clearPoints()
	r.places.Add(hash, place)
	return place
}

func (r *registry) remove(place uint32) {
	r.places.Remove(hashID(r.id(place)), place)
	*r.ids.At(place), r.free, r.removed = 0, append(r.free, place), r.removed+1
}

// tidy follows removals.
func (r *registry) tidy() {
	slices.Sort(r.free) // so that newcomers lie in their order too
	r.states.Vacate(r.holds)
	if r.removed <= r.count() {
		return
	}
	old := r.text
	r.text, r.places, r.removed = dense.Strings{}, dense.Index{}, 0
	for place := range r.ids.Len() {
		if id := r.ids.At(place); *id != 0 {
			*id = r.text.Add(old.At(*id))
			r.places.Add(hashID(r.id(place)), place)
		}
	}
}

// snapshot needs a copy of the partition's history, made under the same lock.
func (r *registry) snapshot(place uint32, h *history) Unflushed {
	s := r.at(place)
	return Unflushed{ID: r.id(place), Earliest: s.earliest, Last: s.last, Count: int(s.count), points: s.points, history: h}
}
