package hbase

import (
	"bytes"
	"context"

	"github.com/tsuna/gohbase/pb"

	"github.com/promtsd/promtsd/internal/wire"
	"github.com/promtsd/promtsd/storage/table"
)

// swapsPerCall is small because a server syncs its log for each swap in turn.
const swapsPerCall = 128

// CompareAndSet implements table.Table.
func (t *Table) CompareAndSet(ctx context.Context, swaps []table.Swap) ([]bool, error) {
	held := make([]bool, len(swaps))
	var unapplied []int
	var keys [][]byte
	err := t.sender.run(ctx, batch{
		size:    len(swaps),
		key:     func(i int) []byte { return swaps[i].Key },
		prepare: probeConditions,
		encode: func(m *multi, to *conn, rows []routedRow) int {
			level := t.durability()
			n := 0
			for size := 0; n < min(len(rows), swapsPerCall) && size < callBytes; n++ {
				swap := &swaps[rows[n].i]
				group := m.newGroup(rows[n].region)
				size += len(swap.Key) + len(swap.Old) + len(swap.New)
				put := level.oneCell(pb.MutationProto_PUT, swap.Key, swap.Family, swap.Qualifier, swap.New)
				m.add(group, n, actionMutation, put)
				m.addRegionDefault(group, n, swap.Key)
				group.atomic = true
				if !to.manyConditions.Load() {
					m.condition = condition(swap)
					return 1
				}
				group.condition = condition(swap)
			}
			return n
		},
		accept: func(i int, o outcome) error {
			held[i] = o.applied
			if !o.applied {
				unapplied = append(unapplied, i)
				keys = append(keys, swaps[i].Key)
			}
			return nil
		},
	})
	if err != nil {
		return nil, err
	}
	// A swap also fails against its own earlier attempt, whose reply was lost.
	err = t.Get(ctx, keys, table.Filter{}, func(k int, row table.Row) error {
		swap := &swaps[unapplied[k]]
		for _, cell := range row.Cells {
			if cell.Family == swap.Family && bytes.Equal(cell.Qualifier, swap.Qualifier) {
				held[unapplied[k]] = bytes.Equal(cell.Value, swap.New)
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return held, nil
}

// probeConditions finds out whether a server knows of a condition for each
// group. One older than 2.4 would ignore it and write regardless, so the probe
// is a group with a condition and nothing to write.
func probeConditions(ctx context.Context, to *conn, held *region) error {
	if to.probed.Load() {
		return nil
	}
	var probe multi
	probe.newGroup(held).condition = condition(&table.Swap{Key: held.Start})
	// After an exception we ask again next time. One swap to a request is always safe.
	if err := to.sendMulti(ctx, &probe, 0); err != nil || probe.groupFailed {
		return err
	}
	to.manyConditions.Store(probe.conditionAnswered)
	to.probed.Store(true)
	return nil
}

// condition holds if the swap's cell has its old value. To HBase too, an empty
// value stands for an absent cell.
func condition(swap *table.Swap) *pb.Condition {
	const firstField = 1 // of a BinaryComparator, and of the comparable within it
	return &pb.Condition{
		Row:         present(swap.Key),
		Family:      present([]byte(swap.Family)),
		Qualifier:   present(swap.Qualifier),
		CompareType: pb.CompareType_EQUAL.Enum(),
		Comparator: &pb.Comparator{
			Name:                 new("org.apache.hadoop.hbase.filter.BinaryComparator"),
			SerializedComparator: wire.Append(nil, firstField, wire.Append(nil, firstField, swap.Old)),
		},
	}
}
