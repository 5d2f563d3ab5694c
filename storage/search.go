package storage

import (
	"context"
	"slices"

	"github.com/promtsd/promtsd/storage/dense"
	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/index"
	"github.com/promtsd/promtsd/storage/journal"
	"github.com/promtsd/promtsd/storage/uid"
	"github.com/promtsd/promtsd/translate"
)

// search is a selector in terms of UIDs.
type search struct {
	*Selection
	shared bool
	// version is the index's as the search began.
	version uint64
	// name is the condition on the metric. named says that it lists them, and anyMetric that it accepts all.
	name             translate.Condition
	named, anyMetric bool
	// metrics is sorted. On our own tables, unless they are named, it has only those in the view.
	metrics []uint64
	// metricsByDay is those whose index is worth reading.
	metricsByDay map[int64][]uint64
	terms        []term
	only         map[format.TSUID]bool
}

// term is a tag that a series must have.
type term struct {
	translate.Condition
	key uint64
	// values is sorted, and nil if only names can tell which values match.
	values []uint64
}

// beginSearch returns no search if the selector can match nothing.
func (db *DB) beginSearch(ctx context.Context, selector Selector) (*Selection, *search, error) {
	selector.Start, selector.End = max(selector.Start, 0), min(selector.End, format.MaxTime)
	s := &Selection{db: db, selector: selector, known: map[format.TSUID]*candidate{}}
	if selector.Start > selector.End {
		return s, nil, nil
	}
	if err := db.checkFormat(ctx); err != nil {
		return s, nil, err
	}
	q := &search{Selection: s, shared: db.shared(), version: db.indexVersion()}
	name, required := translate.Conditions(selector.Matchers)
	if possible, err := q.resolveTerms(ctx, required); err != nil || !possible {
		return s, nil, err
	}
	if err := q.resolveMetrics(ctx, name); err != nil || len(q.metrics) == 0 && (q.named || q.shared) {
		return s, nil, err
	}
	return s, q, nil
}

// lookUp returns the sorted UIDs of those names that have one.
func (db *DB) lookUp(ctx context.Context, kind uid.Kind, names []string) ([]uint64, error) {
	ids, err := db.uids.Lookup(ctx, kind, names)
	return slices.DeleteFunc(dense.Set(ids), func(id uint64) bool { return id == 0 }), err
}

// accepted returns the UIDs whose names meet a condition.
func (db *DB) accepted(ctx context.Context, kind uid.Kind, ids []uint64, condition translate.Condition) ([]uint64, error) {
	kept := make([]uint64, 0, len(ids))
	for some := range slices.Chunk(ids, mostNames) {
		names, err := db.uids.Names(ctx, kind, some)
		if err != nil {
			return nil, err
		}
		for i, name := range names {
			// An orphan stays in, so that the result can warn of it.
			if name == "" || condition.Accepts(name) {
				kept = append(kept, some[i])
			}
		}
	}
	return kept, nil
}

func (q *search) resolveTerms(ctx context.Context, required []translate.Condition) (possible bool, err error) {
	for _, condition := range required {
		keys, err := q.db.lookUp(ctx, uid.TagKey, []string{condition.Key})
		if err != nil || len(keys) == 0 {
			return false, err
		}
		t := term{Condition: condition, key: keys[0]}
		if values, listed := condition.Values(); listed {
			if t.values, err = q.db.lookUp(ctx, uid.TagValue, values); err != nil || len(t.values) == 0 {
				return false, err
			}
		}
		q.terms = append(q.terms, t)
	}
	return true, nil
}

// resolveMetrics also follows the journal for them.
func (q *search) resolveMetrics(ctx context.Context, name translate.Condition) (err error) {
	db := q.db
	names, named := name.Values()
	switch {
	case len(q.selector.TSUIDs) > 0:
		named, q.only = true, map[format.TSUID]bool{}
		for _, id := range q.selector.TSUIDs {
			if db.layout.ValidID(len(id)) {
				q.only[id], q.metrics = true, append(q.metrics, db.layout.Metric(id))
			}
		}
		q.metrics = dense.Set(q.metrics)
	case named:
		q.metrics, err = db.lookUp(ctx, uid.Metric, names)
	}
	q.name, q.named = name, named
	if err != nil || named && len(q.metrics) == 0 {
		return err
	}
	if err := db.journal.Follow(ctx, q.metrics...); err != nil {
		return err
	}
	if named {
		return nil
	}
	q.anyMetric = len(name.Matchers) == 0
	if q.shared {
		err := db.uids.Search(ctx, uid.Metric, "", func(metric string, id uint64) bool {
			if name.Accepts(metric) {
				q.metrics = append(q.metrics, id)
			}
			return true
		})
		q.metrics = dense.Set(q.metrics)
		return err
	}
	q.metrics = dense.Set(db.journal.Metrics())
	if q.anyMetric {
		return nil
	}
	q.metrics, err = db.accepted(ctx, uid.Metric, q.metrics, name)
	return err
}

// findDays sets q.days. For a short range it is cheaper to try them all.
func (q *search) findDays(ctx context.Context) (err error) {
	const fewDays = 3
	start, end := q.selector.Start, q.selector.End
	if end/format.Day-start/format.Day >= fewDays {
		q.days, err = q.db.index.Days(ctx, start, end)
		return wrap("read the index", err)
	}
	q.days = nil
	for day := start - start%format.Day; day <= end; day += format.Day {
		q.days = append(q.days, day)
	}
	return nil
}

func (q *search) eachDay(row func(day int64) index.Row) []index.Row {
	rows := make([]index.Row, len(q.days))
	for i, day := range q.days {
		rows[i] = row(day)
	}
	return rows
}

// passes is the part of matching that needs no names.
func (q *search) passes(id format.TSUID) bool {
	if q.only != nil && !q.only[id] {
		return false
	}
	for i := range q.terms {
		if !q.terms[i].passes(q.db.layout, id) {
			return false
		}
	}
	return true
}

func (t *term) passes(layout format.Layout, id format.TSUID) bool {
	for key, value := range layout.Tags(id) {
		if key == t.key {
			_, listed := slices.BinarySearch(t.values, value)
			return listed || t.values == nil
		}
	}
	return false
}

// snapshotView returns snapshots of the view's series that may match.
func (q *search) snapshotView(scope journal.Scope) []journal.Unflushed {
	var snapshots []journal.Unflushed
	for _, metric := range q.metrics {
		snapshots = q.db.journal.Search(snapshots, metric, scope, q.passes)
	}
	return snapshots
}

// considerView gives the snapshots to the series already known, and makes
// candidates of the others that have a point in range.
func (q *search) considerView(ctx context.Context, snapshots []journal.Unflushed) error {
	for _, u := range snapshots {
		c := q.known[u.ID]
		if c == nil && u.Overlaps(q.selector.Start, q.selector.End) {
			c = q.consider([]byte(u.ID))
		}
		if c == nil || c.rejected {
			continue
		}
		c.unflushed, c.viewed = u, true
		if err := q.judgeIfMany(ctx); err != nil {
			return err
		}
	}
	return q.judge(ctx)
}

func (s *Selection) judgeIfMany(ctx context.Context) error {
	if len(s.pending) < judgeEvery {
		return nil
	}
	return s.judge(ctx)
}
