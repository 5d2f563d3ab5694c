package flush

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/promtsd/promtsd/storage/journal"
)

const (
	ownInterval    = 10 * time.Minute
	sharedInterval = time.Minute
)

func (f *Flusher) interval() time.Duration {
	switch {
	case f.options.Interval > 0:
		return f.options.Interval
	case f.options.Catalog.Shared():
		return sharedInterval
	}
	return ownInterval
}

// Due flushes this adapter's partitions that are due, the largest first, until none is.
func (f *Flusher) Due(ctx context.Context) {
	for flushed := true; flushed && ctx.Err() == nil; {
		flushed = f.largestDue(ctx)
	}
}

// largestDue reports whether it found a partition to flush.
func (f *Flusher) largestDue(ctx context.Context) bool {
	if f.options.Catalog.NewerFormat() != nil || f.options.Health.ClockDoubt() != nil {
		return false
	}
	for _, number := range f.duePartitions() {
		tried := f.tryPartition(ctx, number)
		if tried {
			return true
		}
	}
	return false
}

// duePartitions lists those that this adapter holds, the largest first.
func (f *Flusher) duePartitions() []int {
	unflushed := f.options.Head
	pressed := unflushed.Pressed()
	// A sliver of the head is not worth a flush, however short memory is.
	sliver := unflushed.Bytes() / int64(4*len(f.turns))
	var due []int
	sizes := make([]int64, len(f.turns))
	for number, partition := range f.options.Journal.Partitions() {
		backlog := partition.Backlog(f.interval())
		relievesMemory := pressed && backlog.Bytes > sliver
		if backlog.Bytes > 0 && (backlog.Due || relievesMemory) && f.options.Peers.Holds(number) {
			due = append(due, number)
			sizes[number] = backlog.Bytes
		}
	}
	slices.SortStableFunc(due, func(a, b int) int { return cmp.Compare(sizes[b], sizes[a]) })
	return due
}

// tryPartition flushes a partition, unless it is being flushed or has just failed.
func (f *Flusher) tryPartition(ctx context.Context, number int) (tried bool) {
	turn := &f.turns[number]
	hasTurn := turn.TryAcquire(1)
	if !hasTurn {
		return false
	}
	defer turn.Release(1)
	if time.Since(turn.failedAt) < backOff {
		return false
	}
	_, err := f.once(ctx, number, nil)
	failed := err != nil && !errors.Is(err, journal.ErrSuperseded) && ctx.Err() == nil
	leftRows := len(f.options.Journal.Partitions()[number].SetAside().Refused) > 0
	if failed || leftRows {
		turn.failedAt = time.Now()
	}
	// A store that fails is logged once, where that is found out.
	if failed && f.options.Health.Failure() == nil {
		f.options.Logger.Warn("A flush failed, and will be tried again", "partition", number, "err", err)
	}
	return true
}
