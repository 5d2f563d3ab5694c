// Package activity tells the guard which series are written in which hours, by any adapter.
package activity

import (
	"context"
	"fmt"

	"github.com/prometheus/prometheus/model/labels"

	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/head"
	"github.com/promtsd/promtsd/storage/index"
	"github.com/promtsd/promtsd/storage/journal"
	"github.com/promtsd/promtsd/storage/naming"
)

// batchSeries is how many series wait to be described at most.
const batchSeries = 8192

// Visitor hears of a series that has a point in the hour that begins at base.
type Visitor func(base int64, ls labels.Labels)

// Feed reads the head and the index. It is safe for concurrent use.
type Feed struct {
	Journal   *journal.Journal
	Head      *head.Head
	Index     *index.Index
	Describer *naming.Describer
}

// SeriesInUse counts the series that this adapter has seen written lately.
func (f *Feed) SeriesInUse() int { return f.Head.SeriesCount() }

// SeriesOfHours visits, perhaps more than once, each series to which an adapter
// has written in each of the hours, which ascend.
func (f *Feed) SeriesOfHours(ctx context.Context, bases []int64, visit Visitor) error {
	if err := f.Journal.Follow(ctx); err != nil {
		return err
	}
	var found []head.SeriesHour
	visitIfMany := func() error {
		if len(found) < batchSeries {
			return nil
		}
		batch := found
		found = found[:0]
		return f.VisitNamed(ctx, batch, visit)
	}
	for _, partition := range f.Head.Partitions() {
		for _, base := range bases {
			found = partition.InHour(found, base)
			if err := visitIfMany(); err != nil {
				return err
			}
		}
	}
	err := f.Index.AllOfHours(ctx, bases, func(base int64, id []byte) error {
		found = append(found, head.SeriesHour{ID: format.TSUID(id), Base: base})
		return visitIfMany()
	})
	if err != nil {
		return fmt.Errorf("read the index: %w", err)
	}
	return f.VisitNamed(ctx, found, visit)
}

// Arrivals visits the series to which other adapters have begun to write in an
// hour, since the last call. None are kept before the first call.
func (f *Feed) Arrivals(ctx context.Context, visit Visitor) error {
	return f.VisitNamed(ctx, f.Head.Arrivals(), visit)
}

// VisitNamed visits those of the series whose UIDs all have names.
func (f *Feed) VisitNamed(ctx context.Context, all []head.SeriesHour, visit Visitor) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	ids := make([]format.TSUID, len(all))
	for i, s := range all {
		ids[i] = s.ID
	}
	return f.Describer.Describe(ctx, ids, nil, func(i int, ls labels.Labels) error {
		if !ls.IsEmpty() {
			visit(all[i].Base, ls)
		}
		return nil
	})
}
