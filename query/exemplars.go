package query

import (
	"context"
	"fmt"
	"slices"

	"github.com/prometheus/prometheus/model/exemplar"
	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/prompb"
	promstorage "github.com/prometheus/prometheus/storage"

	"github.com/promtsd/promtsd/internal/memlimit"
	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/read"
)

// ExemplarQuerier reads exemplars under ctx.
func (s Source) ExemplarQuerier(ctx context.Context) (promstorage.ExemplarQuerier, error) {
	return exemplarQuerier{s, ctx}, nil
}

type exemplarQuerier struct {
	Source
	ctx context.Context
}

// Select returns the exemplars of the series that any of the selectors matches.
func (q exemplarQuerier) Select(start, end int64, selectors ...[]*labels.Matcher) ([]exemplar.QueryResult, error) {
	var results []exemplar.QueryResult
	var builder labels.ScratchBuilder
	seen := map[format.TSUID]bool{}
	collect := func(m read.Match, run *format.Run) error {
		if seen[m.ID] {
			return nil
		}
		seen[m.ID] = true
		const exemplarBytes = 200
		if err := memlimit.Hold(q.ctx, exemplarBytes*len(run.Points)); err != nil {
			return err
		}
		result := exemplar.QueryResult{SeriesLabels: m.Labels}
		for _, p := range run.Points {
			stored := prompb.Exemplar{Timestamp: p.T}
			if err := stored.Unmarshal(run.Blob(p)); err != nil {
				return fmt.Errorf("decoding an exemplar of %s: %w", m.Labels, err)
			}
			result.Exemplars = append(result.Exemplars, stored.ToExemplar(&builder, nil))
		}
		results = append(results, result)
		return nil
	}
	for _, matchers := range selectors {
		selector := read.Selector{Start: start, End: end, Matchers: matchers, Exemplars: true, Charge: q.Charge}
		selection, err := q.DB.Select(q.ctx, selector)
		if err == nil {
			err = selection.Each(q.ctx, collect)
		}
		if err != nil {
			return nil, StorageError(q.ctx, err)
		}
	}
	slices.SortFunc(results, func(a, b exemplar.QueryResult) int { return labels.Compare(a.SeriesLabels, b.SeriesLabels) })
	return results, nil
}
