package storage

import (
	"cmp"
	"context"
	"iter"
	"slices"
	"time"

	"github.com/prometheus/prometheus/model/labels"

	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/table"
	"github.com/promtsd/promtsd/storage/uid"
	"github.com/promtsd/promtsd/translate"
)

// Resolution is the way from labels to series. It comes in two steps, so that
// a guard can see which UIDs a series would spend before any is assigned.
type Resolution struct {
	db *DB
	// kinds has a metric for each series, and every tag's key and value in turn.
	kinds [len(uid.Kinds)]nameList
	// firstTag has each series' first place among the tags, and then their count.
	firstTag []int
	hasTurn  bool
}

// nameList is a list of names of one kind, most of which are repeats.
type nameList struct {
	// texts and ids have each name once, and members are places in them.
	texts   []string
	ids     []uint64
	members []int32
	known   map[string]int32
}

// add appends a name, which is likely to be that of an earlier member.
func (l *nameList) add(text string, likely int) {
	if likely >= 0 && likely < len(l.members) && l.text(likely) == text {
		l.members = append(l.members, l.members[likely])
		return
	}
	place, known := l.known[text]
	if !known {
		place, l.known[text] = int32(len(l.texts)), int32(len(l.texts))
		l.texts = append(l.texts, text)
	}
	l.members = append(l.members, place)
}

func (l *nameList) text(member int) string { return l.texts[l.members[member]] }
func (l *nameList) id(member int) uint64   { return l.ids[l.members[member]] }

// MaxTags is the most tags that fit in a row key.
func (db *DB) MaxTags() int {
	return (table.MaxKeyBytes - db.layout.TagsOffset()) / db.layout.TagWidth()
}

// Resolve looks up the names of valid series, and writes nothing. The resolution
// must be closed.
func (db *DB) Resolve(ctx context.Context, series []labels.Labels) (*Resolution, error) {
	if db.options.ReadOnly {
		return nil, ErrReadOnly
	}
	const usualTags = 6
	r := &Resolution{db: db, firstTag: make([]int, 1, len(series)+1)}
	metrics, keys, values := &r.kinds[uid.Metric], &r.kinds[uid.TagKey], &r.kinds[uid.TagValue]
	for kind, size := range [...]int{len(series), usualTags * len(series), usualTags * len(series)} {
		r.kinds[kind] = nameList{known: map[string]int32{}, members: make([]int32, 0, size)}
	}
	for i, ls := range series {
		metrics.add(translate.Metric(ls), i-1)
		neighbour := r.firstTag[max(i-1, 0)]
		for key, value := range translate.Tags(ls) {
			keys.add(key, neighbour)
			values.add(value, neighbour)
			neighbour++
		}
		r.firstTag = append(r.firstTag, len(keys.members))
	}
	if !r.findCached() {
		r.takeTurn(ctx)
		for _, kind := range uid.Kinds {
			var err error
			if r.kinds[kind].ids, err = db.uids.Lookup(ctx, kind, r.kinds[kind].texts); err != nil {
				r.Close()
				return nil, err
			}
		}
	}
	return r, nil
}

// findCached reports whether every name's UID was in memory.
func (r *Resolution) findCached() bool {
	for _, kind := range uid.Kinds {
		list := &r.kinds[kind]
		list.ids = make([]uint64, len(list.texts))
		for i, text := range list.texts {
			if list.ids[i] = r.db.uids.Cached(kind, text); list.ids[i] == 0 {
				return false
			}
		}
	}
	return true
}

// takeTurn waits for other resolutions of unknown names. All of a Prometheus's
// shards bring a new target's names at once, and would each ask the store for
// them. A turn only saves work, so nobody waits long for one.
func (r *Resolution) takeTurn(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	r.hasTurn = r.db.resolving.Acquire(ctx, 1) == nil
}

// Close lets other resolutions go on. It may be called again.
func (r *Resolution) Close() {
	if r.hasTurn {
		r.hasTurn = false
		r.db.resolving.Release(1)
	}
}

