package journal

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/promtsd/promtsd/storage/control"
)

// Writes are ordered by tickets, which one counter in the table hands out. A
// commit that begins after another was acknowledged has a higher ticket,
// whatever any clock says.
//
// Tickets order only the records in the view. A commit that lands after a flush
// has moved later ones to rows would override them. So a flush first takes a
// ticket of its own, its horizon, and raises the partition's fence to it. A
// record below the horizon that the flush did not take is void. A writer reads
// the fence after each commit, and commits again if it may be void.

// mostTicket leaves the counter room. A record with a higher ticket is damaged.
const mostTicket = 1 << 62

// The top bits of a writer's ID say what kind it is. Records sort before their
// checkpoint, whose second byte is 0xff.
const (
	// Writers of format 1 have the top bit clear. They read no fence, so their records are never void.
	fencedWriters = 0b100 << 61
	// A carrier writes once, for a flush that could not write some rows.
	carriers = 0b110 << 61
)

func newWriterID(kind uint64) uint64 { return kind | rand.Uint64()>>3 }

func isCarrier(writer uint64) bool { return writer >= carriers }

// fence is what a partition's flushes tell those who come after them.
type fence struct {
	Horizon  int64    `json:"horizon,omitempty"`
	Reserved reserved `json:"reserved,omitzero"`
}

type fences map[byte]fence // by partition

func (j *Journal) fences() control.Record[fences] {
	return control.Record[fences]{Rows: j.rows, Key: control.FenceRow}
}

// readFences finds none where one process has the table, since a flush pauses its writer.
func (j *Journal) readFences(ctx context.Context) (fences, error) {
	if j.options.Exclusive {
		return fences{}, nil
	}
	return j.fences().Read(ctx)
}

func (p *Partition) changeFence(ctx context.Context, change func(*fence)) (fence, error) {
	if p.journal.options.Exclusive {
		return fence{}, nil
	}
	all, err := p.journal.fences().Update(ctx, func(all *fences) error {
		if *all == nil {
			*all = fences{}
		}
		f := (*all)[p.number]
		change(&f)
		(*all)[p.number] = f
		return nil
	})
	if err != nil {
		return fence{}, fmt.Errorf("write the fence: %w", err)
	}
	return all[p.number], nil
}

// nextTicket returns a ticket above every one that was handed out or seen.
func (j *Journal) nextTicket(ctx context.Context) (int64, error) {
	if j.options.Exclusive {
		return j.highestTicket.Add(1), nil
	}
	if !j.options.Format1() {
		return j.ticketAbove(ctx, j.highestTicket.Load())
	}
	// Adapters of format 1 order their records by the clock, so ours must keep up with it.
	ticket, err := j.increment(ctx, 1)
	if err != nil {
		return 0, err
	}
	j.sawTicket(max(ticket, j.options.Clock().UnixMicro()) - 1)
	return j.highestTicket.Add(1), nil
}

// ticketAbove lifts the counter if it is behind, as after an upgrade or a restore.
func (j *Journal) ticketAbove(ctx context.Context, floor int64) (int64, error) {
	ticket, err := j.increment(ctx, 1)
	if err == nil && ticket <= floor {
		ticket, err = j.increment(ctx, floor-ticket+1)
	}
	j.sawTicket(ticket)
	return ticket, err
}

func (j *Journal) increment(ctx context.Context, by int64) (int64, error) {
	ticket, err := j.rows.Increment(ctx, []byte(control.TicketRow), Family, nil, by)
	if err != nil {
		return 0, fmt.Errorf("take a ticket: %w", err)
	}
	return ticket, nil
}

// LeaveFormat1 lifts the counter above all that clocks have given or will soon
// give. Call it before the format is raised, since adapters learn of that one by one.
func (j *Journal) LeaveFormat1(ctx context.Context) error {
	if j.options.Exclusive {
		return nil
	}
	// This covers a lease and the difference of two sound clocks. It is no longer, because
	// an adapter of format 1 that wakes from a pause within it would order its writes too early.
	const margin = 90 * time.Second
	_, err := j.ticketAbove(ctx, max(j.highestTicket.Load(), j.options.Clock().UnixMicro())+margin.Microseconds())
	return err
}

func (j *Journal) sawTicket(ticket int64) {
	for {
		seen := j.highestTicket.Load()
		if seen >= ticket || j.highestTicket.CompareAndSwap(seen, ticket) {
			return
		}
	}
}
