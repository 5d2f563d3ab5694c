package journal

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/promtsd/promtsd/storage/table"
)

// commitTimeout is long enough to ride out a region's move, and shorter than
// the 30 s after which Prometheus gives up on us.
const commitTimeout = 10 * time.Second

var errClosed = errors.New("the server is shutting down")

// committer writes this adapter's records. Batches that arrive during one
// commit share the next.
//
// It keeps one commit in flight, with at most one record a partition, so a
// writer's records appear in sequence. After a failure a record may still land,
// so the committer takes a new writer ID: no key is ever given other bytes.
type committer struct {
	journal *Journal
	stopped chan struct{}

	mu      sync.Mutex
	arrived sync.Cond
	queue   []*waiter
	closed  bool

	writer  uint64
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
}

type part struct {
	batch   *Batch
	entries []int32
}

// Append returns nil once the batch is durable and in the view. After an error
// any part of it may be stored. It takes no context, since a commit serves many
// callers and has a deadline of its own.
func (j *Journal) Append(b *Batch) error {
	if b.Len() == 0 {
		return nil
	}
	if size := j.Bytes(); size > j.options.MaxBytes {
		return fmt.Errorf("%w: %d MiB of samples wait in memory, and the limit is %d MiB", ErrOverloaded, size>>20, j.options.MaxBytes>>20)
	}
	b.encode(len(j.partitions))
	w := &waiter{batch: b, blocks: b.blocks, done: make(chan error, 1)}
	c := &j.committer
	c.mu.Lock()
	if c.closed {
		c.mu.Unlock()
		return errClosed
	}
	c.queue = append(c.queue, w)
	c.mu.Unlock()
	c.arrived.Signal()
	return <-w.done
}

func (c *committer) start(j *Journal) {
	c.journal, c.stopped, c.arrived.L = j, make(chan struct{}), &c.mu
	c.becomeNewWriter()
	go c.run()
}

func (c *committer) stop() {
	c.mu.Lock()
	c.closed = true
	c.mu.Unlock()
	c.arrived.Signal()
	<-c.stopped
}

func (c *committer) becomeNewWriter() {
	// The top bit is clear so that records sort before their checkpoint.
	c.writer = rand.Uint64() >> 1
	c.records = make([]draft, len(c.journal.partitions))
}

func (c *committer) run() {
	defer close(c.stopped)
	var waiting []*waiter
	for {
		c.mu.Lock()
		for len(waiting) == 0 && len(c.queue) == 0 && !c.closed {
			c.arrived.Wait()
		}
		waiting, c.queue = append(waiting, c.queue...), nil
		c.mu.Unlock()
		if len(waiting) == 0 {
			return
		}
		stamp := max(time.Now().UnixMicro(), c.journal.stamp.Load()+1)
		c.journal.sawStamp(stamp)
		whole := c.draft(waiting, stamp)
		err := c.commit(stamp)
		if err != nil {
			c.becomeNewWriter()
			whole, err = len(waiting), fmt.Errorf("write the journal: %w", err)
		}
		for _, w := range waiting[:whole] {
			w.done <- err
		}
		waiting = waiting[whole:]
	}
}

// draft moves blocks into records, in order, until a record is full. It returns
// how many waiters have none left.
func (c *committer) draft(waiting []*waiter, stamp int64) int {
	for i, w := range waiting {
		for ; len(w.blocks) > 0; w.blocks = w.blocks[1:] {
			block := w.blocks[0]
			record := &c.records[block.partition]
			if len(record.parts) == 0 {
				record.value = binary.BigEndian.AppendUint64(record.value[:0], uint64(stamp))
			} else if len(record.value) >= recordBytes {
				return i
			}
			record.value = append(binary.AppendUvarint(record.value, uint64(len(block.data))), block.data...)
			record.parts = append(record.parts, part{w.batch, block.entries})
		}
	}
	return len(waiting)
}

func (c *committer) commit(stamp int64) error {
	mutations := make([]table.Mutation, 0, len(c.records))
	cells := make([]table.Cell, len(c.records))
	for i := range c.records {
		if record := &c.records[i]; len(record.parts) > 0 {
			record.sequence++
			cells[i] = table.Cell{Family: Family, Value: record.value}
			mutations = append(mutations, table.Mutation{Key: recordKey(byte(i), c.writer, record.sequence), Put: cells[i : i+1]})
		}
	}
	ctx, cancel := context.WithTimeout(context.Background(), commitTimeout)
	defer cancel()
	if err := c.journal.rows.Mutate(ctx, mutations); err != nil {
		return err
	}
	for i := range c.records {
		if record := &c.records[i]; len(record.parts) > 0 {
			c.journal.partitions[i].applyOwn(recordID{c.writer, record.sequence, stamp}, record.parts)
			clear(record.parts)
			record.parts = record.parts[:0]
		}
	}
	return nil
}
