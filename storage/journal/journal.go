// Package journal holds acknowledged points until they are flushed to rows.
//
// One scrape puts each sample in a different row, so writing rows at once would
// cost a mutation a sample. Instead a commit writes one record to each partition
// that it touches. Every adapter keeps all unflushed records in memory, by
// series: that is the view. A flush takes a Plan from a partition, writes its
// points to rows, and finishes it, which moves the partition's checkpoint.
//
// Everything here is safe for concurrent use, except a Batch and a Plan.
package journal

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/promtsd/promtsd/storage/control"
	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/table"
)

// Family is the journal table's column family.
const Family = control.Family

// Options describes a journal.
type Options struct {
	Layout     format.Layout
	Partitions int
	// Exclusive says that no other process writes the table.
	Exclusive bool
	// MaxBytes bounds the view.
	MaxBytes int64
	// Clock gives cells their timestamps. The order of writes does not depend on it.
	Clock func() time.Time
	// Format1 reports that adapters which know only format 1 may still use the table.
	Format1 func() bool
	// Days returns the start of each day in a range that has rows.
	Days func(ctx context.Context, start, end int64) ([]int64, error)
}

// Journal is the journal table and this adapter's view of it.
type Journal struct {
	rows       table.Table
	options    Options
	partitions []*Partition
	queue      queue
	writer     *writer
	opened     time.Time
	// bytes is the view's points, and seriesBytes the rest of it.
	bytes, seriesBytes atomic.Int64
	flushes            atomic.Uint64
	series             atomic.Int64
	highestTicket      atomic.Int64
	listening          atomic.Bool
}

// Open loads the view from the table. The journal must be closed.
func Open(ctx context.Context, rows table.Table, options Options) (*Journal, error) {
	j := &Journal{rows: rows, options: options, opened: time.Now()}
	keys := make([][]byte, options.Partitions)
	for i := range keys {
		j.partitions = append(j.partitions, newPartition(j, byte(i)))
		keys[i] = j.partitions[i].checkpointKey()
	}
	// With their cursors, the first scans skip the deleted records.
	err := rows.Get(ctx, keys, table.Filter{}, func(i int, row table.Row) error {
		// The scan that follows deals with one that cannot be read.
		if stored, err := j.partitions[i].parseCheckpoint(bytes.Clone(row.Cells[0].Value)); err == nil {
			j.partitions[i].adopt(stored)
		}
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("read the journal: %w", err)
	}
	if err := follow(ctx, j.partitions); err != nil {
		return nil, err
	}
	// Tables restored from snapshots may hold rows that the journal knows nothing of.
	if !options.Exclusive && slices.ContainsFunc(j.partitions, func(p *Partition) bool { return len(p.seen) > 0 }) {
		for _, p := range j.partitions {
			p.unknown.Through = max(p.unknown.Through, j.options.Clock().UnixMilli())
		}
	}
	j.queue.start(j)
	return j, nil
}

// Close waits for the commits under way, and refuses later ones.
func (j *Journal) Close() { j.queue.stop() }

// Splits returns the keys at which the table's regions begin. A commit syncs
// HBase's log once for each region, so they are fewer than the partitions.
func Splits(partitions int) [][]byte {
	const regions = 4
	var splits [][]byte
	for i := 1; i < regions; i++ {
		splits = append(splits, []byte{byte(i * partitions / regions)})
	}
	return splits
}

// Partitions lists the partitions.
func (j *Journal) Partitions() []*Partition { return j.partitions }

// Flushes rises whenever flushed points are about to leave the view.
func (j *Journal) Flushes() uint64 { return j.flushes.Load() }

// PartitionOf returns the partition that holds a metric.
func (j *Journal) PartitionOf(metric uint64) *Partition {
	return j.partitions[metric%uint64(len(j.partitions))]
}

// Follow brings into the view all that any adapter has acknowledged for the
// metrics, or for every metric if there are none.
func (j *Journal) Follow(ctx context.Context, metrics ...uint64) error {
	if j.options.Exclusive {
		return nil
	}
	wanted := make([]bool, len(j.partitions))
	for _, metric := range metrics {
		wanted[j.PartitionOf(metric).number] = true
	}
	var partitions []*Partition
	for i, p := range j.partitions {
		if wanted[i] || len(metrics) == 0 {
			partitions = append(partitions, p)
		}
	}
	return follow(ctx, partitions)
}

func follow(ctx context.Context, partitions []*Partition) error {
	var group errgroup.Group
	for _, p := range partitions[1:] {
		group.Go(func() error { return p.follow(ctx) })
	}
	err := partitions[0].follow(ctx)
	if other := group.Wait(); err == nil {
		err = other
	}
	if err != nil {
		return fmt.Errorf("read the journal: %w", err)
	}
	return nil
}
