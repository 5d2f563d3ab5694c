package storage

import (
	"context"

	"github.com/prometheus/prometheus/model/labels"

	"github.com/promtsd/promtsd/storage/format"
)

// Deleted counts what a deletion removed, or would.
type Deleted struct {
	Series, Samples int
	// Some holds up to MaxDeletedShown of the series.
	Some []labels.Labels
}

// MaxDeletedShown bounds Deleted.Some.
const MaxDeletedShown = 20

// Delete removes the selected samples and exemplars, unflushed ones included.
// Deletions go through the journal like points, one for each row, so they are as
// durable and take their turn among writes. The index still lists the series.
func (db *DB) Delete(ctx context.Context, selector Selector, dryRun bool) (Deleted, error) {
	const batchDeletions = 10_000
	var deleted Deleted
	if db.options.ReadOnly && !dryRun {
		return deleted, ErrReadOnly
	}
	selection, err := db.Select(ctx, selector)
	if err != nil {
		return deleted, err
	}
	start, end := selection.selector.Start, selection.selector.End
	var batch Batch
	err = selection.each(ctx, (*Stored).decodeAll, func(m Match, run *format.Run) error {
		if deleted.Series++; deleted.Series <= MaxDeletedShown {
			deleted.Some = append(deleted.Some, m.Labels)
		}
		row := int64(-1)
		for _, p := range run.Points {
			if p.Kind != format.Exemplar {
				deleted.Samples++
			}
			if base := format.Base(p.T); base != row && !dryRun {
				row = base
				deletion := format.Point{Kind: format.Deletion, T: max(base, start), Bits: uint64(min(base+format.Hour-1, end))}
				batch.Add(db.journal.Series(nil, m.ID)[0], deletion, nil)
			}
		}
		if batch.Len() < batchDeletions {
			return nil
		}
		defer batch.Reset()
		return db.Append(&batch)
	})
	if err != nil || dryRun {
		return deleted, err
	}
	return deleted, db.Append(&batch)
}