// Name is a name in one UID space.
type Name struct {
	Kind uid.Kind
	Text string
}

// places returns where a series' names of one kind lie.
func (r *Resolution) places(series int, kind uid.Kind) (from, to int) {
	if kind == uid.Metric {
		return series, series + 1
	}
	return r.firstTag[series], r.firstTag[series+1]
}

// Unassigned yields each name of a series that had no UID, with the key of its tag.
func (r *Resolution) Unassigned(series int) iter.Seq2[Name, string] {
	return func(yield func(Name, string) bool) {
		for _, kind := range uid.Kinds {
			for i, end := r.places(series, kind); i < end; i++ {
				if r.kinds[kind].id(i) != 0 {
					continue
				}
				tag := ""
				if kind != uid.Metric {
					tag = r.kinds[uid.TagKey].text(i)
				}
				if !yield(Name{kind, r.kinds[kind].text(i)}, tag) {
					return
				}
			}
		}
	}
}

// Complete assigns UIDs to the wanted series and returns them. The result is zero
// for the others, and where a UID space is full: Unassigned then says which.
func (r *Resolution) Complete(ctx context.Context, wanted func(series int) bool) ([]Series, error) {
	out := make([]Series, len(r.firstTag)-1)
	// Tag values are the likeliest to run out, and then the rest is not spent.
	for _, kind := range slices.Backward(uid.Kinds[:]) {
		if err := r.assign(ctx, kind, func(i int) bool { return wanted(i) && r.assigned(i, kind+1) }); err != nil {
			return nil, err
		}
	}
	r.Close()
	layout := r.db.layout
	var id []byte
	var tags [][2]uint64
	for i := range out {
		if !wanted(i) || !r.assigned(i, uid.Metric) {
			continue
		}
		tags = tags[:0]
		for t := r.firstTag[i]; t < r.firstTag[i+1]; t++ {
			tags = append(tags, [2]uint64{r.kinds[uid.TagKey].id(t), r.kinds[uid.TagValue].id(t)})
		}
		slices.SortFunc(tags, func(a, b [2]uint64) int { return cmp.Compare(a[0], b[0]) })
		id = format.AppendUID(id[:0], r.kinds[uid.Metric].id(i), layout.MetricWidth)
		for _, tag := range tags {
			id = format.AppendUID(format.AppendUID(id, tag[0], layout.TagKeyWidth), tag[1], layout.TagValueWidth)
		}
		out[i] = r.db.journal.Series(id)
	}
	return out, nil
}

// assigned reports whether a series has its UIDs of one kind and those after it.
func (r *Resolution) assigned(series int, from uid.Kind) bool {
	for _, kind := range uid.Kinds[from:] {
		for i, end := r.places(series, kind); i < end; i++ {
			if r.kinds[kind].id(i) == 0 {
				return false
			}
		}
	}
	return true
}

func (r *Resolution) assign(ctx context.Context, kind uid.Kind, wanted func(series int) bool) error {
	list := &r.kinds[kind]
	if !slices.Contains(list.ids, 0) {
		return nil
	}
	var names []string
	listed := make([]bool, len(list.texts))
	for series := range len(r.firstTag) - 1 {
		if !wanted(series) {
			continue
		}
		for i, end := r.places(series, kind); i < end; i++ {
			if place := list.members[i]; list.ids[place] == 0 && !listed[place] {
				listed[place], names = true, append(names, list.texts[place])
			}
		}
	}
	ids, err := r.db.Assign(ctx, kind, names)
	for i, id := range ids {
		list.ids[list.known[names[i]]] = id
	}
	return err
}

// Assign gives UIDs to distinct names that have none, or 0 if the space is full.
func (db *DB) Assign(ctx context.Context, kind uid.Kind, names []string) ([]uint64, error) {
	if db.options.ReadOnly {
		return nil, ErrReadOnly
	}
	if len(names) == 0 {
		return nil, nil
	}
	return db.uids.Assign(ctx, kind, names)
}
