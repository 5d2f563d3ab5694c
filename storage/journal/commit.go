package journal

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/promtsd/promtsd/storage/control"
	"github.com/promtsd/promtsd/storage/head"
	"github.com/promtsd/promtsd/storage/table"
)

const (
	// commitPatience is long enough to ride out a region's move.
	commitPatience = 10 * time.Second
	// commitTimeout allows for three calls to a server with a long queue, and is
	// shorter than the 30 s after which Prometheus gives up on us.
	commitTimeout = 25 * time.Second
)

// The top three bits of a writer's ID say what kind it is. Records sort before their
// checkpoint, whose second byte is 0xff.
const (
	// Writers of format 1 have the top bit clear. They read no fence, so their records are never void.
	fencedWriters = 0b100 << 61
	// A carrier writes once, for a flush that could not write some rows.
	carriers = 0b110 << 61
)

func obeysFences(writer uint64) bool { return writer >= fencedWriters }

func isCarrier(writer uint64) bool { return writer >= carriers }

// writer commits records under one ID. It keeps one commit in flight, with at
// most one record a partition, so its records appear in sequence.
//
// A commit that fails may still land. If the next one reused its keys, adapters would see
// different bytes under one key. So after a failure the writer takes a new ID.
type writer struct {
	journal *Journal
	kind    uint64
	// turn holds a token from the draft of a commit until its records are on their way into the head.
	turn   chan struct{}
	id     uint64
	drafts []draft // by partition
}

// draft is the next record of one partition. It is empty while it has no parts.
type draft struct {
	sequence uint64
	parts    []head.Part
	encoder  recordEncoder
}

func newWriter(j *Journal, kind uint64) *writer {
	w := &writer{journal: j, kind: kind, turn: make(chan struct{}, 1)}
	w.takeNewID()
	return w
}

func (w *writer) takeNewID() {
	w.id = w.kind | rand.Uint64()>>3
	w.drafts = make([]draft, len(w.journal.partitions))
}

// write makes one commit, and returns how many of the waiters it answers.
func (w *writer) write(waiting []*waiter) (answered int, err error) {
	w.turn <- struct{}{}
	defer func() { <-w.turn }()
	answered = w.fillDrafts(waiting)
	if err := w.commit(); err != nil {
		w.takeNewID()
		return len(waiting), fmt.Errorf("write the journal: %w", err)
	}
	return answered, nil
}

// writeAlone stores a batch with a given ticket, and heeds no fence.
func (w *writer) writeAlone(ctx context.Context, batch *Batch, ticket head.Ticket) error {
	rest := newWaiter(batch)
	for len(rest.blocks) > 0 {
		w.fillDrafts([]*waiter{rest})
		if err := w.put(ctx, ticket); err != nil {
			return err
		}
		for i := range w.drafts {
			w.drafts[i].parts = nil
		}
	}
	return nil
}

// whilePaused holds commits back during work, with all of a partition's earlier ones in
// the head. No later record depends on those, so a flush may take them.
func (w *writer) whilePaused(p *Partition, work func() error) error {
	w.turn <- struct{}{}
	defer func() { <-w.turn }()
	w.drafts[p.table.number].encoder.names.forget()
	p.follower.applyCommitted()
	return work()
}

// fillDrafts moves blocks into drafts, in order, until one is full. It returns
// how many waiters have no block left.
func (w *writer) fillDrafts(waiting []*waiter) int {
	for i, from := range waiting {
		for len(from.blocks) > 0 {
			next := from.blocks[0]
			d := &w.drafts[next.partition]
			switch {
			case len(d.parts) == 0:
				d.encoder.begin(w.journal.options.Traits.SingleProcess)
			case d.encoder.full():
				return i
			}
			d.encoder.add(next)
			d.parts = append(d.parts, head.Part{Blobs: &from.batch.blobs, Entries: next.entries})
			from.blocks = from.blocks[1:]
		}
	}
	return len(waiting)
}

// commit stores the drafts, and stores again those that a flush may have made void.
func (w *writer) commit() error {
	ctx, cancel := context.WithTimeout(table.WithPatience(context.Background(), commitPatience), commitTimeout)
	defer cancel()
	order := w.journal.order
	for done := false; !done; {
		ticket, err := order.nextTicket(ctx)
		if err != nil {
			return err
		}
		if err := w.put(ctx, ticket); err != nil {
			return err
		}
		raised, err := order.readFences(ctx)
		if err != nil {
			return err
		}
		done = w.keepFencedDrafts(ticket, raised)
	}
	return nil
}

// keepFencedDrafts empties the drafts whose ticket is above their fence, and reports whether all are empty.
func (w *writer) keepFencedDrafts(ticket head.Ticket, raised fences) (allEmpty bool) {
	allEmpty = true
	for i := range w.drafts {
		fenceTicket := raised[byte(i)].Ticket
		w.journal.order.saw(fenceTicket)
		if ticket > fenceTicket {
			w.drafts[i].parts = nil
		}
		if len(w.drafts[i].parts) > 0 {
			allEmpty = false
		}
	}
	return allEmpty
}

// put stores the drafts as the next records, and starts them on their way into the head.
func (w *writer) put(ctx context.Context, ticket head.Ticket) error {
	mutations := make([]table.Mutation, 0, len(w.drafts))
	cells := make([]table.Cell, len(w.drafts))
	for i := range w.drafts {
		d := &w.drafts[i]
		if len(d.parts) == 0 {
			continue
		}
		d.sequence++
		cells[i] = table.Cell{Family: control.Family, Value: d.encoder.withTicket(ticket)}
		mutations = append(mutations, table.Mutation{Key: recordKey(byte(i), w.id, d.sequence), Put: cells[i : i+1]})
	}
	if err := w.journal.rows.Mutate(ctx, mutations); err != nil {
		return err
	}
	for i := range w.drafts {
		d := &w.drafts[i]
		if len(d.parts) > 0 {
			id := head.RecordID{Writer: w.id, Sequence: d.sequence, Ticket: ticket}
			w.journal.partitions[i].follower.addCommitted(committed{id: id, parts: d.parts})
		}
	}
	return nil
}
