package hbase

import (
	"context"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/tsuna/gohbase/pb"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/promtsd/promtsd/internal/wire"
	"github.com/promtsd/promtsd/storage/table"
)

// mutationsPerCall keeps a request, at two actions a row, under the 5000 from
// which HBase warns or refuses.
const mutationsPerCall = 2000

// durability returns the level that the table's next write asks for.
func (t *Table) durability() *durability { return t.settings.durability(t.name) }

// Mutate implements table.Table.
func (t *Table) Mutate(ctx context.Context, mutations []table.Mutation) error {
	return t.mutate(ctx, mutations, typeDeleteColumn)
}

func (t *Table) mutate(ctx context.Context, mutations []table.Mutation, deleteType byte) error {
	for i := range mutations {
		if err := mutations[i].CheckLimits(); err != nil {
			return fmt.Errorf("HBase table %s: %w", t.name, err)
		}
	}
	return t.sender.run(ctx, batch{
		size: len(mutations),
		key:  func(i int) []byte { return mutations[i].Key },
		encode: func(m *multi, _ *conn, rows []routedRow) int {
			n, size := 0, 0
			for ; n < min(len(rows), mutationsPerCall) && size < callBytes; n++ {
				size += mutations[rows[n].i].Size()
			}
			m.cells = slices.Grow(m.cells, size)
			level := t.durability()
			manyRows := t.version.get().manyRowsAtomic()
			for item, row := range rows[:n] {
				mutation := &mutations[row.i]
				group := m.groupFor(item, row.region, mutation, manyRows)
				m.addCells(group, item, level.put, mutation.Key, mutation.Put, typePut)
				m.addCells(group, item, level.delete, mutation.Key, mutation.Delete, deleteType)
			}
			return n
		},
	})
}

// cellsPerAction is the most that HBase's guard against hot stores lets pass
// uncounted. Some releases never give back what they count against a batch that
// they refuse, and then refuse every client's wide puts.
const cellsPerAction = 100

// groupFor returns the group for a mutation, which is atomic if that takes several
// actions. Each group costs the server a sync, so rows share one where they can.
func (m *multi) groupFor(item int, r *region, mutation *table.Mutation, manyRowsAtomic bool) *group {
	putsAndDeletes := len(mutation.Put) > 0 && len(mutation.Delete) > 0
	atomic := putsAndDeletes || max(len(mutation.Put), len(mutation.Delete)) > cellsPerAction
	if last := m.lastGroupOf(r); last != nil {
		atomicIfShared := last.atomic || atomic
		if manyRowsAtomic || !atomicIfShared {
			last.atomic = atomicIfShared
			return last
		}
	}
	g := m.newGroup(r)
	g.atomic = atomic
	g.namesRow = atomic && !manyRowsAtomic
	m.addRegionDefault(g, item, mutation.Key)
	return g
}

// addCells adds puts or deletes, whose row the server takes from their cells.
// An action holds only their number.
func (m *multi) addCells(last *group, item int, header, key []byte, cells []table.Cell, kind byte) {
	const mutationRow, mutationCellCount = 1, 8
	for len(cells) > 0 { // A delete with no cells would take the whole row.
		count := min(len(cells), cellsPerAction)
		mutation := append(make([]byte, 0, 16), header...)
		mutation = append(mutation, wire.VarintTag(mutationCellCount))
		mutation = protowire.AppendVarint(mutation, uint64(count))
		if last.namesRow {
			mutation = wire.Append(mutation, mutationRow, key)
		}
		m.add(last, item, actionMutation, mutation)
		for i := range count {
			m.cells = appendCell(m.cells, key, &cells[i], kind)
		}
		cells = cells[count:]
	}
}

// DeleteRanges implements table.Table. HBase has no such call, so it lists the
// rows and hides each family up to the newest cell seen in it.
func (t *Table) DeleteRanges(ctx context.Context, ranges []table.Range) error {
	var deletes []table.Mutation
	flush := func() error {
		err := t.mutate(ctx, deletes, typeDeleteFamily)
		deletes = deletes[:0]
		return err
	}
	err := t.Scan(ctx, ranges, table.Filter{KeysOnly: true, DeletedGaps: true}, func(row table.Row) error {
		var families []table.Cell
		for _, cell := range row.Cells {
			if len(families) == 0 || families[len(families)-1].Family != cell.Family {
				families = append(families, table.Cell{Family: cell.Family})
			}
			family := &families[len(families)-1]
			family.Timestamp = max(family.Timestamp, cell.Timestamp)
		}
		deletes = append(deletes, table.Mutation{Key: slices.Clone(row.Key), Delete: families})
		if len(deletes) < callsPerServer*mutationsPerCall {
			return nil
		}
		return flush()
	})
	if err != nil {
		return err
	}
	return flush()
}

// present keeps an empty field in its message, which nil would leave out.
func present(b []byte) []byte {
	if b == nil {
		return []byte{}
	}
	return b
}

// Increment implements table.Table.
func (t *Table) Increment(ctx context.Context, key []byte, family string, qualifier []byte, by int64) (int64, error) {
	amount := binary.BigEndian.AppendUint64(nil, uint64(by))
	// A server applies an increment apart from its batch, where no empty put can
	// raise its level. So it leaves that to the cluster, unless a table's settings are in the way.
	level := t.durability()
	if level == syncWAL {
		level = clusterWAL
	}
	increment := level.oneCell(pb.MutationProto_INCREMENT, key, family, qualifier, amount)
	var sum int64
	err := t.sender.run(ctx, batch{
		size: 1,
		key:  func(int) []byte { return key },
		encode: func(m *multi, _ *conn, rows []routedRow) int {
			m.add(m.group(rows[0].region), 0, actionMutation, increment)
			return 1
		},
		accept: func(_ int, o outcome) error {
			_, _, value, _, err := cutCell(o.cells)
			if err != nil || len(value) != 8 {
				return fmt.Errorf("HBase table %s: an increment returned no sum", t.name)
			}
			sum = int64(binary.BigEndian.Uint64(value))
			return nil
		},
	})
	return sum, err
}
