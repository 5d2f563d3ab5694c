package memory

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"math"
	"slices"

	"github.com/promtsd/promtsd/storage/table"
)

// handle names a table that may not exist yet.
type handle struct {
	store *Store
	name  string
}

func (h *handle) put(r *row, c table.Cell) {
	if h.store.options.ArrivalOrder || !r.hides(c) {
		r.put(c)
	}
}

func (h *handle) Mutate(ctx context.Context, mutations []table.Mutation) error {
	for i := range mutations {
		if err := mutations[i].CheckLimits(); err != nil {
			return err
		}
	}
	now := h.store.now()
	return h.store.use(ctx, h.name, func(t *rows) {
		for _, m := range mutations {
			r := t.open(m.Key)
			for _, c := range m.Delete {
				c.Timestamp = cmp.Or(c.Timestamp, now)
				if h.store.options.ArrivalOrder {
					c.Timestamp = math.MaxInt64
				}
				r.deleteColumn(c)
			}
			for _, c := range m.Put {
				c.Timestamp = cmp.Or(c.Timestamp, now)
				h.put(r, c)
			}
		}
	})
}

func (h *handle) Get(ctx context.Context, keys [][]byte, filter table.Filter, visit func(int, table.Row) error) error {
	found := make([]table.Row, len(keys))
	err := h.store.use(ctx, h.name, func(t *rows) {
		for i, key := range keys {
			if at, exists := t.search(key); exists {
				found[i] = t.sorted[at].read(filter)
			}
		}
	})
	for i := 0; err == nil && i < len(found); i++ {
		if len(found[i].Cells) > 0 {
			err = visit(i, found[i])
		}
	}
	return err
}

// Scan takes the lock for one row at a time, so that like HBase's it is no snapshot.
func (h *handle) Scan(ctx context.Context, ranges []table.Range, filter table.Filter, visit func(table.Row) error) error {
	for _, rest := range ranges {
		for {
			next, err := h.first(ctx, rest, filter)
			if err != nil {
				return err
			}
			if len(next.Cells) == 0 {
				break
			}
			if err := visit(next); err != nil {
				return err
			}
			rest.Start = append(slices.Clip(next.Key), 0)
		}
	}
	return nil
}

// first returns the first row in a range that passes the filter, or one with no cells.
func (h *handle) first(ctx context.Context, span table.Range, filter table.Filter) (found table.Row, err error) {
	err = h.store.use(ctx, h.name, func(t *rows) {
		for _, r := range t.within(span) {
			found = r.read(filter)
			if len(found.Cells) > 0 {
				return
			}
		}
	})
	return found, err
}

func (h *handle) DeleteRanges(ctx context.Context, ranges []table.Range) error {
	return h.store.use(ctx, h.name, func(t *rows) {
		for _, span := range ranges {
			for _, r := range t.within(span) {
				r.deleteAll()
			}
		}
	})
}

func (h *handle) Increment(ctx context.Context, key []byte, family string, qualifier []byte, by int64) (int64, error) {
	sum, now := by, h.store.now()
	err := h.store.use(ctx, h.name, func(t *rows) {
		r := t.open(key)
		old := r.cell(family, qualifier)
		if len(old.Value) == 8 {
			sum += int64(binary.BigEndian.Uint64(old.Value))
		}
		value := binary.BigEndian.AppendUint64(nil, uint64(sum))
		h.put(r, table.Cell{Family: family, Qualifier: qualifier, Value: value, Timestamp: max(now, old.Timestamp+1)})
	})
	return sum, err
}

func (h *handle) CompareAndSet(ctx context.Context, swaps []table.Swap) ([]bool, error) {
	held, now := make([]bool, len(swaps)), h.store.now()
	err := h.store.use(ctx, h.name, func(t *rows) {
		for i, swap := range swaps {
			r := t.open(swap.Key)
			old := r.cell(swap.Family, swap.Qualifier)
			if bytes.Equal(old.Value, swap.Old) {
				timestamp := max(now, old.Timestamp)
				h.put(r, table.Cell{Family: swap.Family, Qualifier: swap.Qualifier, Value: swap.New, Timestamp: timestamp})
			}
			held[i] = bytes.Equal(old.Value, swap.Old) || bytes.Equal(old.Value, swap.New)
		}
	})
	return held, err
}
