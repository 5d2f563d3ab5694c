package journal

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/promtsd/promtsd/storage/format"
)

// RefusedRow is a row that the store would not let the last flush write. That
// flush carried the row's points into new records, with its horizon as their
// ticket. So they stay in the view, in their place among later writes, and every
// flush tries the row again.
type RefusedRow struct {
	Key []byte `json:"key"`
	Why string `json:"why"`
}

// Refuse notes a row that the store will not write, so that the plan can finish without it.
func (plan *Plan) Refuse(key []byte, why error) error {
	switch {
	case plan.IsRefused(key):
	case plan.options.drops(key):
		plan.dropped = append(plan.dropped, bytes.Clone(key))
	case plan.checkpoint.Plan.Horizon == 0:
		return errors.Join(why, errFormat1)
	case len(plan.refused) == MostSetAside:
		return fmt.Errorf("more than %d rows are refused: %w", MostSetAside, why)
	default:
		plan.refused = append(plan.refused, RefusedRow{Key: bytes.Clone(key), Why: why.Error()})
	}
	return nil
}

// IsRefused reports a row that Refuse has noted. One that is being dropped counts, since its old cells must stay.
func (plan *Plan) IsRefused(key []byte) bool {
	carried := slices.ContainsFunc(plan.refused, func(row RefusedRow) bool { return bytes.Equal(row.Key, key) })
	return carried || slices.ContainsFunc(plan.dropped, func(dropped []byte) bool { return bytes.Equal(dropped, key) })
}

// carry commits the planned points of the refused rows again.
func (plan *Plan) carry(ctx context.Context) error {
	p, j := plan.partition, plan.partition.journal
	var batch Batch
	var run format.Run
	for _, row := range plan.refused {
		id, base, _ := j.options.Layout.ParseKey(nil, row.Key)
		unflushed := j.Unflushed(format.TSUID(id))
		// The plan numbers the records as they were under its checkpoint.
		if p.current().version() != plan.checkpoint.version() {
			return ErrSuperseded
		}
		run.Reset()
		unflushed.read(&run, plan.included)
		series := j.Series(nil, unflushed.ID)[0]
		for _, point := range run.Points {
			if format.Base(point.T) == base {
				batch.Add(series, point, run.BlobOf(point))
			}
		}
	}
	batch.encode()
	defer p.applyCommitted()
	carrier := &writer{journal: j, id: newWriterID(carriers), records: make([]draft, len(j.partitions))}
	for rest := (&waiter{batch: &batch, blocks: batch.blocks}); len(rest.blocks) > 0; {
		carrier.draft([]*waiter{rest})
		if err := carrier.put(ctx, plan.checkpoint.Plan.Horizon); err != nil {
			return fmt.Errorf("carry the points of refused rows: %w", err)
		}
		carrier.records[p.number].parts = nil
	}
	return nil
}
