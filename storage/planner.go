package storage

import (
	"context"
	"math"
	"slices"

	"github.com/promtsd/promtsd/internal/memlimit"
	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/index"
	"github.com/promtsd/promtsd/storage/journal"
	"github.com/promtsd/promtsd/storage/uid"
)

const (
	// rowCost is what one more index row costs, in series read.
	rowCost = 20
	// Up to this many hours, a metric's series are taken from the hourly sets,
	// which leave out those that ended earlier in the day.
	fewHours = 6
	// A source this cheap is read without looking for a better one.
	cheapSource = 500
	// mostIndexRows bounds the rows of one source of tags, those of groups aside.
	mostIndexRows = 1 << 20
	// sourceRowBytes is what one row of a source takes, until it has been read.
	sourceRowBytes = 160
)

// source is index rows that together list every series that could match.
type source struct {
	rows []index.Row
	// The row at i is for metrics[i], and for the span that begins at starts[i].
	metrics []uint64
	starts  []int64
	span    int64
	cost    int
	// term, if set, is what the rows are for. They list some other series too.
	term *term
}

func (q *search) newSource(starts []int64, span int64, rows func(start int64, metric uint64) []index.Row) *source {
	src := &source{span: span, cost: math.MaxInt}
	for _, start := range starts {
		for _, metric := range q.metricsAt(start) {
			for _, row := range rows(start, metric) {
				src.rows, src.metrics, src.starts = append(src.rows, row), append(src.metrics, metric), append(src.starts, start)
			}
		}
	}
	return src
}

func (q *search) isShort() bool {
	return q.selector.End/format.Hour-q.selector.Start/format.Hour < fewHours
}

// wholeMetrics lists every series of the metrics.
func (q *search) wholeMetrics() *source {
	starts, span, row := q.days, format.Day, index.DaySeries
	if q.byHour() {
		starts, span, row = nil, format.Hour, index.HourSeries
		for base := format.Base(q.selector.Start); base <= q.selector.End; base += format.Hour {
			starts = append(starts, base)
		}
	}
	return q.newSource(starts, span, func(start int64, metric uint64) []index.Row { return []index.Row{row(start, metric)} })
}

// withTerm lists the series that have one of a term's values.
func (q *search) withTerm(t *term) *source {
	src := q.newSource(q.days, format.Day, func(day int64, metric uint64) []index.Row { return index.TagSeries(day, metric, t.key, t.values) })
	src.term = t
	return src
}

func (q *search) termRows(t *term) int { return q.countMetricDays() * len(t.values) }

// byHour reports that the hourly sets may list the candidates. They lag the view
// even for series that the day's sets list, so all of the view is searched with
// them. A selector that requires a tag is spared that.
func (q *search) byHour() bool { return q.isShort() && q.only == nil && len(q.terms) == 0 }

// useIndex finds the series on our own tables.
func (q *search) useIndex(ctx context.Context) error {
	snapshots := q.snapshotView(journal.Scope(q.byHour()))
	listings, err := q.listings(ctx)
	if err != nil {
		return err
	}
	candidates := make([]candidate, len(listings))
	q.found, q.sorted = make([]*candidate, len(listings)), len(listings)
	if len(snapshots) > 0 {
		q.known = make(map[format.TSUID]*candidate, max(len(listings), len(snapshots)))
	}
	for i := range candidates {
		c := &candidates[i]
		if c.listing, q.found[i] = listings[i], c; len(snapshots) > 0 {
			q.known[c.ID] = c
		}
	}
	if err := q.considerView(ctx, snapshots); err != nil || q.selector.LabelsOnly {
		return err
	}
	for _, c := range q.found {
		if !c.viewed {
			c.unflushed = q.db.journal.Unflushed(c.ID)
		}
	}
	// Only now are the days of every point that has left the view sure to be listed.
	return q.findDays(ctx)
}

// listings returns, in order, the series that the index lists and that match.
func (q *search) listings(ctx context.Context) ([]listing, error) {
	read := func() ([]listing, bool, error) {
		if err := q.readIndex(ctx); err != nil {
			return nil, false, err
		}
		q.sort()
		listings := make([]listing, len(q.found))
		for i, c := range q.found {
			listings[i] = c.listing
		}
		clear(q.known)
		return listings, len(q.warnings) == 0, nil
	}
	if q.only != nil || q.selector.Keep != nil { // these are no part of a memo's key
		listings, _, err := read()
		return listings, err
	}
	listings, remembered, err := q.db.seriesMemo.get(q, "", read)
	if !remembered {
		return listings, err
	}
	if err := q.charge(len(listings), 0); err != nil {
		return nil, err
	}
	return listings, memlimit.Hold(ctx, sizeOf(listings, (*listing).size))
}

