package write

import (
	"context"

	"github.com/prometheus/prometheus/model/labels"

	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/head"
	"github.com/promtsd/promtsd/storage/health"
	"github.com/promtsd/promtsd/storage/journal"
	"github.com/promtsd/promtsd/storage/read"
)

// MaxDeletedShown bounds Deleted.Some.
const MaxDeletedShown = 20

// batchDeletions is how many deletions are appended together.
const batchDeletions = 10_000

// Deleted counts what a deletion removed, or would.
type Deleted struct {
	Series, Samples int
	// Some holds up to MaxDeletedShown of the series.
	Some []labels.Labels
}

func (d *Deleted) count(series labels.Labels, points []format.Point) {
	d.Series++
	if len(d.Some) < MaxDeletedShown {
		d.Some = append(d.Some, series)
	}
	for _, p := range points {
		if p.Kind != format.Exemplar {
			d.Samples++
		}
	}
}

// Delete removes the selected samples and exemplars, unflushed ones included.
// Deletions go through the journal like points, one for each row, so they are as
// durable and take their turn among writes. The index still lists the series.
func (w *Writer) Delete(ctx context.Context, selector read.Selector, dryRun bool) (Deleted, error) {
	var deleted Deleted
	if w.options.Catalog.ReadOnly() && !dryRun {
		return deleted, health.ErrReadOnly
	}
	selection, err := w.options.Reader.Select(ctx, selector)
	if err != nil {
		return deleted, err
	}
	start, end := selection.Range()
	var batch journal.Batch
	err = selection.EachWithExemplars(ctx, func(m read.Match, run *format.Run) error {
		deleted.count(m.Labels, run.Points)
		if dryRun {
			return nil
		}
		addDeletions(&batch, w.options.Head.Series(nil, m.ID)[0], run.Points, start, end)
		if batch.Len() < batchDeletions {
			return nil
		}
		defer batch.Reset()
		return w.Append(&batch)
	})
	if err != nil || dryRun {
		return deleted, err
	}
	return deleted, w.Append(&batch)
}

// addDeletions deletes from start to end in each hour in which the series has a point.
func addDeletions(batch *journal.Batch, series head.Series, points []format.Point, start, end int64) {
	previous := int64(-1)
	for _, p := range points {
		base := format.Base(p.T)
		if base == previous {
			continue
		}
		previous = base
		last := min(base+format.Hour-1, end)
		batch.Add(series, format.Point{Kind: format.Deletion, T: max(base, start), Bits: uint64(last)}, nil)
	}
}
