package embedded

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/promtsd/promtsd/storage/table"
)

// put adds a cell of the row whose encoded form is shared.
func put(b *pebble.Batch, shared []byte, cell table.Cell, now int64) error {
	var space [binary.MaxVarintLen64]byte
	timestamp := binary.AppendUvarint(space[:0], uint64(cmp.Or(cell.Timestamp, now)))
	op := b.SetDeferred(len(shared)+len(cell.Family)+1+len(cell.Qualifier), len(timestamp)+len(cell.Value))
	appendColumn(append(op.Key[:0], shared...), cell.Family, cell.Qualifier)
	copy(op.Value, timestamp)
	copy(op.Value[len(timestamp):], cell.Value)
	return op.Finish()
}

// change commits the batch that fill makes.
func (t *rows) change(ctx context.Context, fill func(b *pebble.Batch, prefix byte) error) error {
	return t.use(ctx, func(prefix byte) error {
		return t.store.write(func(b *pebble.Batch) error { return fill(b, prefix) })
	})
}

func (t *rows) Mutate(ctx context.Context, mutations []table.Mutation) error {
	// The store keeps to HBase's limits, so that both take the same data.
	for i := range mutations {
		if err := mutations[i].CheckLimits(); err != nil {
			return err
		}
	}
	now := time.Now().UnixMilli()
	return t.change(ctx, func(b *pebble.Batch, prefix byte) error {
		var shared, key []byte
		for _, m := range mutations {
			shared = appendRow(shared[:0], prefix, m.Key)
			for _, cell := range m.Delete {
				key = appendColumn(append(key[:0], shared...), cell.Family, cell.Qualifier)
				if err := b.Delete(key, nil); err != nil {
					return err
				}
			}
			for _, cell := range m.Put {
				if err := put(b, shared, cell, now); err != nil {
					return err
				}
			}
		}
		return nil
	})
}

func (t *rows) DeleteRanges(ctx context.Context, ranges []table.Range) error {
	return t.use(ctx, func(prefix byte) error {
		var spans []pebble.KeyRange
		err := t.store.write(func(b *pebble.Batch) error {
			for _, r := range ranges {
				if lower, upper := bounds(prefix, r); bytes.Compare(lower, upper) < 0 {
					spans = append(spans, pebble.KeyRange{Start: lower, End: upper})
					if err := b.DeleteRange(lower, upper, nil); err != nil {
						return err
					}
				}
			}
			return nil
		})
		// Transient rows go with the compactions that their own traffic causes.
		if err != nil || prefix >= transientPrefix {
			return err
		}
		return t.store.reclaim(ctx, spans)
	})
}

// update sets a cell to what next makes of its value, unless that is nil.
// The caller holds swapping until the batch is committed.
func (t *rows) update(b *pebble.Batch, prefix byte, key []byte, cell table.Cell, next func(old []byte) []byte) error {
	shared := appendRow(nil, prefix, key)
	stored, closer, err := t.store.db.Get(appendColumn(shared, cell.Family, cell.Qualifier))
	switch {
	case errors.Is(err, pebble.ErrNotFound):
		cell.Value = next(nil)
	case err != nil:
		return err
	default:
		_, size := binary.Uvarint(stored)
		cell.Value = next(stored[max(size, 0):])
		if err := closer.Close(); err != nil {
			return err
		}
	}
	if cell.Value == nil {
		return nil
	}
	if err := (&table.Mutation{Key: key, Put: []table.Cell{cell}}).CheckLimits(); err != nil {
		return err
	}
	return put(b, shared, cell, time.Now().UnixMilli())
}

func (t *rows) Increment(ctx context.Context, key []byte, family string, qualifier []byte, by int64) (int64, error) {
	t.store.swapping.Lock()
	defer t.store.swapping.Unlock()
	sum := by
	err := t.change(ctx, func(b *pebble.Batch, prefix byte) error {
		return t.update(b, prefix, key, table.Cell{Family: family, Qualifier: qualifier}, func(old []byte) []byte {
			if len(old) == 8 {
				sum += int64(binary.BigEndian.Uint64(old))
			}
			return binary.BigEndian.AppendUint64(nil, uint64(sum))
		})
	})
	return sum, err
}

func (t *rows) CompareAndSet(ctx context.Context, swaps []table.Swap) ([]bool, error) {
	t.store.swapping.Lock()
	defer t.store.swapping.Unlock()
	swapped := make([]bool, len(swaps))
	err := t.change(ctx, func(b *pebble.Batch, prefix byte) error {
		for i, swap := range swaps {
			cell := table.Cell{Family: swap.Family, Qualifier: swap.Qualifier}
			err := t.update(b, prefix, swap.Key, cell, func(old []byte) []byte {
				// Writing a value that is there already makes sure that it is synced.
				swapped[i] = bytes.Equal(old, swap.Old) || bytes.Equal(old, swap.New)
				if !swapped[i] {
					return nil
				}
				return append([]byte{}, swap.New...)
			})
			if err != nil {
				return err
			}
		}
		return nil
	})
	return swapped, err
}
