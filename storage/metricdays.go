package storage

import (
	"context"
	"slices"

	"github.com/promtsd/promtsd/internal/memlimit"
	"github.com/promtsd/promtsd/storage/dense"
	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/index"
	"github.com/promtsd/promtsd/storage/uid"
)

const (
	// Up to this many pairs of a named metric and a day, it is cheaper to try them all.
	fewMetricDays = 4096
	// mostRowsAtOnce bounds one read of the index's lists of metrics.
	mostRowsAtOnce = 1 << 15
)

// findMetricDays sets q.days, and the metrics that may have a matching series in
// each. Call it after the view is searched: what has left that is in the index by then.
func (q *search) findMetricDays(ctx context.Context) error {
	if err := q.findDays(ctx); err != nil {
		return err
	}
	q.metricsByDay = map[int64][]uint64{}
	if q.named && len(q.days)*len(q.metrics) <= fewMetricDays {
		for _, day := range q.days {
			q.metricsByDay[day] = q.metrics
		}
		return nil
	}
	if err := q.listMetricDays(ctx); err != nil {
		return wrap("read the index", err)
	}
	return q.keepWantedMetrics(ctx)
}

// listMetricDays lists each day's metrics: those that have a required tag, if the index can tell.
func (q *search) listMetricDays(ctx context.Context) error {
	t, err := q.narrowestTerm(ctx)
	if err != nil {
		return err
	}
	var unlisted []int64
	if t != nil {
		unlisted, err = q.daysOfFormat1(ctx)
		if err != nil {
			return err
		}
	}
	var rows []index.Row
	var days []int64
	for i, day := range q.days {
		if _, old := slices.BinarySearch(unlisted, day); t == nil || old {
			rows = append(rows, index.Metrics(day))
		} else {
			rows = append(rows, index.TagMetrics(day, t.key, t.values)...)
		}
		for len(days) < len(rows) {
			days = append(days, day)
		}
		if len(rows) < mostRowsAtOnce && i+1 < len(q.days) {
			continue
		}
		count := 0
		err := q.db.index.EachUID(ctx, rows, func(row int, metric uint64) {
			q.metricsByDay[days[row]] = append(q.metricsByDay[days[row]], metric)
			count++
		})
		if err != nil {
			return err
		}
		if err := memlimit.Hold(ctx, 8*count); err != nil {
			return err
		}
		rows, days = rows[:0], days[:0]
	}
	return nil
}

// daysOfFormat1 returns the days whose index may not list metrics by their tags.
func (q *search) daysOfFormat1(ctx context.Context) ([]int64, error) {
	if q.db.schema.Load().Version == 1 {
		return q.days, nil
	}
	return q.db.index.DaysOfFormat1(ctx)
}

// narrowestTerm returns the term with the fewest values, or nil if none has few enough to help.
func (q *search) narrowestTerm(ctx context.Context) (*term, error) {
	const mostValues = 4096
	var narrowest *term
	for i := range q.terms {
		if t := &q.terms[i]; t.values != nil && (narrowest == nil || len(t.values) < len(narrowest.values)) {
			narrowest = t
		}
	}
	if narrowest == nil && len(q.terms) > 0 {
		pattern := q.terms[0]
		values, err := q.db.index.UIDs(ctx, q.eachDay(func(day int64) index.Row { return index.TagValues(day, index.AnyMetric, pattern.key) }))
		if err != nil {
			return nil, err
		}
		pattern.values, err = q.db.accepted(ctx, uid.TagValue, values, pattern.Condition)
		if err != nil {
			return nil, err
		}
		narrowest = &pattern
	}
	if narrowest != nil && len(narrowest.values) > mostValues {
		return nil, nil
	}
	return narrowest, nil
}

// keepWantedMetrics drops the metrics whose names the selector refuses.
func (q *search) keepWantedMetrics(ctx context.Context) error {
	var listed []uint64
	for day, metrics := range q.metricsByDay {
		q.metricsByDay[day] = dense.Set(metrics)
		listed = append(listed, q.metricsByDay[day]...)
	}
	if q.anyMetric {
		return nil
	}
	wanted := q.metrics
	if !q.named {
		var err error
		wanted, err = q.db.accepted(ctx, uid.Metric, dense.Set(listed), q.name)
		if err != nil {
			return err
		}
	}
	for day, metrics := range q.metricsByDay {
		q.metricsByDay[day] = slices.DeleteFunc(metrics, func(metric uint64) bool {
			_, found := slices.BinarySearch(wanted, metric)
			return !found
		})
	}
	return nil
}

// metricsAt returns the metrics that findMetricDays found for the day of t.
func (q *search) metricsAt(t int64) []uint64 { return q.metricsByDay[t-t%format.Day] }

func (q *search) countMetricDays() (count int) {
	for _, metrics := range q.metricsByDay {
		count += len(metrics)
	}
	return count
}
