package catalog

import (
	"context"
	"sync/atomic"

	"github.com/promtsd/promtsd/storage/table"
)

// optionalTable reads as empty until it is known to exist.
type optionalTable struct {
	table.Table
	exists *atomic.Bool
}

func (t optionalTable) Get(
	ctx context.Context, keys [][]byte, filter table.Filter, visit func(int, table.Row) error,
) error {
	if !t.exists.Load() {
		return nil
	}
	return t.Table.Get(ctx, keys, filter, visit)
}

func (t optionalTable) Scan(
	ctx context.Context, ranges []table.Range, filter table.Filter, visit func(table.Row) error,
) error {
	if !t.exists.Load() {
		return nil
	}
	return t.Table.Scan(ctx, ranges, filter, visit)
}
