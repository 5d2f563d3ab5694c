package journal

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"time"

	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/table"
)

const (
	// commitPatience is long enough to ride out a region's move.
	commitPatience = 10 * time.Second
	// commitTimeout allows for three calls to a server with a long queue, and is
	// shorter than the 30 s after which Prometheus gives up on us.
	commitTimeout = 25 * time.Second
)

var errClosed = errors.New("the server is shutting down")

// queue holds the batches that wait for a commit. Those that arrive during one
// share the next.
type queue struct {
	mu      sync.Mutex
	arrived sync.Cond
	waiting []*waiter
	closed  bool
	writing sync.WaitGroup
}

// writer commits records under one ID. It keeps one commit in flight, with at
// most one record a partition, so its records appear in sequence. After a failure
// a record may still land, so it takes a new ID: no key is ever given other bytes.
type writer struct {
	journal *Journal
	// turn holds a token from the draft of a commit until its records are on their way into the view.
	turn    chan struct{}
	id      uint64
	records []draft // by partition
}

type waiter struct {
	batch  *Batch
	blocks []block // those not yet in a commit
	done   chan error
}

// draft is the next record of one partition.
type draft struct {
	sequence uint64
	value    []byte
	parts    []part
	names    nameWriter
}

type part struct {
	blobs   *format.Run
	entries []entry
}

// Append returns nil once the batch is durable and in the view. After an error
// any part of it may be stored. It takes no context, since a commit serves many
// callers and has a deadline of its own.
func (j *Journal) Append(b *Batch) error {
	if b.Len() == 0 {
		return nil
	}
	if err := j.checkRoom(b); err != nil {
		return err
	}
	b.encode()
	w := &waiter{batch: b, blocks: b.blocks, done: make(chan error, 1)}
	if !j.queue.push(w) {
		return errClosed
	}
	err := <-w.done
	// Each caller does this work, so that the writer is free for the next commit.
	for _, block := range b.blocks {
		j.partitions[block.partition].applyCommitted()
	}
	return err
}

func (q *queue) start(j *Journal) {
	q.arrived.L = &q.mu
	j.writer = newWriter(j)
	q.writing.Go(j.writer.run)
}

func (q *queue) stop() {
	q.mu.Lock()
	q.closed = true
	q.mu.Unlock()
	q.arrived.Signal()
	q.writing.Wait()
}

func (q *queue) push(w *waiter) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	if !q.closed {
		q.waiting = append(q.waiting, w)
		q.arrived.Signal()
	}
	return !q.closed
}

// take adds the waiting batches to those in hand. It returns none only once closed.
func (q *queue) take(inHand []*waiter) []*waiter {
	q.mu.Lock()
	defer q.mu.Unlock()
	for len(inHand) == 0 && len(q.waiting) == 0 && !q.closed {
		q.arrived.Wait()
	}
	// A sync costs about as much as a request, so those that are ready to run get
	// the chance to share it. On an idle server this takes no time.
	q.mu.Unlock()
	runtime.Gosched()
	q.mu.Lock()
	inHand, q.waiting = append(inHand, q.waiting...), nil
	return inHand
}

func newWriter(j *Journal) *writer {
	c := &writer{journal: j, turn: make(chan struct{}, 1)}
	c.renew()
	return c
}

func (c *writer) renew() {
	c.id = newWriterID(fencedWriters)
	c.records = make([]draft, len(c.journal.partitions))
}

func (c *writer) run() {
	queue := &c.journal.queue
	for waiting := queue.take(nil); len(waiting) > 0; {
		whole, err := c.write(waiting)
		for _, w := range waiting[:whole] {
			w.done <- err
		}
		waiting = queue.take(waiting[whole:])
	}
}

// write makes one commit, and returns how many of the waiters it answers.
func (c *writer) write(waiting []*waiter) (int, error) {
	defer c.takeTurn()()
	whole := c.draft(waiting)
	if err := c.commit(); err != nil {
		c.renew()
		return len(waiting), fmt.Errorf("write the journal: %w", err)
	}
	return whole, nil
}

// pause holds commits back until resume, with all of a partition's earlier ones
// in the view. No later record depends on those, so a flush may take them.
func (c *writer) pause(p *Partition) (resume func()) {
	resume = c.takeTurn()
	c.records[p.number].names.forget()
	p.applyCommitted()
	return resume
}

func (c *writer) takeTurn() (release func()) {
	c.turn <- struct{}{}
	return func() { <-c.turn }
}

// draft moves blocks into records, in order, until a record is full. It returns
// how many waiters have none left.
func (c *writer) draft(waiting []*waiter) int {
	for i, w := range waiting {
		for ; len(w.blocks) > 0; w.blocks = w.blocks[1:] {
			block := w.blocks[0]
			record := &c.records[block.partition]
			if len(record.parts) == 0 {
				record.value = binary.BigEndian.AppendUint64(record.value[:0], 0) // room for the ticket
				record.value = binary.AppendUvarint(record.value, record.names.begin(c.journal.options.Exclusive))
			} else if len(record.value) >= recordBytes {
				return i
			}
			record.value = appendSized(appendSized(record.value, record.names.list(block.entries)), block.points)
			record.parts = append(record.parts, part{&w.batch.blobs, block.entries})
		}
	}
	return len(waiting)
}

// commit stores the drafts, and stores again those that a flush has overtaken.
func (c *writer) commit() error {
	ctx, cancel := context.WithTimeout(table.WithPatience(context.Background(), commitPatience), commitTimeout)
	defer cancel()
	for overtaken := true; overtaken; {
		ticket, err := c.journal.nextTicket(ctx)
		if err != nil {
			return err
		}
		if err := c.put(ctx, ticket); err != nil {
			return err
		}
		fences, err := c.journal.readFences(ctx)
		if err != nil {
			return err
		}
		overtaken = false
		for i := range c.records {
			horizon := fences[byte(i)].Horizon
			c.journal.sawTicket(horizon)
			if ticket > horizon {
				c.records[i].parts = nil
			}
			overtaken = overtaken || len(c.records[i].parts) > 0
		}
	}
	return nil
}

// put stores the drafts as the next records, and starts them on their way into the view.
func (c *writer) put(ctx context.Context, ticket int64) error {
	mutations := make([]table.Mutation, 0, len(c.records))
	cells := make([]table.Cell, len(c.records))
	for i := range c.records {
		if record := &c.records[i]; len(record.parts) > 0 {
			record.sequence++
			binary.BigEndian.PutUint64(record.value, uint64(ticket))
			cells[i] = table.Cell{Family: Family, Value: record.value}
			mutations = append(mutations, table.Mutation{Key: recordKey(byte(i), c.id, record.sequence), Put: cells[i : i+1]})
		}
	}
	if err := c.journal.rows.Mutate(ctx, mutations); err != nil {
		return err
	}
	for i := range c.records {
		if record := &c.records[i]; len(record.parts) > 0 {
			c.journal.partitions[i].addCommitted(committed{recordID{c.id, record.sequence, ticket}, record.parts})
		}
	}
	return nil
}
