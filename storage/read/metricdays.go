package read

import (
	"context"
	"slices"

	"github.com/promtsd/promtsd/internal/memlimit"
	"github.com/promtsd/promtsd/internal/sets"
	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/index"
	"github.com/promtsd/promtsd/storage/uid"
)

const (
	// Up to this many days, it is cheaper to try them all than to ask which have rows.
	fewDays = 3
	// The same holds for this many pairs of a named metric and a day.
	fewMetricDays = 4096
	// maxRowsAtOnce bounds one read of the index's lists of metrics.
	maxRowsAtOnce = 1 << 15
	// maxNarrowingValues is the most values of a tag for which it helps to look up their metrics.
	maxNarrowingValues = 4096
)

// daysOf returns the days of a search's range that may have rows.
func daysOf(ctx context.Context, q *search) ([]int64, error) {
	start, end := q.selector.Start, q.selector.End
	if end/format.Day-start/format.Day >= fewDays {
		days, err := q.Index.Days(ctx, start, end)
		if err != nil {
			return nil, indexError(err)
		}
		return days, nil
	}
	var days []int64
	for day := format.DayStart(start); day <= end; day += format.Day {
		days = append(days, day)
	}
	return days, nil
}

func rowOfEachDay(days []int64, row func(day int64) index.Row) []index.Row {
	indexRows := make([]index.Row, len(days))
	for i, day := range days {
		indexRows[i] = row(day)
	}
	return indexRows
}

// metricDays is where in the index a search's series may be.
type metricDays struct {
	days []int64
	// metrics is, by day, the sorted metrics that may have a matching series.
	metrics map[int64][]uint64
}

func (m *metricDays) count() int {
	count := 0
	for _, metrics := range m.metrics {
		count += len(metrics)
	}
	return count
}

func (m *metricDays) rowOfEach(row func(day int64, metric uint64) index.Row) []index.Row {
	var indexRows []index.Row
	for _, day := range m.days {
		for _, metric := range m.metrics[day] {
			indexRows = append(indexRows, row(day, metric))
		}
	}
	return indexRows
}

// findMetricDays must follow the search of the head: what has left that is in the index by then.
func findMetricDays(ctx context.Context, q *search) (*metricDays, error) {
	days, err := daysOf(ctx, q)
	if err != nil {
		return nil, err
	}
	m := &metricDays{days: days, metrics: map[int64][]uint64{}}
	if q.named && len(days)*len(q.metrics) <= fewMetricDays {
		for _, day := range days {
			m.metrics[day] = q.metrics
		}
		return m, nil
	}
	if err := m.readMetrics(ctx, q); err != nil {
		return nil, indexError(err)
	}
	return m, m.keepWanted(ctx, q)
}

// readMetrics lists each day's metrics: those that have a required tag, if the index can tell.
func (m *metricDays) readMetrics(ctx context.Context, q *search) error {
	rowsOf, err := m.chooseLists(ctx, q)
	if err != nil {
		return err
	}
	var indexRows []index.Row
	var dayOfRow []int64
	for i, day := range m.days {
		for _, row := range rowsOf(day) {
			indexRows = append(indexRows, row)
			dayOfRow = append(dayOfRow, day)
		}
		if len(indexRows) < maxRowsAtOnce && i+1 < len(m.days) {
			continue
		}
		count := 0
		err := q.Index.EachUID(ctx, indexRows, func(row int, metric uint64) {
			m.metrics[dayOfRow[row]] = append(m.metrics[dayOfRow[row]], metric)
			count++
		})
		if err != nil {
			return err
		}
		const uidBytes = 8
		if err := memlimit.Hold(ctx, count*uidBytes); err != nil {
			return err
		}
		indexRows = indexRows[:0]
		dayOfRow = dayOfRow[:0]
	}
	return nil
}

// chooseLists returns the rows that list the fewest metrics of a day, and yet all that may match.
func (m *metricDays) chooseLists(ctx context.Context, q *search) (func(day int64) []index.Row, error) {
	allMetrics := func(day int64) []index.Row { return []index.Row{index.Metrics(day)} }
	narrowest, err := m.narrowestTerm(ctx, q)
	if err != nil {
		return nil, err
	}
	// Format 1 does not list metrics by their tags.
	if narrowest == nil || len(narrowest.values) > maxNarrowingValues || q.Catalog.Schema().Version == 1 {
		return allMetrics, nil
	}
	daysOfFormat1, err := q.Index.DaysOfFormat1(ctx)
	if err != nil {
		return nil, err
	}
	return func(day int64) []index.Row {
		if sets.Has(daysOfFormat1, day) {
			return allMetrics(day)
		}
		return index.TagMetrics(day, narrowest.key, narrowest.values)
	}, nil
}

// narrowestTerm returns the term with the fewest values, or nil if there is no term.
func (m *metricDays) narrowestTerm(ctx context.Context, q *search) (*term, error) {
	var narrowest *term
	for i := range q.terms {
		t := &q.terms[i]
		if t.values != nil && (narrowest == nil || len(t.values) < len(narrowest.values)) {
			narrowest = t
		}
	}
	if narrowest != nil || len(q.terms) == 0 {
		return narrowest, nil
	}
	pattern := &q.terms[0]
	valuesOf := func(day int64) index.Row { return index.TagValues(day, index.AnyMetric, pattern.key) }
	return pattern.withListedValues(ctx, q, rowOfEachDay(m.days, valuesOf))
}

// withListedValues returns a copy of a term such as a regular expression, with those
// values of the index's lists that it accepts.
//
// A flush may list more values at any moment, and their series are then among those
// taken from the head. Narrowing the term itself would reject these. So it stays open.
func (t *term) withListedValues(ctx context.Context, q *search, lists []index.Row) (*term, error) {
	values, err := q.Index.UIDs(ctx, lists)
	if err != nil {
		return nil, err
	}
	listed := *t
	listed.values, err = keepAccepted(ctx, q.UIDs, uid.TagValue, values, t.Condition)
	return &listed, err
}

// keepWanted drops the metrics whose names the selector refuses.
func (m *metricDays) keepWanted(ctx context.Context, q *search) (err error) {
	var listed []uint64
	for day, metrics := range m.metrics {
		m.metrics[day] = sets.Sorted(metrics)
		listed = append(listed, m.metrics[day]...)
	}
	if q.anyMetric() {
		return nil
	}
	wanted := q.metrics
	if !q.named {
		wanted, err = keepAccepted(ctx, q.UIDs, uid.Metric, sets.Sorted(listed), q.name)
		if err != nil {
			return err
		}
	}
	for day, metrics := range m.metrics {
		m.metrics[day] = slices.DeleteFunc(metrics, func(metric uint64) bool { return !sets.Has(wanted, metric) })
	}
	return nil
}
