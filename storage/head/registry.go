package head

import (
	"hash/maphash"
	"slices"
	"strings"

	"github.com/promtsd/promtsd/internal/dense"
	"github.com/promtsd/promtsd/storage/format"
)

// registry holds a partition's series, side by side in the order of their first
// arrival. Senders repeat that order, so adding a scrape walks through memory.
type registry struct {
	// ids and states are by ref. A free ref has no TSUID.
	ids    dense.List[dense.Ref]
	states dense.List[memSeries]
	byHash dense.Index
	free   []Ref
	// text holds the TSUIDs, and those of the removed series too.
	text    dense.Strings
	removed int
}

var idSeed = maphash.MakeSeed()

func hashID(id format.TSUID) uint32 { return uint32(maphash.String(idSeed, string(id))) }

func (r *registry) count() int { return r.byHash.Len() }

func (r *registry) id(ref Ref) format.TSUID { return format.TSUID(r.text.At(*r.ids.At(ref))) }

func (r *registry) holds(ref Ref) bool { return *r.ids.At(ref) != 0 }

func (r *registry) at(ref Ref) *memSeries { return r.states.At(ref) }

// prefetch reads ahead a series' TSUID ref and both cache lines of its state.
func (r *registry) prefetch(ref Ref) {
	s := r.at(ref)
	dense.Prefetch(byte(*r.ids.At(ref)) + byte(s.idleSince) + s.points.tail.bytes[linkBytes-1])
}

// prefetchID reads ahead a series' TSUID.
func (r *registry) prefetchID(ref Ref) {
	id := r.id(ref)
	dense.Prefetch(id[0] + id[len(id)-1])
}

// refs yields those that are in use. Series may be removed meanwhile.
func (r *registry) refs(yield func(Ref) bool) {
	for ref := range r.ids.Len() {
		if r.holds(ref) && !yield(ref) {
			return
		}
	}
}

func (r *registry) lookUp(id format.TSUID, hash uint32) (ref Ref, found bool) {
	for ref := range r.byHash.Find(hash) {
		if r.id(*ref) == id {
			return *ref, true
		}
	}
	return 0, false
}

// add copies the TSUID.
func (r *registry) add(id format.TSUID, hash uint32) (ref Ref) {
	if len(r.free) > 0 {
		ref = r.free[0]
		r.free = r.free[1:]
	} else {
		r.ids.Add()
		_, ref = r.states.Add()
	}
	*r.ids.At(ref) = r.text.Add(string(id))
	*r.states.Occupy(ref) = newMemSeries()
	r.byHash.Add(hash, ref)
	return ref
}

func (r *registry) remove(ref Ref) {
	r.byHash.Remove(hashID(r.id(ref)), ref)
	*r.ids.At(ref) = 0
	r.free = append(r.free, ref)
	r.removed++
}

// compact gives back the memory of removed series.
func (r *registry) compact() {
	slices.Sort(r.free) // New series then lie in their order too.
	r.states.Vacate(r.holds)
	if r.removed <= r.count() {
		return
	}
	old := r.text
	r.text = dense.Strings{}
	r.byHash = dense.Index{}
	r.removed = 0
	for ref := range r.refs {
		id := r.ids.At(ref)
		*id = r.text.Add(old.At(*id))
		r.byHash.Add(hashID(r.id(ref)), ref)
	}
}

func (r *registry) sortByID(refs []Ref) {
	type named struct {
		id  format.TSUID
		ref Ref
	}
	all := make([]named, len(refs))
	for i, ref := range refs {
		all[i] = named{id: r.id(ref), ref: ref}
	}
	slices.SortFunc(all, func(a, b named) int { return strings.Compare(string(a.id), string(b.id)) })
	for i := range all {
		refs[i] = all[i].ref
	}
}

// snapshot needs a copy of the partition's history, made under the same lock.
func (r *registry) snapshot(ref Ref, h *history) Snapshot {
	s := r.at(ref)
	return Snapshot{ID: r.id(ref), Earliest: s.earliest, Last: s.last, Count: int(s.count), points: s.points, history: h}
}
