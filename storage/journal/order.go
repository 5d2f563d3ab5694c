package journal

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/promtsd/promtsd/storage/control"
	"github.com/promtsd/promtsd/storage/head"
	"github.com/promtsd/promtsd/storage/table"
)

// Writes are ordered by tickets. A commit that begins after another was
// acknowledged has a higher ticket, whatever any clock says.
//
// Tickets order only the records in the head. A commit that lands after a flush
// has moved later ones to rows would override them. So a flush first takes a
// ticket of its own, and raises the partition's fence to it. A record below the
// fence that the flush did not take is void. A writer reads the fence after each
// commit, and commits again if it may be void.

// maxTicket leaves the counter room. A record with a higher ticket is damaged.
const maxTicket head.Ticket = 1 << 62

// fence is what a partition's flushes tell those who come after them.
type fence struct {
	Ticket   head.Ticket `json:"horizon,omitempty"`
	Reserved reservation `json:"reserved,omitzero"`
}

type fences map[byte]fence // by partition

// order hands out tickets and keeps the fences.
type order interface {
	// nextTicket returns one above every one that was handed out or seen.
	nextTicket(ctx context.Context) (head.Ticket, error)
	// saw notes a ticket that was read from the table, and highest returns the highest known.
	saw(ticket head.Ticket)
	highest() head.Ticket
	readFences(ctx context.Context) (fences, error)
	// changeFence returns the fence as it is after the change.
	changeFence(ctx context.Context, partition byte, change func(*fence)) (fence, error)
	leaveFormat1(ctx context.Context) error
}

func newOrder(rows table.Table, options Options) order {
	if options.Traits.SingleProcess {
		return &localOrder{}
	}
	return &sharedOrder{
		rows: rows, fences: control.Record[fences]{Rows: rows, Key: control.FenceRow},
		clock: options.Clock, format1: options.Format1,
	}
}

// highestTicket is the highest that this adapter knows of.
type highestTicket struct{ value atomic.Int64 }

func (h *highestTicket) highest() head.Ticket { return head.Ticket(h.value.Load()) }

func (h *highestTicket) next() head.Ticket { return head.Ticket(h.value.Add(1)) }

func (h *highestTicket) saw(ticket head.Ticket) {
	for raised := false; !raised; {
		known := h.highest()
		raised = known >= ticket || h.value.CompareAndSwap(int64(known), int64(ticket))
	}
}

// localOrder serves a store that one process has to itself. It counts in memory, and
// needs no fence, since a flush pauses the only writer while it makes its cut.
type localOrder struct{ highestTicket }

func (o *localOrder) nextTicket(context.Context) (head.Ticket, error) { return o.next(), nil }

func (o *localOrder) readFences(context.Context) (fences, error) { return nil, nil }

func (o *localOrder) changeFence(context.Context, byte, func(*fence)) (fence, error) {
	return fence{}, nil
}

func (o *localOrder) leaveFormat1(context.Context) error { return nil }

// sharedOrder keeps the counter and the fences in the journal table, for all adapters.
type sharedOrder struct {
	highestTicket
	rows    table.Table
	fences  control.Record[fences]
	clock   func() time.Time
	format1 func() bool
}

// format1Ticket is the ticket that an adapter of format 1 gives a record at that time.
func format1Ticket(t time.Time) head.Ticket { return head.Ticket(t.UnixMicro()) }

func (o *sharedOrder) nextTicket(ctx context.Context) (head.Ticket, error) {
	if !o.format1() {
		return o.ticketAbove(ctx, o.highest())
	}
	// Adapters of format 1 order their records by the clock, so ours must keep up with it.
	counted, err := o.increment(ctx, 1)
	if err != nil {
		return 0, err
	}
	o.saw(max(counted, format1Ticket(o.clock())) - 1)
	return o.next(), nil
}

// ticketAbove lifts the counter if it is behind, as after an upgrade or a restore.
func (o *sharedOrder) ticketAbove(ctx context.Context, floor head.Ticket) (head.Ticket, error) {
	ticket, err := o.increment(ctx, 1)
	if err == nil && ticket <= floor {
		ticket, err = o.increment(ctx, floor-ticket+1)
	}
	o.saw(ticket)
	return ticket, err
}

func (o *sharedOrder) increment(ctx context.Context, by head.Ticket) (head.Ticket, error) {
	sum, err := o.rows.Increment(ctx, []byte(control.TicketRow), control.Family, nil, int64(by))
	if err != nil {
		return 0, fmt.Errorf("take a ticket: %w", err)
	}
	return head.Ticket(sum), nil
}

func (o *sharedOrder) readFences(ctx context.Context) (fences, error) { return o.fences.Read(ctx) }

func (o *sharedOrder) changeFence(ctx context.Context, partition byte, change func(*fence)) (fence, error) {
	all, err := o.fences.Update(ctx, func(all *fences) error {
		if *all == nil {
			*all = fences{}
		}
		f := (*all)[partition]
		change(&f)
		(*all)[partition] = f
		return nil
	})
	if err != nil {
		return fence{}, fmt.Errorf("write the fence: %w", err)
	}
	return all[partition], nil
}

// leaveFormat1 lifts the counter above all that clocks have given or will soon give.
func (o *sharedOrder) leaveFormat1(ctx context.Context) error {
	// This covers a lease and the difference of two sound clocks. It is no longer, because
	// an adapter of format 1 that wakes from a pause within it would order its writes too early.
	const margin = 90 * time.Second
	latest := max(o.highest(), format1Ticket(o.clock()))
	_, err := o.ticketAbove(ctx, latest+head.Ticket(margin.Microseconds()))
	return err
}
