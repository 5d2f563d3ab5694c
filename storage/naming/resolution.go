package naming

import (
	"cmp"
	"context"
	"iter"
	"slices"
	"time"

	"github.com/promtsd/promtsd/internal/labelset"
	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/head"
	"github.com/promtsd/promtsd/storage/uid"
	"github.com/promtsd/promtsd/translate"
)

// Resolution is some series on their way from labels to TSUIDs. That takes two steps,
// so that a guard can see which UIDs a series would spend before any is assigned. The
// zero value is ready, and keeps its memory from one use to the next.
type Resolution struct {
	resolver *Resolver
	series   []labelset.Set
	// labels are by the labels' numbers. The last is the tag of a series that has none.
	labels []storedLabel
	// unknown is the labels that had a name whose UID was not in memory.
	unknown []*storedLabel
	hasTurn bool

	tsuidBytes []byte
	ids        []format.TSUID
	resolved   []head.Series
}

// Name is a name in one UID space.
type Name struct {
	Kind uid.Kind
	Text string
}

// names is one name of each kind, or "" for a kind that is not needed.
type names = [len(uid.Kinds)]string

// storedLabel is a label as it is stored: a metric, or a tag's key and value.
type storedLabel struct {
	names names
	ids   [len(uid.Kinds)]uint64
	inUse bool
}

func (l *storedLabel) lacks(kind uid.Kind) bool { return l.ids[kind] == 0 && l.names[kind] != "" }

func (l *storedLabel) hasAllUIDs() bool { return !slices.ContainsFunc(uid.Kinds[:], l.lacks) }

// reset takes new series, and finds those of their UIDs that are in memory.
func (r *Resolution) reset(resolver *Resolver, from *labelset.Table, series []labelset.Set) {
	r.resolver = resolver
	r.series = series
	r.unknown = r.unknown[:0]
	clear(r.labels)
	count := from.Len() + 1
	r.labels = slices.Grow(r.labels[:0], count)[:count]
	for _, set := range series {
		for _, label := range set {
			stored := &r.labels[label.Number]
			switch {
			case stored.inUse:
			case label.IsMetric():
				r.use(stored, names{uid.Metric: label.Value})
			default:
				r.use(stored, names{uid.TagKey: label.Name, uid.TagValue: label.Value})
			}
		}
		if hasNoTag(set) && !r.placeholder().inUse {
			r.use(r.placeholder(), names{uid.TagKey: translate.PlaceholderKey, uid.TagValue: translate.PlaceholderValue})
		}
	}
}

func hasNoTag(series labelset.Set) bool { return len(series) == 1 }

func (r *Resolution) placeholder() *storedLabel { return &r.labels[len(r.labels)-1] }

func (r *Resolution) use(label *storedLabel, texts names) {
	label.inUse = true
	label.names = texts
	for kind, name := range texts {
		if name != "" {
			label.ids[kind] = r.resolver.uids.Cached(uid.Kind(kind), name)
		}
	}
	if !label.hasAllUIDs() {
		r.unknown = append(r.unknown, label)
	}
}

// lookUpUnknown asks the store for the names that are not in memory. It keeps
// its turn while some have no UID, since Complete may then assign them.
func (r *Resolution) lookUpUnknown(ctx context.Context) error {
	if len(r.unknown) == 0 {
		return nil
	}
	r.waitForTurn(ctx)
	for _, kind := range uid.Kinds {
		if err := r.fill(ctx, kind, r.unknown, r.resolver.uids.Lookup); err != nil {
			r.Close()
			return err
		}
	}
	r.unknown = slices.DeleteFunc(r.unknown, (*storedLabel).hasAllUIDs)
	if len(r.unknown) == 0 {
		r.Close()
	}
	return nil
}

// uidSource returns the UIDs of names, or 0 for those that have none.
type uidSource func(ctx context.Context, kind uid.Kind, names []string) ([]uint64, error)

// fill asks for the UIDs of one kind that the labels lack, each name once.
func (r *Resolution) fill(ctx context.Context, kind uid.Kind, labels []*storedLabel, ask uidSource) error {
	var asked []string
	positions := map[string]int{}
	for _, label := range labels {
		if !label.lacks(kind) {
			continue
		}
		name := label.names[kind]
		if _, listed := positions[name]; !listed {
			positions[name] = len(asked)
			asked = append(asked, name)
		}
	}
	ids, err := ask(ctx, kind, asked)
	if err != nil {
		return err
	}
	for _, label := range r.unknown {
		if !label.lacks(kind) {
			continue
		}
		if position, listed := positions[label.names[kind]]; listed {
			label.ids[kind] = ids[position]
		}
	}
	return nil
}

