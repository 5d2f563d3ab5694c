package read

import (
	"context"
	"maps"
	"slices"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/labels"

	"github.com/promtsd/promtsd/internal/memlimit"
	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/head"
	"github.com/promtsd/promtsd/storage/index"
	"github.com/promtsd/promtsd/storage/uid"
	"github.com/promtsd/promtsd/translate"
)

// nameList is one of the index's lists of names, which answer label calls without any series.
type nameList struct {
	kind uid.Kind
	// label tells the lists of tag values apart.
	label string
	// row returns the list's row for a day and a metric.
	row func(day int64, metric uint64) index.Row
	// addFrom adds what a series that is not yet flushed will add to the list.
	addFrom func(id format.TSUID, to map[uint64]bool)
}

// asksOnlyForMetrics reports a selector that the lists can answer, since they are kept by metric.
func asksOnlyForMetrics(selector Selector) bool {
	isOnTag := func(m *labels.Matcher) bool { return m.Name != model.MetricNameLabel }
	return selector.Keep == nil && len(selector.TSUIDs) == 0 && !slices.ContainsFunc(selector.Matchers, isOnTag)
}

func (f *indexFinder) tagKeys(ctx context.Context, selector Selector) ([]string, bool, error) {
	if !asksOnlyForMetrics(selector) {
		return nil, false, nil
	}
	layout := f.Catalog.Schema().Layout
	keys, err := f.listNames(ctx, selector, nameList{
		kind: uid.TagKey,
		row:  index.TagKeys,
		addFrom: func(id format.TSUID, to map[uint64]bool) {
			for key := range layout.Tags(id) {
				to[key] = true
			}
		},
	})
	return keys, true, err
}

func (f *indexFinder) labelValues(
	ctx context.Context, label string, selector Selector,
) (values []string, listed bool, err error) {
	switch {
	case !asksOnlyForMetrics(selector):
		return nil, false, nil
	case label == model.MetricNameLabel:
		values, err = f.metricNames(ctx, selector)
	default:
		values, err = f.tagValues(ctx, label, selector)
	}
	return values, true, err
}

func (f *indexFinder) metricNames(ctx context.Context, selector Selector) ([]string, error) {
	layout := f.Catalog.Schema().Layout
	names, err := f.listNames(ctx, selector, nameList{
		kind:    uid.Metric,
		row:     func(day int64, _ uint64) index.Row { return index.Metrics(day) },
		addFrom: func(id format.TSUID, to map[uint64]bool) { to[layout.Metric(id)] = true },
	})
	condition, _ := translate.Conditions(selector.Matchers)
	return slices.DeleteFunc(names, func(name string) bool { return !condition.Accepts(name) }), err
}

func (f *indexFinder) tagValues(ctx context.Context, label string, selector Selector) ([]string, error) {
	keys, err := lookUp(ctx, f.UIDs, uid.TagKey, label)
	if err != nil || len(keys) == 0 {
		return nil, err
	}
	wantedKey := keys[0]
	layout := f.Catalog.Schema().Layout
	return f.listNames(ctx, selector, nameList{
		kind:  uid.TagValue,
		label: label,
		row:   func(day int64, metric uint64) index.Row { return index.TagValues(day, metric, wantedKey) },
		addFrom: func(id format.TSUID, to map[uint64]bool) {
			for key, value := range layout.Tags(id) {
				if key == wantedKey {
					to[value] = true
				}
			}
		},
	})
}

// listNames unites one of the index's lists with what the head has yet to add to it.
func (f *indexFinder) listNames(ctx context.Context, selector Selector, list nameList) ([]string, error) {
	q, err := newSearch(ctx, f.Sources, f, selector)
	if err != nil || q == nil {
		return nil, err
	}
	inHead := map[uint64]bool{}
	for _, snapshot := range q.searchHead(head.NotInDayIndex) {
		if snapshot.Overlaps(selector.Start, selector.End) {
			list.addFrom(snapshot.ID, inHead)
		}
	}
	key := newMemoKey(q, list.kind.String()+list.label)
	indexed, found := f.namesMemo.get(key)
	if !found {
		indexed, err = list.read(ctx, q)
		if err != nil {
			return nil, err
		}
		f.namesMemo.put(key, indexed)
	}
	if len(inHead) == 0 {
		return slices.Clone(indexed), nil
	}
	return sortedNames(ctx, f.UIDs, list.kind, slices.Collect(maps.Keys(inHead)), indexed)
}

// read returns the list's sorted names for the search's metrics and days.
func (l nameList) read(ctx context.Context, q *search) ([]string, error) {
	indexRows, err := l.rowsFor(ctx, q)
	if err != nil {
		return nil, err
	}
	ids, err := q.Index.UIDs(ctx, indexRows)
	if err != nil {
		return nil, indexError(err)
	}
	return sortedNames(ctx, q.UIDs, l.kind, ids, nil)
}

func (l nameList) rowsFor(ctx context.Context, q *search) ([]index.Row, error) {
	if q.anyMetric() || l.kind == uid.Metric {
		days, err := daysOf(ctx, q)
		return rowOfEachDay(days, func(day int64) index.Row { return l.row(day, index.AnyMetric) }), err
	}
	where, err := findMetricDays(ctx, q)
	if err != nil {
		return nil, err
	}
	if err := memlimit.Hold(ctx, where.count()*sourceRowBytes); err != nil {
		return nil, err
	}
	return where.rowOfEach(l.row), nil
}
