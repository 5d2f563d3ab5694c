package journal

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/promtsd/promtsd/storage/table"
)

// checkpoint says how much of a partition is flushed. It is one cell, changed
// only by compare-and-set, and once parsed it never changes.
type checkpoint struct {
	// Flushes counts the finished plans.
	Flushes uint32 `json:"flushes"`
	// Stamp is the cell timestamp of the last of them.
	Stamp int64 `json:"stamp"`
	// Number is that of the last of them.
	Number uint32 `json:"number"`
	// Newest is the latest instant of any point flushed.
	Newest  int64             `json:"newest"`
	Cursors map[uint64]cursor `json:"cursors,omitempty"` // by writer
	Plan    *planned          `json:"plan,omitempty"`

	stored []byte
}

// cursor is how far one writer's records are flushed.
type cursor struct {
	Through uint64 `json:"through"`
	// Records up to Deleted are gone; the rest up to Through may remain.
	Deleted uint64 `json:"deleted"`
	// Stamp is that of the flush that last moved the cursor.
	Stamp int64 `json:"stamp"`
}

// planned is all that decides which cells a flush writes, so that whoever
// carries it out, and however often, writes the same ones.
type planned struct {
	Cut    map[uint64]uint64 `json:"cut"` // by writer: the last record included
	Stamp  int64             `json:"stamp"`
	Shared bool              `json:"shared,omitempty"`
}

// A cursor lets scans skip a writer's deleted records. This outlasts HBase's
// weekly major compaction, which removes their markers.
const cursorLife = 30 * 24 * time.Hour

func (c *checkpoint) version() uint64 {
	if c.Plan != nil {
		return 2*uint64(c.Flushes) + 1
	}
	return 2 * uint64(c.Flushes)
}

// The checkpoint sorts after the records, so one scan reads them and then it.
func (p *Partition) checkpointKey() []byte { return []byte{p.number, 0xff} }

// follow reads the records that the view lacks, then the checkpoint. A record
// that it misses because it was deleted is one that the checkpoint covers.
func (p *Partition) follow(ctx context.Context) error {
	arrived := p.followsBegun.Load()
	select {
	case p.following <- struct{}{}:
		defer func() { <-p.following }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if p.lastFollow > arrived {
		return nil
	}
	number := p.followsBegun.Add(1)

	var keys, values [][]byte
	var stored []byte
	err := p.journal.rows.Scan(ctx, p.unseen(), table.Filter{DeletedGaps: true}, func(row table.Row) error {
		if value := bytes.Clone(row.Cells[0].Value); bytes.Equal(row.Key, p.checkpointKey()) {
			stored = value
		} else {
			keys, values = append(keys, bytes.Clone(row.Key)), append(values, value)
		}
		return nil
	})
	if err != nil {
		return err
	}
	if err := p.adoptStored(stored); err != nil {
		return err
	}
	var names nameReader
	for i, key := range keys {
		record, err := decodeRecord(key, values[i], p.journal.options.Layout, &names)
		if errors.Is(err, errNamesUnknown) && p.landedLate(record.id, keys[i+1:]) {
			err = nil
		}
		if err != nil {
			return fmt.Errorf("row %x: %w", key, err)
		}
		p.applyFollowed(record)
	}
	p.lastFollow = number
	return nil
}

// landedLate reports a commit that failed and yet was stored. Only such a record
// is read apart from those that name its series, and it was never acknowledged.
// It follows what the view has, and is its writer's last.
func (p *Partition) landedLate(id recordID, laterKeys [][]byte) bool {
	p.mu.RLock()
	defer p.mu.RUnlock()
	last := len(laterKeys) == 0 || bytes.Compare(laterKeys[0], recordKey(p.number, id.writer, math.MaxUint64)) > 0
	return p.journal.options.Exclusive && last && id.sequence > 1 && id.sequence == p.seen[id.writer]+1
}

// unseen returns the partition's keys, less the records already seen.
func (p *Partition) unseen() []table.Range {
	p.mu.RLock()
	defer p.mu.RUnlock()
	var ranges []table.Range
	start := []byte{p.number}
	for _, writer := range slices.Sorted(maps.Keys(p.seen)) {
		ranges = append(ranges, table.Range{Start: start, Stop: recordKey(p.number, writer, 0)})
		start = recordKey(p.number, writer, p.seen[writer]+1)
	}
	return append(ranges, table.Range{Start: start, Stop: []byte{p.number + 1}})
}

func (p *Partition) current() *checkpoint {
	p.mu.RLock()
	defer p.mu.RUnlock()
	return p.checkpoint
}

func (p *Partition) adoptStored(stored []byte) error {
	if stored == nil || bytes.Equal(stored, p.current().stored) {
		return nil
	}
	next := &checkpoint{stored: stored}
	if err := json.Unmarshal(stored, next); err != nil {
		return fmt.Errorf("the checkpoint of partition %d is damaged: %w", p.number, err)
	}
	p.adopt(next)
	return nil
}

// adopt moves the view to a checkpoint, if it is a later one.
func (p *Partition) adopt(next *checkpoint) {
	p.mu.Lock()
	defer p.mu.Unlock()
	previous := p.checkpoint
	if next.version() <= previous.version() {
		return
	}
	p.checkpoint = next
	if next.Flushes == previous.Flushes {
		return
	}
	p.journal.flushes.Add(1)
	p.stamps[int(next.Flushes)%len(p.stamps)] = next.Stamp
	// After a long absence, the cursor that covered a record may be gone too.
	longAgo := int64(0)
	missed := next.Flushes > previous.Flushes+2
	if missed {
		longAgo = (next.Stamp - cursorLife.Milliseconds()) * 1000
	}
	for writer, c := range next.Cursors {
		if c.Through > p.seen[writer] {
			p.seen[writer], missed = c.Through, true
		}
	}
	if missed {
		// Rows now hold points that the view never saw.
		p.unknown = max(p.unknown, next.Newest)
		for s := range p.series.all {
			s.flushed.readHour = none
		}
	}
	p.trim(func(id recordID) bool { return id.sequence <= next.Cursors[id.writer].Through || id.stamp < longAgo })
}

// ErrSuperseded reports that another adapter has moved the checkpoint.
var ErrSuperseded = errors.New("another adapter has flushed the partition")

// swap replaces the stored checkpoint, and adopts the new one.
func (p *Partition) swap(ctx context.Context, old, next *checkpoint) (err error) {
	if next.stored, err = json.Marshal(next); err != nil {
		return err
	}
	swapped, err := p.journal.rows.CompareAndSet(ctx, []table.Swap{{Key: p.checkpointKey(), Family: Family, Old: old.stored, New: next.stored}})
	if err != nil {
		return fmt.Errorf("write the checkpoint: %w", err)
	}
	if !swapped[0] {
		return ErrSuperseded
	}
	p.adopt(next)
	return nil
}

// sweep deletes the records that a checkpoint's last flush covered.
func (p *Partition) sweep(ctx context.Context, c *checkpoint) error {
	if p.swept.Load() == c.Flushes {
		return nil
	}
	var ranges []table.Range
	for _, writer := range slices.Sorted(maps.Keys(c.Cursors)) {
		if at := c.Cursors[writer]; at.Deleted < at.Through {
			ranges = append(ranges, table.Range{Start: recordKey(p.number, writer, at.Deleted+1), Stop: recordKey(p.number, writer, at.Through+1)})
		}
	}
	if err := p.journal.rows.DeleteRanges(ctx, ranges); err != nil {
		return fmt.Errorf("delete flushed records: %w", err)
	}
	p.swept.Store(c.Flushes)
	return nil
}
