package query

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/promql"
	promstorage "github.com/prometheus/prometheus/storage"
	"github.com/prometheus/prometheus/util/annotations"

	"github.com/promtsd/promtsd/storage/read"
)

// LabelsOnly is the function hint by which Prometheus asks for no samples.
const LabelsOnly = "series"

// Storage is what a Source reads.
type Storage interface {
	// Select finds series. It sees every write acknowledged before it began.
	Select(ctx context.Context, selector read.Selector) (*read.Selection, error)
	// LabelNames returns the sorted label names of the series that Select would find.
	LabelNames(ctx context.Context, selector read.Selector) ([]string, error)
	// LabelValues returns the sorted values of one label among those series.
	LabelValues(ctx context.Context, name string, selector read.Selector) ([]string, error)
}

// Source is Prometheus's Queryable, ChunkQueryable and ExemplarQueryable over a
// database. Series always come sorted by their labels.
type Source struct {
	DB Storage
	// Charge, if set, is told what is read, and may end the read. See Budget.Charge.
	Charge func(series, samples int) error
	// Lookback, if set, gives each series its own in an Engine's queries.
	Lookback *Lookback

	engineLookback time.Duration
}

// StorageError marks the error of a read as storage's fault, unless it is the
// query's own: one over its budget, or one whose context has ended.
func StorageError(ctx context.Context, err error) error {
	_, isOverBudget := errors.AsType[*BudgetError](err)
	if err == nil || isOverBudget {
		return err
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return promql.ErrStorage{Err: fmt.Errorf("reading storage: %w", err)}
}

// Querier reads from start to end, inclusive.
func (s Source) Querier(start, end int64) (promstorage.Querier, error) {
	return querier{s, start, end}, nil
}

// ChunkQuerier is Querier with the samples encoded as chunks.
func (s Source) ChunkQuerier(start, end int64) (promstorage.ChunkQuerier, error) {
	return chunkQuerier{querier{s, start, end}}, nil
}

type querier struct {
	Source
	start, end int64
}

func (q querier) selector(matchers []*labels.Matcher) read.Selector {
	return read.Selector{Start: q.start, End: q.end, Matchers: matchers, Charge: q.Charge}
}

// Select reads nothing until the set is used.
func (q querier) Select(
	ctx context.Context, _ bool, hints *promstorage.SelectHints, matchers ...*labels.Matcher,
) promstorage.SeriesSet {
	selector := q.selector(matchers)
	if hints != nil {
		selector.Start, selector.End = max(q.start, hints.Start), min(q.end, hints.End)
		selector.LabelsOnly = hints.Func == LabelsOnly
	}
	return &seriesSet{ctx: ctx, source: q.Source, selector: selector}
}

func (q querier) LabelNames(
	ctx context.Context, _ *promstorage.LabelHints, matchers ...*labels.Matcher,
) ([]string, annotations.Annotations, error) {
	names, err := q.DB.LabelNames(ctx, q.selector(matchers))
	return names, nil, StorageError(ctx, err)
}

func (q querier) LabelValues(
	ctx context.Context, name string, _ *promstorage.LabelHints, matchers ...*labels.Matcher,
) ([]string, annotations.Annotations, error) {
	values, err := q.DB.LabelValues(ctx, name, q.selector(matchers))
	return values, nil, StorageError(ctx, err)
}

func (querier) Close() error { return nil }

type chunkQuerier struct{ querier }

func (q chunkQuerier) Select(
	ctx context.Context, sorted bool, hints *promstorage.SelectHints, matchers ...*labels.Matcher,
) promstorage.ChunkSeriesSet {
	return promstorage.NewSeriesSetToChunkSet(q.querier.Select(ctx, sorted, hints, matchers...))
}

// seriesSet fetches all of its series' cells, still encoded, at the first Next.
type seriesSet struct {
	ctx      context.Context
	source   Source
	selector read.Selector

	loaded   bool
	series   []storedSeries
	next     int
	warnings annotations.Annotations
	err      error
}

func (s *seriesSet) Next() bool {
	if !s.loaded {
		s.loaded = true
		s.err = StorageError(s.ctx, s.load())
	}
	s.next++
	return s.next <= len(s.series)
}

func (s *seriesSet) load() error {
	if s.selector.End < s.selector.Start {
		return nil
	}
	selection, err := s.source.DB.Select(s.ctx, s.selector)
	if err != nil {
		return err
	}
	var stored []read.Stored
	if !s.selector.LabelsOnly {
		stored, err = selection.Load(s.ctx)
		if err != nil {
			return err
		}
	}
	s.series = make([]storedSeries, 0, len(selection.Series))
	for i, match := range selection.Series {
		if s.selector.LabelsOnly {
			s.series = append(s.series, storedSeries{labels: match.Labels})
		} else if !stored[i].Empty() {
			s.series = append(s.series, storedSeries{match.Labels, &stored[i], &s.source})
		}
	}
	for _, warning := range selection.Warnings() {
		s.warnings.Add(errors.New(warning))
	}
	return nil
}

func (s *seriesSet) At() promstorage.Series { return &s.series[s.next-1] }

func (s *seriesSet) Err() error { return s.err }

func (s *seriesSet) Warnings() annotations.Annotations { return s.warnings }
