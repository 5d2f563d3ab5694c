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
// flush carried the row's points into new records, with its own ticket. So they stay
// in the head, in their turn among later writes, and every flush tries the row again.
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
	case plan.checkpoint.Plan.isFormat1():
		return errors.Join(why, errFormat1)
	case len(plan.refused) == MaxSetAside:
		return fmt.Errorf("more than %d rows are refused: %w", MaxSetAside, why)
	default:
		plan.refused = append(plan.refused, RefusedRow{Key: bytes.Clone(key), Why: why.Error()})
	}
	return nil
}

// IsRefused reports a row that Refuse has noted. One that is being dropped counts, since its old cells must stay.
func (plan *Plan) IsRefused(key []byte) bool {
	carried := slices.ContainsFunc(plan.refused, func(row RefusedRow) bool { return bytes.Equal(row.Key, key) })
	return carried || containsKey(plan.dropped, key)
}

// carryRefused commits the planned points of the refused rows again.
func (plan *Plan) carryRefused(ctx context.Context) error {
	batch, err := plan.refusedPoints()
	if err != nil {
		return err
	}
	defer plan.partition.follower.applyCommitted()
	carrier := newWriter(plan.partition.journal, carriers)
	if err := carrier.writeAlone(ctx, batch, plan.checkpoint.Plan.Fence); err != nil {
		return fmt.Errorf("carry the points of refused rows: %w", err)
	}
	return nil
}

func (plan *Plan) refusedPoints() (*Batch, error) {
	options := &plan.partition.journal.options
	var batch Batch
	var run format.Run
	for _, row := range plan.refused {
		id, base, _ := options.Layout.ParseKey(nil, row.Key)
		run.Reset()
		if ok := plan.points.ReadSeries(format.TSUID(id), &run); !ok {
			return nil, ErrSuperseded
		}
		series := options.Head.Series(nil, format.TSUID(id))[0]
		for _, point := range run.Points {
			if format.Base(point.T) == base {
				batch.Add(series, point, run.BlobOf(point))
			}
		}
	}
	return &batch, nil
}
