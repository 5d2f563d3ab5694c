package uid

import (
	"context"
	"encoding/binary"
	"fmt"
	"math"
	"sync/atomic"

	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/table"
)

// counterRow holds, for each kind, the last UID that was given out.
const counterRow = "\x00"

// Usage says how full a UID space is.
type Usage struct {
	Kind           Kind
	Width          int
	Used, Capacity uint64
	// Random UIDs are not counted, so Used leaves them out.
	Random bool
}

// counters follows the stored counters. It halts once the table is not the one
// with which the data was written, since that would give a UID to a second name.
type counters struct {
	rows          table.Table
	layout        format.Layout
	randomMetrics bool

	// highest is the highest value that each counter is known to have had.
	highest  [len(Kinds)]atomic.Uint64
	haltedBy atomic.Pointer[error]
}

// usage goes by what is known, without a read.
func (c *counters) usage(kind Kind) Usage {
	width := kind.widthIn(c.layout)
	capacity := min(uint64(math.MaxUint64)>>(64-8*width), math.MaxInt64)
	return Usage{
		Kind:     kind,
		Width:    width,
		Capacity: capacity,
		Used:     min(c.highest[kind].Load(), capacity),
		Random:   kind == Metric && c.randomMetrics,
	}
}

// refresh reads the counters.
func (c *counters) refresh(ctx context.Context) error {
	var floors, stored [len(Kinds)]uint64
	for _, kind := range Kinds {
		floors[kind] = c.highest[kind].Load()
	}
	err := c.rows.Get(ctx, [][]byte{[]byte(counterRow)}, table.Filter{Family: ForwardFamily}, func(_ int, row table.Row) error {
		for _, kind := range Kinds {
			if value := column(row, kind); len(value) == 8 {
				stored[kind] = binary.BigEndian.Uint64(value)
			}
		}
		return nil
	})
	if err != nil {
		return fmt.Errorf("read the UID counters: %w", err)
	}
	for _, kind := range Kinds {
		c.observe(kind, stored[kind], floors[kind])
	}
	return nil
}

// reserve takes count UIDs from the counter whose usage was last seen, and returns the last.
func (c *counters) reserve(ctx context.Context, seen Usage, count uint64) (last uint64, err error) {
	sum, err := c.rows.Increment(ctx, []byte(counterRow), ForwardFamily, []byte(seen.Kind.String()), int64(count))
	if err != nil {
		return 0, err
	}
	last = uint64(sum)
	c.observe(seen.Kind, last-count, seen.Used)
	if err := c.mayAssign(); err != nil {
		return 0, err
	}
	c.raise(seen.Kind, last)
	return last, nil
}

// observe takes in a counter. floor is what it was known to have reached before it was read.
func (c *counters) observe(kind Kind, counter, floor uint64) {
	if counter < floor {
		c.halt(fmt.Errorf("%w: its %s counter is at %d but had reached %d, so it is an older copy or another site's",
			ErrMismatch, kind, counter, floor))
	}
	c.raise(kind, counter)
}

// raise never lowers the counter, since the replies to concurrent reads come in any order.
func (c *counters) raise(kind Kind, counter uint64) {
	for {
		known := c.highest[kind].Load()
		if counter <= known {
			return
		}
		swapped := c.highest[kind].CompareAndSwap(known, counter)
		if swapped {
			return
		}
	}
}

// halt is final, because a counter that catches up has given its UIDs to other names.
func (c *counters) halt(cause error) { c.haltedBy.CompareAndSwap(nil, &cause) }

// mismatch returns the cause of the halt, or nil.
func (c *counters) mismatch() error {
	cause := c.haltedBy.Load()
	if cause == nil {
		return nil
	}
	return *cause
}

// mayAssign refuses once UIDs could be given twice.
func (c *counters) mayAssign() error {
	cause := c.mismatch()
	if cause == nil {
		return nil
	}
	return fmt.Errorf("%w; restore all five tables from one backup, and restart promtsd", cause)
}
