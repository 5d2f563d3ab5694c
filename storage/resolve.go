package storage

import (
	"cmp"
	"context"
	"iter"
	"slices"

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
	// names and ids are by kind: a metric for each series, and every tag in turn.
	names [len(uid.Kinds)][]string
	ids   [len(uid.Kinds)][]uint64
	// firstTag has each series' first place among the tags, and then their count.
	firstTag []int
}

// MaxTags is the most tags that fit in a row key.
func (db *DB) MaxTags() int {
	return (table.MaxKeyBytes - db.layout.TagsOffset()) / db.layout.TagWidth()
}

// Resolve looks up the names of valid series, and writes nothing.
func (db *DB) Resolve(ctx context.Context, series []labels.Labels) (*Resolution, error) {
	if db.options.ReadOnly {
		return nil, ErrReadOnly
	}
	r := &Resolution{db: db, firstTag: make([]int, 1, len(series)+1)}
	tags := 0
	for _, ls := range series {
		tags += ls.Len()
	}
	metrics, keys, values := make([]string, len(series)), make([]string, 0, tags), make([]string, 0, tags)
	for i, ls := range series {
		metrics[i] = translate.Metric(ls)
		for key, value := range translate.Tags(ls) {
			keys, values = append(keys, key), append(values, value)
		}
		r.firstTag = append(r.firstTag, len(keys))
	}
	r.names = [...][]string{metrics, keys, values}
	for _, kind := range uid.Kinds {
		var err error
		if r.ids[kind], err = db.uids.Lookup(ctx, kind, r.names[kind]); err != nil {
			return nil, err
		}
	}
	return r, nil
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
				if r.ids[kind][i] != 0 {
					continue
				}
				tag := ""
				if kind != uid.Metric {
					tag = r.names[uid.TagKey][i]
				}
				if !yield(Name{kind, r.names[kind][i]}, tag) {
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
	layout := r.db.layout
	var id []byte
	var tags [][2]uint64
	for i := range out {
		if !wanted(i) || !r.assigned(i, uid.Metric) {
			continue
		}
		tags = tags[:0]
		for t := r.firstTag[i]; t < r.firstTag[i+1]; t++ {
			tags = append(tags, [2]uint64{r.ids[uid.TagKey][t], r.ids[uid.TagValue][t]})
		}
		slices.SortFunc(tags, func(a, b [2]uint64) int { return cmp.Compare(a[0], b[0]) })
		id = format.AppendUID(id[:0], r.ids[uid.Metric][i], layout.MetricWidth)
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
		if first, end := r.places(series, kind); slices.Contains(r.ids[kind][first:end], 0) {
			return false
		}
	}
	return true
}

func (r *Resolution) assign(ctx context.Context, kind uid.Kind, wanted func(series int) bool) error {
	if !slices.Contains(r.ids[kind], 0) {
		return nil
	}
	var names []string
	places := map[string][]int{}
	for series := range len(r.firstTag) - 1 {
		if !wanted(series) {
			continue
		}
		for i, end := r.places(series, kind); i < end; i++ {
			if name := r.names[kind][i]; r.ids[kind][i] == 0 {
				if places[name] == nil {
					names = append(names, name)
				}
				places[name] = append(places[name], i)
			}
		}
	}
	ids, err := r.db.Assign(ctx, kind, names)
	for n, id := range ids {
		for _, i := range places[names[n]] {
			r.ids[kind][i] = id
		}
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

// describe is the way back: it returns each series' labels. A series with a UID
// that has no name gets none, and orphan hears of it.
func (db *DB) describe(ctx context.Context, series []format.TSUID, orphan func(format.TSUID, uid.Kind, uint64)) ([]labels.Labels, error) {
	tagCount := 0
	for _, id := range series {
		tagCount += (len(id) - db.layout.MetricWidth) / db.layout.TagWidth()
	}
	metrics, keys, values := make([]uint64, len(series)), make([]uint64, 0, tagCount), make([]uint64, 0, tagCount)
	for i, id := range series {
		metrics[i] = db.layout.Metric(id)
		for key, value := range db.layout.Tags(id) {
			keys, values = append(keys, key), append(values, value)
		}
	}
	ids := [...][]uint64{metrics, keys, values}
	var names [len(uid.Kinds)][]string
	for _, kind := range uid.Kinds {
		var err error
		if names[kind], err = db.uids.Names(ctx, kind, ids[kind]); err != nil {
			return nil, err
		}
	}
	out := make([]labels.Labels, len(series))
	var builder labels.ScratchBuilder
	var tags []translate.Tag
	next := 0
	for i, id := range series {
		whole := true
		name := func(kind uid.Kind, place int) string {
			if names[kind][place] == "" {
				whole = false
				orphan(id, kind, ids[kind][place])
			}
			return names[kind][place]
		}
		tags = tags[:0]
		for range (len(id) - db.layout.MetricWidth) / db.layout.TagWidth() {
			tags = append(tags, translate.Tag{Key: name(uid.TagKey, next), Value: name(uid.TagValue, next)})
			next++
		}
		if metric := name(uid.Metric, i); whole {
			out[i] = translate.ToLabels(&builder, metric, tags)
		}
	}
	return out, nil
}
