package storage

import (
	"cmp"
	"context"
	"iter"
	"slices"
	"time"

	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/labelset"
	"github.com/promtsd/promtsd/storage/table"
	"github.com/promtsd/promtsd/storage/uid"
	"github.com/promtsd/promtsd/translate"
)

// Resolution is the way from labels to series. It comes in two steps, so that
// a guard can see which UIDs a series would spend before any is assigned. The
// zero value is ready, and keeps its memory from one use to the next.
type Resolution struct {
	db     *DB
	series []labelset.Set
	// labels are by the labels' numbers. The last is the tag of a series that has none.
	labels []storedLabel
	// unknown is the labels that had a name whose UID was not in memory.
	unknown []*storedLabel
	hasTurn bool

	tsuids   []byte
	ids      []format.TSUID
	resolved []Series
}

// storedLabel is a label as it is stored: a metric, or a tag's key and value. Its other
// names are empty.
type storedLabel struct {
	names [len(uid.Kinds)]string
	ids   [len(uid.Kinds)]uint64
	inUse bool
}

func (l *storedLabel) lacks(kind uid.Kind) bool { return l.ids[kind] == 0 && l.names[kind] != "" }

func (l *storedLabel) whole() bool { return !slices.ContainsFunc(uid.Kinds[:], l.lacks) }

// MaxTags is the most tags that fit in a row key.
func (db *DB) MaxTags() int {
	return (table.MaxKeyBytes - db.layout.TagsOffset()) / db.layout.TagWidth()
}

// Resolve looks up the names of a table's valid series, and writes nothing. The
// resolution must be closed.
func (db *DB) Resolve(ctx context.Context, r *Resolution, from *labelset.Table, series []labelset.Set) error {
	if err := db.writable(ctx); err != nil {
		return err
	}
	clear(r.labels)
	r.db, r.series, r.unknown = db, series, r.unknown[:0]
	r.labels = slices.Grow(r.labels[:0], from.Len()+1)[:from.Len()+1]
	for _, set := range series {
		for _, label := range set {
			switch l := &r.labels[label.Number]; {
			case l.inUse:
			case label.IsMetric():
				r.use(l, [...]string{uid.Metric: label.Value, uid.TagValue: ""})
			default:
				r.use(l, [...]string{uid.TagKey: label.Name, uid.TagValue: label.Value})
			}
		}
		if len(set) == 1 && !r.placeholder().inUse {
			r.use(r.placeholder(), [...]string{uid.TagKey: translate.PlaceholderKey, uid.TagValue: translate.PlaceholderValue})
		}
	}
	if len(r.unknown) == 0 {
		return nil
	}
	r.takeTurn(ctx)
	for _, kind := range uid.Kinds {
		if err := r.find(ctx, kind, r.unknown, db.uids.Lookup); err != nil {
			r.Close()
			return err
		}
	}
	if r.unknown = slices.DeleteFunc(r.unknown, (*storedLabel).whole); len(r.unknown) == 0 {
		r.Close()
	}
	return nil
}

func (r *Resolution) placeholder() *storedLabel { return &r.labels[len(r.labels)-1] }

func (r *Resolution) use(l *storedLabel, names [len(uid.Kinds)]string) {
	l.inUse, l.names = true, names
	for kind, name := range names {
		if name != "" {
			l.ids[kind] = r.db.uids.Cached(uid.Kind(kind), name)
		}
	}
	if !l.whole() {
		r.unknown = append(r.unknown, l)
	}
}

