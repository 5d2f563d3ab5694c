package uid

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"maps"
	"slices"

	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/table"
)

// ErrMismatch reports a UID table that is not the one with which the data was written.
var ErrMismatch = errors.New("the UID table does not match the data")

// Identity tells a UID table from its own past and from any other. The zero value fits every table.
type Identity struct {
	// Counters and Names are in the order of Kinds.
	Counters [len(Kinds)]uint64 `json:"counters"`
	// Names holds the CRC-32 of the stored names of a few UIDs.
	Names [len(Kinds)]map[uint64]uint32 `json:"names"`
}

// Empty reports whether the identity is that of a table with no counted UID.
func (i Identity) Empty() bool { return i.Counters == [len(Kinds)]uint64{} }

// Identity reads the table's identity.
func (t *Table) Identity(ctx context.Context) (Identity, error) {
	usage, err := t.Usage(ctx)
	if err != nil {
		return Identity{}, err
	}
	var identity Identity
	for _, kind := range Kinds {
		identity.Counters[kind] = usage[kind].Used
		identity.Names[kind], err = t.checksums(ctx, kind, landmarks(usage[kind].Used))
		if err != nil {
			return Identity{}, err
		}
	}
	return identity, nil
}

// landmarks picks the last few UIDs, where two copies of a table part. It adds ever
// sparser ones before them, since a writer that loses a race leaves a block unnamed.
func landmarks(last uint64) []uint64 {
	const dense = 4
	var ids []uint64
	for back := range min(last, dense) {
		ids = append(ids, last-back)
	}
	for back := uint64(dense); back != 0 && back < last; back *= dense {
		ids = append(ids, last-back)
	}
	return ids
}

// checksums reads past the cache, and leaves out the UIDs that have no name.
func (t *Table) checksums(ctx context.Context, kind Kind, ids []uint64) (map[uint64]uint32, error) {
	keys := make([][]byte, len(ids))
	for i, id := range ids {
		keys[i] = format.AppendUID(nil, id, t.Width(kind))
	}
	sums := map[uint64]uint32{}
	err := t.rows.Get(ctx, keys, table.Filter{Family: ReverseFamily}, func(i int, row table.Row) error {
		name := column(row, kind)
		if len(name) > 0 {
			sums[ids[i]] = crc32.ChecksumIEEE(name)
		}
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("look up %s names: %w", kind, err)
	}
	return sums, nil
}

// Renamed describes the identity's UIDs that have another name in this table. Those with
// none are left out: stock can delete a name, and below the counter its UID is never reused.
func (t *Table) Renamed(ctx context.Context, identity Identity) ([]string, error) {
	var renamed []string
	for _, kind := range Kinds {
		ids := slices.Sorted(maps.Keys(identity.Names[kind]))
		sums, err := t.checksums(ctx, kind, ids)
		if err != nil {
			return nil, err
		}
		for _, id := range ids {
			sum, named := sums[id]
			if named && sum != identity.Names[kind][id] {
				renamed = append(renamed, fmt.Sprintf("%s UID %d", kind, id))
			}
		}
	}
	return renamed, nil
}

// Verify returns ErrMismatch, and stops Assign for good, unless the table is the one of an
// identity taken earlier. It allows for the given number of renames by stock's tools.
func (t *Table) Verify(ctx context.Context, earlier Identity, renames int) error {
	for _, kind := range Kinds {
		t.spaces[kind].saw(earlier.Counters[kind])
	}
	if _, err := t.Usage(ctx); err != nil {
		return err
	}
	renamed, err := t.Renamed(ctx, earlier)
	if err != nil {
		return err
	}
	if len(renamed) > renames {
		t.halt(fmt.Errorf("%w: %s has another name than it had, so this is another site's table", ErrMismatch, renamed[0]))
	}
	return t.Mismatch()
}

// Lost returns those of the UIDs that have no name and that the table may yet give out.
func (t *Table) Lost(ctx context.Context, kind Kind, ids []uint64) ([]uint64, error) {
	usage, err := t.Usage(ctx)
	if err != nil {
		return nil, err
	}
	var open []uint64
	for _, id := range ids {
		if usage[kind].Random || id > usage[kind].Used {
			open = append(open, id)
		}
	}
	named, err := t.checksums(ctx, kind, open)
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(open, func(id uint64) bool {
		_, found := named[id]
		return found
	}), nil
}

// Mismatch returns why the table assigns no more, or nil.
func (t *Table) Mismatch() error {
	cause := t.mismatch.Load()
	if cause == nil {
		return nil
	}
	return *cause
}

// halt is final, because a counter that catches up has given its UIDs to other names.
func (t *Table) halt(cause error) { t.mismatch.CompareAndSwap(nil, &cause) }

// observe takes in a counter. floor is what it was known to have reached before it was read.
func (t *Table) observe(kind Kind, counter, floor uint64) {
	if counter < floor {
		t.halt(fmt.Errorf("%w: its %s counter is at %d but had reached %d, so it is an older copy or another site's",
			ErrMismatch, kind, counter, floor))
	}
	t.spaces[kind].saw(counter)
}

// saw never lowers the counter, since the replies to concurrent reads come in any order.
func (s *space) saw(counter uint64) {
	for {
		known := s.used.Load()
		if counter <= known {
			return
		}
		swapped := s.used.CompareAndSwap(known, counter)
		if swapped {
			return
		}
	}
}

// mayAssign refuses once UIDs could be given twice.
func (t *Table) mayAssign() error {
	cause := t.Mismatch()
	if cause == nil {
		return nil
	}
	return fmt.Errorf("%w; restore all five tables from one backup, and restart promtsd", cause)
}
