// Package journal is the durable log of acknowledged points that are not yet in rows.
//
// One scrape puts each sample in a different row, so writing rows at once would
// cost a mutation a sample. Instead a commit writes one record to each partition
// that it touches. Every adapter follows all records, and feeds their points to its
// head. A flush takes a Plan from a partition, writes its points to rows, and finishes
// it, which moves the partition's checkpoint and truncates the head.
//
// Everything here is safe for concurrent use, except a Batch and a Plan. Locks are
// taken in this order: the writer's turn, a partition's turn to follow, its follower's
// mutex, and then the head's.
package journal

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/promtsd/promtsd/storage/control"
	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/head"
	"github.com/promtsd/promtsd/storage/table"
)

// Options describes a journal.
type Options struct {
	// Head gets the records' points. The journal has as many partitions as it has.
	Head   *head.Head
	Layout format.Layout
	Traits table.Traits
	// Clock gives cells their timestamps. The order of writes does not depend on it.
	Clock func() time.Time
	// Format1 reports that adapters which know only format 1 may still use the table.
	Format1 func() bool
	// Days returns the start of each day in a range that has rows.
	Days func(ctx context.Context, start, end int64) ([]int64, error)
}

// Journal is the journal table, and how far this adapter has followed it.
type Journal struct {
	rows       table.Table
	options    Options
	order      order
	partitions []*Partition
	queue      queue
	writer     *writer
}

// Spec describes a new journal table.
func Spec(name string, partitions int) table.Spec {
	// A commit syncs HBase's log once for each region, so they are fewer than the partitions.
	const regions = 4
	spec := table.Spec{Name: name, Families: []string{control.Family}, Transient: true}
	for i := 1; i < regions; i++ {
		spec.Splits = append(spec.Splits, []byte{byte(i * partitions / regions)})
	}
	return spec
}

// Open loads the head from the table. The journal must be closed.
func Open(ctx context.Context, rows table.Table, options Options) (*Journal, error) {
	j := newJournal(rows, options)
	if err := j.readCheckpoints(ctx); err != nil {
		return nil, fmt.Errorf("read the journal: %w", err)
	}
	if err := followAll(ctx, j.partitions); err != nil {
		return nil, err
	}
	// Tables restored from snapshots may hold rows that the journal knows nothing of.
	inUse := slices.ContainsFunc(j.partitions, func(p *Partition) bool { return p.follower.hasSeenRecords() })
	if inUse && !options.Traits.RestoredWhole {
		for _, p := range j.partitions {
			p.follower.distrustRowsThrough(options.Clock().UnixMilli())
		}
	}
	j.queue.start(j.writer)
	return j, nil
}

func newJournal(rows table.Table, options Options) *Journal {
	j := &Journal{rows: rows, options: options, order: newOrder(rows, options)}
	for number := range options.Head.Partitions() {
		j.partitions = append(j.partitions, newPartition(j, byte(number)))
	}
	j.writer = newWriter(j, fencedWriters)
	return j
}

// readCheckpoints lets the first scans skip the deleted records, by the checkpoints' cursors.
func (j *Journal) readCheckpoints(ctx context.Context) error {
	keys := make([][]byte, len(j.partitions))
	for i, p := range j.partitions {
		keys[i] = p.table.checkpointKey()
	}
	return j.rows.Get(ctx, keys, table.Filter{}, func(i int, row table.Row) error {
		// The scan that follows deals with one that cannot be read.
		if stored, err := parseCheckpoint(bytes.Clone(row.Cells[0].Value)); err == nil {
			j.partitions[i].follower.adopt(stored)
		}
		return nil
	})
}

// Close waits for the commits under way, and refuses later ones.
func (j *Journal) Close() { j.queue.stop() }

// Append returns nil once the batch is durable and in the head. After an error
// any part of it may be stored. It takes no context, since a commit serves many
// callers and has a deadline of its own.
func (j *Journal) Append(b *Batch) error {
	if b.Len() == 0 {
		return nil
	}
	for number, entries := range b.byPartition {
		if len(entries) == 0 {
			continue
		}
		if err := j.options.Head.Partitions()[number].CheckRoom(); err != nil {
			return err
		}
	}
	w := newWaiter(b)
	if err := j.queue.push(w); err != nil {
		return err
	}
	err := <-w.done
	// Each caller does this work, so that the writer is free for the next commit.
	for _, block := range b.blocks {
		j.partitions[block.partition].follower.applyCommitted()
	}
	return err
}

// Partitions lists the partitions, by number.
func (j *Journal) Partitions() []*Partition { return j.partitions }

// PartitionOf returns the partition that holds a metric.
func (j *Journal) PartitionOf(metric uint64) *Partition {
	return j.partitions[j.options.Head.PartitionOf(metric)]
}

// Follow brings into the head all that any adapter has acknowledged for the
// metrics, or for every metric if there are none.
func (j *Journal) Follow(ctx context.Context, metrics ...uint64) error {
	if j.options.Traits.SingleProcess {
		return nil
	}
	if len(metrics) == 0 {
		return followAll(ctx, j.partitions)
	}
	var partitions []*Partition
	for _, metric := range metrics {
		p := j.PartitionOf(metric)
		if !slices.Contains(partitions, p) {
			partitions = append(partitions, p)
		}
	}
	return followAll(ctx, partitions)
}

// followAll follows the first partition itself, since most queries need only one.
func followAll(ctx context.Context, partitions []*Partition) error {
	var others errgroup.Group
	for _, p := range partitions[1:] {
		others.Go(func() error { return p.follow(ctx) })
	}
	firstErr := partitions[0].follow(ctx)
	othersErr := others.Wait()
	if err := cmp.Or(firstErr, othersErr); err != nil {
		return fmt.Errorf("read the journal: %w", err)
	}
	return nil
}

// LeaveFormat1 readies the order of writes for format 2. Call it before the format
// is raised, since adapters learn of that one by one.
func (j *Journal) LeaveFormat1(ctx context.Context) error { return j.order.leaveFormat1(ctx) }

// NewestUpTo returns the newest sample time that is not after limit, as far as the
// partitions' newest tell. It is 0 if there is none.
func (j *Journal) NewestUpTo(limit int64) int64 {
	var newest int64
	for _, p := range j.partitions {
		for _, t := range p.follower.newestTimes() {
			if t <= limit {
				newest = max(newest, t)
			}
		}
	}
	return newest
}

// LastFlush returns the cell timestamp of the last flush, or 0.
func (j *Journal) LastFlush() int64 {
	var last int64
	for _, p := range j.partitions {
		last = max(last, p.follower.current().Timestamp)
	}
	return last
}