// find asks for the UIDs of one kind that the labels lack, each name once.
func (r *Resolution) find(ctx context.Context, kind uid.Kind, labels []*storedLabel, ask func(context.Context, uid.Kind, []string) ([]uint64, error)) error {
	var names []string
	places := map[string]int{}
	for _, l := range labels {
		if !l.lacks(kind) {
			continue
		}
		if _, listed := places[l.names[kind]]; !listed {
			places[l.names[kind]], names = len(names), append(names, l.names[kind])
		}
	}
	ids, err := ask(ctx, kind, names)
	if err != nil {
		return err
	}
	for _, l := range r.unknown {
		if !l.lacks(kind) {
			continue
		}
		if place, listed := places[l.names[kind]]; listed {
			l.ids[kind] = ids[place]
		}
	}
	return nil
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

// labelsOf appends the labels of a series.
func (r *Resolution) labelsOf(dst []*storedLabel, series int) []*storedLabel {
	for _, l := range r.series[series] {
		dst = append(dst, &r.labels[l.Number])
	}
	if len(r.series[series]) == 1 {
		dst = append(dst, r.placeholder())
	}
	return dst
}

// Unassigned yields each name of a series that had no UID, with the key of its tag.
func (r *Resolution) Unassigned(series int) iter.Seq2[Name, string] {
	return func(yield func(Name, string) bool) {
		if len(r.unknown) == 0 {
			return
		}
		labels := r.labelsOf(make([]*storedLabel, 0, 16), series)
		for _, kind := range uid.Kinds {
			for _, l := range labels {
				if l.lacks(kind) && !yield(Name{kind, l.names[kind]}, l.names[uid.TagKey]) {
					return
				}
			}
		}
	}
}

// Complete assigns UIDs to the wanted series and returns them, until the next
// use. The result is zero for the others, and where a UID space is full:
// Unassigned then says which.
func (r *Resolution) Complete(ctx context.Context, wanted func(series int) bool) ([]Series, error) {
	// Tag values are the likeliest to run out, and then the rest is not spent.
	for _, kind := range slices.Backward(uid.Kinds[:]) {
		if err := r.assign(ctx, kind, wanted); err != nil {
			return nil, err
		}
	}
	r.Close()
	r.tsuids, r.ids = r.tsuids[:0], r.ids[:0]
	var labels []*storedLabel
	for i := range r.series {
		start := len(r.tsuids)
		if labels = r.labelsOf(labels[:0], i); wanted(i) && (len(r.unknown) == 0 || assigned(labels, uid.Metric)) {
			r.tsuids = appendTSUID(r.tsuids, r.db.layout, labels)
		}
		r.ids = append(r.ids, format.BorrowID(r.tsuids[start:]))
	}
	r.resolved = r.db.journal.Series(r.resolved[:0], r.ids...)
	return r.resolved, nil
}

// appendTSUID sorts the labels. That puts the metric first, since it has no key.
func appendTSUID(dst []byte, layout format.Layout, labels []*storedLabel) []byte {
	slices.SortFunc(labels, func(a, b *storedLabel) int { return cmp.Compare(a.ids[uid.TagKey], b.ids[uid.TagKey]) })
	dst = format.AppendUID(dst, labels[0].ids[uid.Metric], layout.MetricWidth)
	for _, l := range labels[1:] {
		dst = format.AppendUID(format.AppendUID(dst, l.ids[uid.TagKey], layout.TagKeyWidth), l.ids[uid.TagValue], layout.TagValueWidth)
	}
	return dst
}

// assigned reports whether labels have their UIDs of one kind and those after it.
func assigned(labels []*storedLabel, from uid.Kind) bool {
	for _, l := range labels {
		if slices.ContainsFunc(uid.Kinds[from:], l.lacks) {
			return false
		}
	}
	return true
}

func (r *Resolution) assign(ctx context.Context, kind uid.Kind, wanted func(series int) bool) error {
	if !slices.ContainsFunc(r.unknown, func(l *storedLabel) bool { return l.lacks(kind) }) {
		return nil
	}
	var lacking, labels []*storedLabel
	for i := range r.series {
		if labels = r.labelsOf(labels[:0], i); !wanted(i) || !assigned(labels, kind+1) {
			continue
		}
		for _, l := range labels {
			if l.lacks(kind) {
				lacking = append(lacking, l)
			}
		}
	}
	return r.find(ctx, kind, lacking, r.db.Assign)
}

// Assign gives UIDs to distinct names that have none, or 0 if the space is full.
func (db *DB) Assign(ctx context.Context, kind uid.Kind, names []string) ([]uint64, error) {
	if err := db.writable(ctx); err != nil {
		return nil, err
	}
	if len(names) == 0 {
		return nil, nil
	}
	return db.uids.Assign(ctx, kind, names)
}
