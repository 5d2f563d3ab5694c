package read

import (
	"context"
	"slices"
	"unsafe"

	"github.com/promtsd/promtsd/internal/memlimit"
	"github.com/promtsd/promtsd/internal/sets"
	"github.com/promtsd/promtsd/storage/naming"
	"github.com/promtsd/promtsd/storage/uid"
	"github.com/promtsd/promtsd/translate"
)

// nameSize is what a name takes in a list.
func nameSize(name *string) int { return int(unsafe.Sizeof(*name)) + len(*name) }

// lookUp returns the sorted UIDs of those names that have one.
func lookUp(ctx context.Context, uids *uid.Table, kind uid.Kind, names ...string) ([]uint64, error) {
	ids, err := uids.Lookup(ctx, kind, names)
	return slices.DeleteFunc(sets.Sorted(ids), func(id uint64) bool { return id == 0 }), err
}

// keepAccepted returns the UIDs whose names meet a condition.
func keepAccepted(
	ctx context.Context, uids *uid.Table, kind uid.Kind, ids []uint64, condition translate.Condition,
) ([]uint64, error) {
	kept := make([]uint64, 0, len(ids))
	for some := range slices.Chunk(ids, naming.MaxNames) {
		names, err := uids.Names(ctx, kind, some)
		if err != nil {
			return nil, err
		}
		for i, name := range names {
			// A UID with no name stays in, so that the result can warn of it.
			if name == "" || condition.Accepts(name) {
				kept = append(kept, some[i])
			}
		}
	}
	return kept, nil
}

// sortedNames returns the union of the UIDs' names and some others.
func sortedNames(ctx context.Context, uids *uid.Table, kind uid.Kind, ids []uint64, others []string) ([]string, error) {
	all := make([]string, 0, len(ids)+len(others))
	for some := range slices.Chunk(ids, naming.MaxNames) {
		names, err := uids.Names(ctx, kind, some)
		if err != nil {
			return nil, err
		}
		if err := memlimit.Hold(ctx, sizeOf(names, nameSize)); err != nil {
			return nil, err
		}
		all = append(all, names...)
	}
	all = sets.Sorted(append(all, others...))
	return slices.DeleteFunc(all, func(name string) bool { return name == "" }), nil
}