// waitForTurn waits for other resolutions of unknown names. All of a Prometheus's
// shards bring a new target's names at once, and would each ask the store for
// them. A turn only saves work, so nobody waits long for one.
func (r *Resolution) waitForTurn(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	r.hasTurn = r.resolver.turn.Acquire(ctx, 1) == nil
}

// Close lets other resolutions go on. It may be called again.
func (r *Resolution) Close() {
	if r.hasTurn {
		r.hasTurn = false
		r.resolver.turn.Release(1)
	}
}

// appendLabels appends the labels of a series.
func (r *Resolution) appendLabels(dst []*storedLabel, series int) []*storedLabel {
	for _, label := range r.series[series] {
		dst = append(dst, &r.labels[label.Number])
	}
	if hasNoTag(r.series[series]) {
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
		labels := r.appendLabels(make([]*storedLabel, 0, 16), series)
		for _, kind := range uid.Kinds {
			for _, label := range labels {
				if label.lacks(kind) && !yield(Name{kind, label.names[kind]}, label.names[uid.TagKey]) {
					return
				}
			}
		}
	}
}

// Complete assigns UIDs to the wanted series and returns them, until the next
// use. The result is zero for the others, and where a UID space is full:
// Unassigned then says which.
func (r *Resolution) Complete(ctx context.Context, wanted func(series int) bool) ([]head.Series, error) {
	// Tag values are the likeliest to run out, and then the rest is not spent.
	for _, kind := range slices.Backward(uid.Kinds[:]) {
		if err := r.assign(ctx, kind, wanted); err != nil {
			return nil, err
		}
	}
	r.Close()
	r.tsuidBytes = r.tsuidBytes[:0]
	r.ids = r.ids[:0]
	var labels []*storedLabel
	for i := range r.series {
		start := len(r.tsuidBytes)
		labels = r.appendLabels(labels[:0], i)
		if wanted(i) && (len(r.unknown) == 0 || haveUIDsFrom(labels, uid.Metric)) {
			r.tsuidBytes = appendTSUID(r.tsuidBytes, r.resolver.layout, labels)
		}
		r.ids = append(r.ids, format.BorrowID(r.tsuidBytes[start:]))
	}
	r.resolved = r.resolver.head.Series(r.resolved[:0], r.ids...)
	return r.resolved, nil
}

// assign gives UIDs of one kind to the wanted series that have those of the later kinds.
func (r *Resolution) assign(ctx context.Context, kind uid.Kind, wanted func(series int) bool) error {
	if !slices.ContainsFunc(r.unknown, func(l *storedLabel) bool { return l.lacks(kind) }) {
		return nil
	}
	var lacking, labels []*storedLabel
	for i := range r.series {
		labels = r.appendLabels(labels[:0], i)
		if !wanted(i) || !haveUIDsFrom(labels, kind+1) {
			continue
		}
		for _, label := range labels {
			if label.lacks(kind) {
				lacking = append(lacking, label)
			}
		}
	}
	return r.fill(ctx, kind, lacking, r.resolver.Assign)
}

// haveUIDsFrom reports whether labels have their UIDs of one kind and of those after it.
func haveUIDsFrom(labels []*storedLabel, from uid.Kind) bool {
	for _, label := range labels {
		if slices.ContainsFunc(uid.Kinds[from:], label.lacks) {
			return false
		}
	}
	return true
}

// appendTSUID sorts the labels. That puts the metric first, since it has no key.
func appendTSUID(dst []byte, layout format.Layout, labels []*storedLabel) []byte {
	slices.SortFunc(labels, func(a, b *storedLabel) int { return cmp.Compare(a.ids[uid.TagKey], b.ids[uid.TagKey]) })
	dst = format.AppendUID(dst, labels[0].ids[uid.Metric], layout.MetricWidth)
	for _, label := range labels[1:] {
		dst = format.AppendUID(dst, label.ids[uid.TagKey], layout.TagKeyWidth)
		dst = format.AppendUID(dst, label.ids[uid.TagValue], layout.TagValueWidth)
	}
	return dst
}
