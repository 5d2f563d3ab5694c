package journal

import (
	"bytes"
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/head"
	"github.com/promtsd/promtsd/storage/table"
)

// Partition is the records of some of the metrics, and their checkpoint.
type Partition struct {
	journal  *Journal
	table    *partitionTable
	follower *follower

	// following holds a token during a follow, and guards lastFollow.
	following chan struct{}
	// Follows are numbered as they begin. lastFollow is the last that succeeded.
	followsBegun atomic.Uint64
	lastFollow   uint64
}

func newPartition(j *Journal, number byte) *Partition {
	return &Partition{
		journal:   j,
		table:     &partitionTable{rows: j.rows, number: number},
		follower:  newFollower(j, number),
		following: make(chan struct{}, 1),
	}
}

// Backlog measures what the partition has yet to flush against a flush interval.
func (p *Partition) Backlog(interval time.Duration) Backlog { return p.follower.backlog(interval) }

// SetAside lists what the partition's flushes pass over. It answers from memory.
func (p *Partition) SetAside() SetAside { return p.follower.setAside() }

// FlushedAt reports whether a cell timestamp is that of one of the partition's recent flushes.
func (p *Partition) FlushedAt(timestamp int64) bool { return p.follower.flushedAt(timestamp) }

// Keys returns the rows of a stretch of this partition.
func (p *Partition) Keys(u Unreadable) table.Range { return p.table.keys(u.Writer, u.From, u.Through) }

// DeleteRows removes rows of the journal table that were set aside.
func (p *Partition) DeleteRows(ctx context.Context, keys []table.Range) error {
	return p.table.rows.DeleteRanges(ctx, keys)
}

// Refresh reads the partition again, even where no other process writes the table.
func (p *Partition) Refresh(ctx context.Context) error {
	return p.betweenCommits(func() error { return p.follow(ctx) })
}

// betweenCommits runs work that reads or cuts the partition's records.
//
// In a single process, a record may know a series only by a number that an earlier
// record gave it. Read alone, or left behind by a flush, it would be unreadable. So there the
// writer is paused meanwhile, with all of its records in the head, and then numbers anew.
func (p *Partition) betweenCommits(work func() error) error {
	if !p.journal.options.Traits.SingleProcess {
		return work()
	}
	return p.journal.writer.whilePaused(p, work)
}

// follow brings the head up to all that was stored before the call.
func (p *Partition) follow(ctx context.Context) error {
	begunBefore := p.followsBegun.Load()
	select {
	case p.following <- struct{}{}:
		defer func() { <-p.following }()
	case <-ctx.Done():
		return ctx.Err()
	}
	// A follow that began while this call waited has done its work too.
	if p.lastFollow > begunBefore {
		return nil
	}
	number := p.followsBegun.Add(1)
	found, err := p.scan(ctx)
	if err != nil {
		return err
	}
	p.follower.applyScan(found)
	p.lastFollow = number
	return nil
}

// scan reads the records that the head lacks, and then the checkpoint.
//
// A flush writes the records that carry refused points just before its checkpoint. A scan can
// pass their keys first and still reach that checkpoint, and the points would leave the
// head. So it scans again after any such flush.
func (p *Partition) scan(ctx context.Context) (*scanned, error) {
	flushesKnown := p.follower.current().Flushes
	for {
		found, err := p.table.scan(ctx, p.follower.cursors(), p.follower.current())
		if err != nil {
			return nil, err
		}
		stored := found.checkpoint
		hasJustCarried := stored != nil && stored.Flushes > flushesKnown && len(stored.Refused) > 0
		if !hasJustCarried {
			return found, nil
		}
		flushesKnown = stored.Flushes
	}
}

// replaceCheckpoint stores next in place of old, and adopts it.
func (p *Partition) replaceCheckpoint(ctx context.Context, old []byte, next *checkpoint) error {
	if err := p.table.swapCheckpoint(ctx, old, next); err != nil {
		return err
	}
	p.follower.adopt(next)
	return nil
}

// mendCheckpoint replaces a damaged checkpoint with the last one that this adapter saw, or
// else an empty one. Records that were flushed or void, and not yet deleted, may
// then be flushed again.
func (p *Partition) mendCheckpoint(ctx context.Context) error {
	damaged := p.follower.damagedCheckpoint()
	if damaged == nil {
		return nil
	}
	next := *p.follower.current()
	// Other adapters adopt only a count above theirs, which is far below the clock's seconds.
	now := p.journal.options.Clock()
	next.Flushes = max(next.Flushes+2, uint32(now.Unix()))
	next.Newest = max(next.Newest, now.UnixMilli())
	next.Plan = nil
	return p.replaceCheckpoint(ctx, damaged, &next)
}

// Recover appends the points of a stretch as a new write, if all of it can now be read.
func (p *Partition) Recover(ctx context.Context, stretch Unreadable) error {
	var batch Batch
	decoder := recordDecoder{layout: p.journal.options.Layout}
	missing := stretch.Count()
	err := p.table.rows.Scan(ctx, []table.Range{p.Keys(stretch)}, table.Filter{}, func(row table.Row) error {
		id, _ := parseRecordKey(row.Key)
		record, err := decoder.decode(storedRecord{id: id, value: bytes.Clone(row.Cells[0].Value)})
		if err != nil {
			return fmt.Errorf("row %X: %w", row.Key, err)
		}
		var series head.Series
		for i, point := range record.Run.Points {
			if record.Series[i] != nil {
				series = p.journal.options.Head.Series(nil, format.BorrowID(record.Series[i]))[0]
			}
			batch.Add(series, point, record.Run.BlobOf(point))
		}
		missing--
		return nil
	})
	if err != nil {
		return err
	}
	if missing > 0 {
		return fmt.Errorf("%d of its records are missing", missing)
	}
	return p.journal.Append(&batch)
}
