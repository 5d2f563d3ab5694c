package read

import (
	"context"
	"errors"

	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/head"
	"github.com/promtsd/promtsd/storage/table"
)

// SkipEmptyTime returns an instant before which the selector finds no point. Each
// call does little work and may stop short of the first point, so ask again from
// the answer until that no longer moves, or is past the selector's end.
// The selector's range must lie from 0 to format.MaxTime.
func (r *Reader) SkipEmptyTime(ctx context.Context, selector Selector) (int64, error) {
	via, err := r.finder(ctx)
	if err != nil {
		return 0, err
	}
	selector.End, err = via.firstStretch(ctx, selector.Start, selector.End)
	if err != nil {
		return 0, err
	}
	q, err := newSearch(ctx, r.sources, via, selector)
	if err != nil || q == nil {
		return selector.End + 1, err
	}
	// The head is read before the tiers, so that a flush hides nothing.
	hour := firstUnflushedHour(q)
	for _, from := range r.sources.Tiers {
		hour, err = from.FirstHour(ctx, q.metrics, selector.Start, hour)
		if err != nil {
			return 0, err
		}
	}
	if hour > selector.End {
		return selector.End + 1, nil
	}
	selector.Start = max(selector.Start, hour)
	if len(q.terms) == 0 {
		return selector.Start, nil
	}
	// The row may belong to another series of the same metric.
	selector.End = min(selector.End, format.DayEnd(hour))
	found, err := r.hasSeries(ctx, selector)
	if found {
		return selector.Start, nil
	}
	return selector.End + 1, err
}

// firstUnflushedHour returns the hour after the range if the head has no point in it.
func firstUnflushedHour(q *search) int64 {
	from := format.Base(q.selector.Start)
	first := format.Base(q.selector.End) + format.Hour
	for _, snapshot := range q.searchHead(head.AllSeries) {
		if snapshot.Last < from || snapshot.Earliest >= first {
			continue
		}
		snapshot.EachHour(func(base int64) {
			if base >= from {
				first = min(first, base)
			}
		})
	}
	return first
}

// hasSeries is a Select that stops at the first series.
func (r *Reader) hasSeries(ctx context.Context, selector Selector) (bool, error) {
	selector.LabelsOnly = true
	selector.Charge = func(series, _ int) error {
		if series > 0 {
			return table.ErrEnough
		}
		return nil
	}
	selection, err := r.Select(ctx, selector)
	if errors.Is(err, table.ErrEnough) {
		return true, nil
	}
	return err == nil && len(selection.Series) > 0, err
}
