package read

import (
	"context"

	"github.com/promtsd/promtsd/internal/sets"
	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/head"
	"github.com/promtsd/promtsd/storage/uid"
	"github.com/promtsd/promtsd/translate"
)

// search is a selector in terms of UIDs. It does not change once it is made.
type search struct {
	*Sources
	selector Selector
	layout   format.Layout
	// indexVersion is the index's as the search began.
	indexVersion uint64
	// name is the condition on the metric. named says that the selector lists them.
	name  translate.Condition
	named bool
	// metrics is sorted. Unless they are named, it is what the finder's metricsMatching gave.
	metrics []uint64
	terms   []term
	// only is the selector's TSUIDs, or nil.
	only map[format.TSUID]bool
}

// term is a tag that a series must have.
type term struct {
	translate.Condition
	key uint64
	// values is sorted, and nil if only names can tell which values match.
	values []uint64
}

// newSearch also brings the head up to date for the metrics. It returns nil if the
// selector can match nothing.
func newSearch(ctx context.Context, sources *Sources, via finder, selector Selector) (*search, error) {
	if selector.Start > selector.End {
		return nil, nil
	}
	q := &search{
		Sources: sources, selector: selector, layout: sources.Catalog.Schema().Layout,
		indexVersion: indexVersion(sources),
	}
	var required []translate.Condition
	q.name, required = translate.Conditions(selector.Matchers)
	possible, err := q.resolveTerms(ctx, required)
	if err != nil || !possible {
		return nil, err
	}
	possible, err = q.resolveMetrics(ctx, via)
	if err != nil || !possible {
		return nil, err
	}
	return q, nil
}

func (q *search) resolveTerms(ctx context.Context, required []translate.Condition) (possible bool, err error) {
	for _, condition := range required {
		keys, err := lookUp(ctx, q.UIDs, uid.TagKey, condition.Key)
		if err != nil || len(keys) == 0 {
			return false, err
		}
		t := term{Condition: condition, key: keys[0]}
		if values, listed := condition.Values(); listed {
			t.values, err = lookUp(ctx, q.UIDs, uid.TagValue, values...)
			if err != nil || len(t.values) == 0 {
				return false, err
			}
		}
		q.terms = append(q.terms, t)
	}
	return true, nil
}

func (q *search) resolveMetrics(ctx context.Context, via finder) (possible bool, err error) {
	if err := q.resolveNamedMetrics(ctx); err != nil {
		return false, err
	}
	if q.named && len(q.metrics) == 0 {
		return false, nil
	}
	if err := q.Journal.Follow(ctx, q.metrics...); err != nil {
		return false, err
	}
	if q.named {
		return true, nil
	}
	metrics, all, err := via.metricsMatching(ctx, q.name)
	q.metrics = metrics
	return len(metrics) > 0 || !all, err
}

func (q *search) resolveNamedMetrics(ctx context.Context) (err error) {
	if len(q.selector.TSUIDs) == 0 {
		var names []string
		names, q.named = q.name.Values()
		if q.named {
			q.metrics, err = lookUp(ctx, q.UIDs, uid.Metric, names...)
		}
		return err
	}
	q.named = true
	q.only = map[format.TSUID]bool{}
	for _, id := range q.selector.TSUIDs {
		if q.layout.ValidID(len(id)) {
			q.only[id] = true
			q.metrics = append(q.metrics, q.layout.Metric(id))
		}
	}
	q.metrics = sets.Sorted(q.metrics)
	return nil
}

// anyMetric reports a selector that says nothing of the metric.
func (q *search) anyMetric() bool { return !q.named && len(q.name.Matchers) == 0 }

// passes is the part of matching that needs no names.
func (q *search) passes(id format.TSUID) bool {
	if q.only != nil && !q.only[id] {
		return false
	}
	for i := range q.terms {
		if !q.terms[i].passes(q.layout, id) {
			return false
		}
	}
	return true
}

func (t *term) passes(layout format.Layout, id format.TSUID) bool {
	for key, value := range layout.Tags(id) {
		if key == t.key {
			return t.values == nil || sets.Has(t.values, value)
		}
	}
	return false
}

// searchHead returns snapshots of the head's series that may match.
func (q *search) searchHead(scope head.Scope) []head.Snapshot {
	var snapshots []head.Snapshot
	for _, metric := range q.metrics {
		snapshots = q.Head.Search(snapshots, metric, scope, q.passes)
	}
	return snapshots
}