func (q *search) readIndex(ctx context.Context) error {
	if q.only != nil && q.isShort() && !q.selector.LabelsOnly {
		for id := range q.only {
			q.consider([]byte(id)).hasRows(q.selector.Start, q.selector.End)
		}
		return q.judge(ctx)
	}
	if err := q.findMetricDays(ctx); err != nil {
		return err
	}
	// Choosing compares a source of whole metrics with one of two rows for each term.
	sources := q.countMetricDays() * (1 + 2*len(q.terms)) * sourceRowBytes
	if err := memlimit.Hold(ctx, sources); err != nil {
		return err
	}
	defer memlimit.Release(ctx, sources)
	src, err := q.chooseSource(ctx)
	if err != nil {
		return wrap("read the index", err)
	}
	err = q.db.index.Series(ctx, src.rows, func(i int) uint64 { return src.metrics[i] }, func(i int, id []byte) error {
		if id := format.BorrowID(id); src.term != nil && !src.term.passes(q.db.layout, id) || !q.passes(id) {
			return nil
		}
		q.consider(id).hasRows(max(src.starts[i], q.selector.Start), min(src.starts[i]+src.span-1, q.selector.End))
		return q.judgeIfMany(ctx)
	})
	if err != nil {
		return err
	}
	return q.judge(ctx)
}

// chooseSource returns the most selective way to list the candidates. The other
// conditions are then checked in memory.
func (q *search) chooseSource(ctx context.Context) (*source, error) {
	if len(q.terms) == 0 {
		return q.wholeMetrics(), nil
	}
	if t := &q.terms[0]; len(q.terms) == 1 && len(t.values) == 1 {
		return q.withTerm(t), nil
	}
	sources := []*source{q.wholeMetrics()}
	for i := range q.terms {
		if t := &q.terms[i]; t.values != nil && q.termRows(t) <= mostIndexRows {
			sources = append(sources, q.withTerm(t))
		}
	}
	best, err := q.cheapest(ctx, sources)
	for i := range q.terms {
		if t := &q.terms[i]; err == nil && t.values == nil && best.cost > cheapSource {
			best, err = q.tryPattern(ctx, t, best)
		}
	}
	return best, err
}

// tryPattern lists the values that match a term such as a regular expression,
// and returns their source if it beats the best so far.
func (q *search) tryPattern(ctx context.Context, t *term, best *source) (*source, error) {
	values, err := q.db.index.UIDs(ctx, q.newSource(q.days, format.Day, func(day int64, metric uint64) []index.Row {
		return []index.Row{index.TagValues(day, metric, t.key)}
	}).rows)
	if err != nil {
		return nil, err
	}
	// The term itself stays open: a flush may list more values at any moment, and
	// their series are then among those taken from the view.
	listed := *t
	if listed.values, err = q.db.accepted(ctx, uid.TagValue, values, t.Condition); err != nil {
		return nil, err
	}
	if rows := q.termRows(&listed); rows*rowCost >= best.cost || rows > mostIndexRows {
		return best, nil
	}
	// Its series are at most the metrics' own, so with few rows it is safe unmeasured.
	if src := q.withTerm(&listed); len(q.terms) == 1 {
		return src, nil
	} else if src, err = q.cheapest(ctx, []*source{src}); err != nil || src.cost < best.cost {
		return src, err
	}
	return best, nil
}

// cheapest measures the sources in one read.
func (q *search) cheapest(ctx context.Context, sources []*source) (*source, error) {
	var rows []index.Row
	for _, src := range sources {
		rows = append(rows, src.rows...)
	}
	sizes, err := q.db.index.Sizes(ctx, rows)
	if err != nil {
		return nil, err
	}
	for _, src := range sources {
		src.cost = len(src.rows) * rowCost
		for _, size := range sizes[:len(src.rows)] {
			src.cost += size
		}
		sizes = sizes[len(src.rows):]
	}
	return slices.MinFunc(sources, func(a, b *source) int { return a.cost - b.cost }), nil
}
