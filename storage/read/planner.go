package read

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/index"
)

const (
	// rowCost is what one more index row costs, in series read.
	rowCost = 20
	// Up to this many hours, a metric's series are taken from the hourly sets,
	// which leave out those that ended earlier in the day.
	fewHours = 6
	// A source this cheap is read without looking for a better one.
	cheapSource = 500
	// maxTermRows bounds the rows of one source of tags, those of groups aside.
	maxTermRows = 1 << 20
	// sourceRowBytes is what one row of a source takes, until it has been read.
	sourceRowBytes = 160
)

func isShort(q *search) bool {
	return q.selector.End/format.Hour-q.selector.Start/format.Hour < fewHours
}

// usesHourSets reports a search whose series are listed by the hour, and not by the day.
func usesHourSets(q *search) bool { return isShort(q) && q.only == nil && len(q.terms) == 0 }

// source is index rows that together list every series that could match.
type source struct {
	rows []index.Row
	// The row at i is for metrics[i], and for the span that begins at starts[i].
	metrics []uint64
	starts  []int64
	span    int64
	// cost is in series read, once it is measured.
	cost int
	// term, if set, is what the rows are for.
	term *term
}

// isFor tells the source's own series from the others that share their rows.
func (s *source) isFor(layout format.Layout, id format.TSUID) bool {
	return s.term == nil || s.term.passes(layout, id)
}

// planner chooses the most selective way to list a search's candidates. The other
// conditions are then checked in memory.
type planner struct {
	search *search
	where  *metricDays
}

func (p *planner) chooseSource(ctx context.Context) (*source, error) {
	terms := p.search.terms
	if len(terms) == 0 {
		return p.wholeMetrics(), nil
	}
	if len(terms) == 1 && len(terms[0].values) == 1 {
		return p.withTerm(&terms[0]), nil
	}
	sources := []*source{p.wholeMetrics()}
	for i := range terms {
		if terms[i].values != nil && p.rowCount(&terms[i]) <= maxTermRows {
			sources = append(sources, p.withTerm(&terms[i]))
		}
	}
	if err := p.measure(ctx, sources...); err != nil {
		return nil, err
	}
	best := slices.MinFunc(sources, func(a, b *source) int { return cmp.Compare(a.cost, b.cost) })
	for i := range terms {
		if terms[i].values != nil || best.cost <= cheapSource {
			continue
		}
		better, err := p.tryPattern(ctx, &terms[i], best)
		if err != nil {
			return nil, err
		}
		best = better
	}
	return best, nil
}

// tryPattern lists the values that match a term such as a regular expression,
// and returns their source if it beats the best so far.
func (p *planner) tryPattern(ctx context.Context, pattern *term, best *source) (*source, error) {
	valuesOf := func(day int64, metric uint64) index.Row { return index.TagValues(day, metric, pattern.key) }
	listed, err := pattern.withListedValues(ctx, p.search, p.where.rowOfEach(valuesOf))
	if err != nil {
		return nil, err
	}
	rowCount := p.rowCount(listed)
	if rowCount*rowCost >= best.cost || rowCount > maxTermRows {
		return best, nil
	}
	src := p.withTerm(listed)
	// Its series are at most the metrics' own, so with few rows it is safe unmeasured.
	if len(p.search.terms) == 1 {
		return src, nil
	}
	if err := p.measure(ctx, src); err != nil {
		return nil, err
	}
	if src.cost < best.cost {
		return src, nil
	}
	return best, nil
}

func (p *planner) rowCount(t *term) int { return p.where.count() * len(t.values) }

// measure sets the sources' costs, in one read.
func (p *planner) measure(ctx context.Context, sources ...*source) error {
	var indexRows []index.Row
	for _, src := range sources {
		indexRows = append(indexRows, src.rows...)
	}
	sizes, err := p.search.Index.Sizes(ctx, indexRows)
	if err != nil {
		return err
	}
	for _, src := range sources {
		src.cost = len(src.rows) * rowCost
		for _, size := range sizes[:len(src.rows)] {
			src.cost += size
		}
		sizes = sizes[len(src.rows):]
	}
	return nil
}

// wholeMetrics lists every series of the metrics.
func (p *planner) wholeMetrics() *source {
	if !usesHourSets(p.search) {
		return p.newSource(p.where.days, format.Day, func(day int64, metric uint64) []index.Row {
			return []index.Row{index.DaySeries(day, metric)}
		})
	}
	var hours []int64
	for base := format.Base(p.search.selector.Start); base <= p.search.selector.End; base += format.Hour {
		hours = append(hours, base)
	}
	return p.newSource(hours, format.Hour, func(base int64, metric uint64) []index.Row {
		return []index.Row{index.HourSeries(base, metric)}
	})
}

// withTerm lists the series that have one of a term's values.
func (p *planner) withTerm(t *term) *source {
	src := p.newSource(p.where.days, format.Day, func(day int64, metric uint64) []index.Row {
		return index.TagSeries(day, metric, t.key, t.values)
	})
	src.term = t
	return src
}

func (p *planner) newSource(starts []int64, span int64, rowsOf func(start int64, metric uint64) []index.Row) *source {
	src := &source{span: span, cost: math.MaxInt}
	for _, start := range starts {
		for _, metric := range p.where.metrics[format.DayStart(start)] {
			for _, row := range rowsOf(start, metric) {
				src.rows = append(src.rows, row)
				src.metrics = append(src.metrics, metric)
				src.starts = append(src.starts, start)
			}
		}
	}
	return src
}
