package storage

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/labels"

	"github.com/promtsd/promtsd/internal/memlimit"
	"github.com/promtsd/promtsd/storage/dense"
	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/index"
	"github.com/promtsd/promtsd/storage/journal"
	"github.com/promtsd/promtsd/storage/uid"
	"github.com/promtsd/promtsd/translate"
)

// LabelNames returns the sorted label names of the series that Select would
// find. With no matcher on shared tables, it returns every tag key that has a UID.
func (db *DB) LabelNames(ctx context.Context, selector Selector) ([]string, error) {
	var names []string
	var err error
	switch {
	case db.shared() && len(selector.Matchers) == 0:
		names, err = db.allNames(ctx, uid.TagKey)
	case db.listedByIndex(selector):
		names, err = db.listUIDs(ctx, selector, uid.TagKey, "", index.TagKeys, func(id format.TSUID, add func(uint64)) {
			for key := range db.layout.Tags(id) {
				add(key)
			}
		})
	default:
		return db.collect(ctx, selector, func(ls labels.Labels, add func(string)) {
			ls.Range(func(l labels.Label) { add(l.Name) })
		})
	}
	if len(names) > 0 { // every series has a tag, if only the placeholder
		names = dense.Set(append(names, model.MetricNameLabel))
	}
	return names, err
}

// LabelValues returns the sorted values of one label among the series that Select
// would find. With no matcher on shared tables, the metrics are all that have a UID.
func (db *DB) LabelValues(ctx context.Context, name string, selector Selector) ([]string, error) {
	isMetric := name == model.MetricNameLabel
	switch {
	case isMetric && db.shared() && len(selector.Matchers) == 0:
		return db.allNames(ctx, uid.Metric)
	case isMetric && db.listedByIndex(selector):
		return db.listMetrics(ctx, selector)
	case db.listedByIndex(selector):
		keys, err := db.lookUp(ctx, uid.TagKey, []string{name})
		if err != nil || len(keys) == 0 {
			return nil, err
		}
		row := func(day int64, metric uint64) index.Row { return index.TagValues(day, metric, keys[0]) }
		return db.listUIDs(ctx, selector, uid.TagValue, name, row, func(id format.TSUID, add func(uint64)) {
			for key, value := range db.layout.Tags(id) {
				if key == keys[0] {
					add(value)
				}
			}
		})
	}
	selector.Matchers = append(slices.Clip(selector.Matchers), labels.MustNewMatcher(labels.MatchNotEqual, name, ""))
	return db.collect(ctx, selector, func(ls labels.Labels, add func(string)) { add(ls.Get(name)) })
}

// listedByIndex reports whether the index's lists of names answer, without its series.
func (db *DB) listedByIndex(selector Selector) bool {
	onTag := func(m *labels.Matcher) bool { return m.Name != model.MetricNameLabel }
	return !db.shared() && selector.Keep == nil && len(selector.TSUIDs) == 0 && !slices.ContainsFunc(selector.Matchers, onTag)
}

func (db *DB) collect(ctx context.Context, selector Selector, each func(ls labels.Labels, add func(string))) ([]string, error) {
	selector.LabelsOnly = true
	selection, err := db.Select(ctx, selector)
	if err != nil {
		return nil, err
	}
	set := map[string]bool{}
	for _, series := range selection.Series {
		each(series.Labels, func(text string) { set[text] = true })
	}
	return slices.Sorted(maps.Keys(set)), nil
}

func (db *DB) allNames(ctx context.Context, kind uid.Kind) ([]string, error) {
	var names []string
	var overdrawn error
	err := db.uids.Search(ctx, kind, "", func(name string, _ uint64) bool {
		names = append(names, name)
		overdrawn = memlimit.Hold(ctx, nameSize(&name))
		return overdrawn == nil
	})
	return dense.Set(names), cmp.Or(err, overdrawn)
}

func (db *DB) listMetrics(ctx context.Context, selector Selector) ([]string, error) {
	row := func(day int64, _ uint64) index.Row { return index.Metrics(day) }
	names, err := db.listUIDs(ctx, selector, uid.Metric, "", row, func(id format.TSUID, add func(uint64)) { add(db.layout.Metric(id)) })
	condition, _ := translate.Conditions(selector.Matchers)
	return slices.DeleteFunc(names, func(name string) bool { return !condition.Accepts(name) }), err
}

// listUIDs unites one of the index's lists with what the view has yet to add to it.
func (db *DB) listUIDs(ctx context.Context, selector Selector, kind uid.Kind, label string,
	row func(day int64, metric uint64) index.Row, inSeries func(id format.TSUID, add func(uint64)),
) ([]string, error) {
	_, q, err := db.beginSearch(ctx, selector)
	if err != nil || q == nil {
		return nil, err
	}
	inView := map[uint64]bool{}
	for _, u := range q.snapshotView(journal.Unindexed) {
		if u.Overlaps(q.selector.Start, q.selector.End) {
			inSeries(u.ID, func(id uint64) { inView[id] = true })
		}
	}
	listed, _, err := db.namesMemo.get(q, kind.String()+label, func() ([]string, bool, error) {
		rows, err := q.listRows(ctx, kind, row)
		if err != nil {
			return nil, false, err
		}
		ids, err := db.index.UIDs(ctx, rows)
		if err != nil {
			return nil, false, wrap("read the index", err)
		}
		names, err := db.sortedNames(ctx, kind, ids, nil)
		return names, true, err
	})
	if err != nil || len(inView) == 0 {
		return slices.Clone(listed), err
	}
	return db.sortedNames(ctx, kind, slices.Collect(maps.Keys(inView)), listed)
}

// listRows returns the rows of the index that hold a list of names, for the search's metrics and days.
func (q *search) listRows(ctx context.Context, kind uid.Kind, row func(day int64, metric uint64) index.Row) ([]index.Row, error) {
	if q.anyMetric || kind == uid.Metric {
		err := q.findDays(ctx)
		return q.eachDay(func(day int64) index.Row { return row(day, index.AnyMetric) }), err
	}
	if err := q.findMetricDays(ctx); err != nil {
		return nil, err
	}
	if err := memlimit.Hold(ctx, q.countMetricDays()*sourceRowBytes); err != nil {
		return nil, err
	}
	return q.newSource(q.days, format.Day, func(day int64, metric uint64) []index.Row { return []index.Row{row(day, metric)} }).rows, nil
}

// sortedNames returns the union of the UIDs' names and some others.
func (db *DB) sortedNames(ctx context.Context, kind uid.Kind, ids []uint64, others []string) ([]string, error) {
	all := make([]string, 0, len(ids)+len(others))
	for some := range slices.Chunk(ids, mostNames) {
		names, err := db.uids.Names(ctx, kind, some)
		if err != nil {
			return nil, err
		}
		if err := memlimit.Hold(ctx, sizeOf(names, nameSize)); err != nil {
			return nil, err
		}
		all = append(all, names...)
	}
	return slices.DeleteFunc(dense.Set(append(all, others...)), func(name string) bool { return name == "" }), nil
}
