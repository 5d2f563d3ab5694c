package uid

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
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
		identity.Names[kind], err = t.spaces[kind].checksums(ctx, landmarks(usage[kind].Used))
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

// Renamed describes the identity's UIDs that have another name in this table. Those with
// none are left out: stock can delete a name, and below the counter its UID is never reused.
func (t *Table) Renamed(ctx context.Context, identity Identity) ([]string, error) {
	var renamed []string
	for _, kind := range Kinds {
		ids := slices.Sorted(maps.Keys(identity.Names[kind]))
		sums, err := t.spaces[kind].checksums(ctx, ids)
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
		t.counters.raise(kind, earlier.Counters[kind])
	}
	if err := t.counters.refresh(ctx); err != nil {
		return err
	}
	renamed, err := t.Renamed(ctx, earlier)
	if err != nil {
		return err
	}
	if len(renamed) > renames {
		t.counters.halt(fmt.Errorf("%w: %s has another name than it had, so this is another site's table",
			ErrMismatch, renamed[0]))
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
	named, err := t.spaces[kind].checksums(ctx, open)
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(open, func(id uint64) bool {
		_, found := named[id]
		return found
	}), nil
}
