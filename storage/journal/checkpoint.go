package journal

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/promtsd/promtsd/storage/control"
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

	// Format 1 has none of these. Horizon and Ahead are those of the last plan.
	Horizon    int64        `json:"horizon,omitempty"`
	Ahead      ahead        `json:"ahead,omitzero"`
	Unreadable []Unreadable `json:"unreadable,omitempty"`
	Refused    []RefusedRow `json:"refused,omitempty"`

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
	// Horizon is the plan's ticket, or 0 in format 1.
	Horizon int64 `json:"horizon,omitempty"`
	Ahead   ahead `json:"ahead,omitzero"`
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

// voids reports a record that, unless it is flushed, came too late to take its turn.
func (c *checkpoint) voids(id recordID) bool {
	return id.writer >= fencedWriters && id.ticket < c.Horizon
}

func (c *checkpoint) fateOf(id recordID) fate {
	switch {
	case id.sequence <= c.Cursors[id.writer].Through:
		return flushed
	case c.voids(id):
		return void
	}
	return kept
}

// The checkpoint sorts after the records, so one scan reads them and then it.
const checkpointByte = 0xff

func (p *Partition) checkpointKey() []byte { return []byte{p.number, checkpointByte} }

func (p *Partition) current() *checkpoint {
	p.mu.RLock()
	defer p.mu.RUnlock()
	return p.checkpoint
}

// formatDigit begins a checkpoint of format 2. That is no JSON, so an adapter of
// format 1 stops at it, where it would drop the fields that it does not know.
const formatDigit = '2'

var (
	// ErrNewerFormat reports data that a later release has written.
	ErrNewerFormat = errors.New("the data has a newer format than this promtsd knows: run a newer one")
	// ErrSuperseded reports that another adapter has moved the checkpoint.
	ErrSuperseded = errors.New("another adapter has flushed the partition")

	errDamagedCheckpoint = errors.New("the checkpoint is damaged")
	errFormat1           = errors.New("nothing can be set aside until every adapter of the last release has stopped")
)

func (p *Partition) parseCheckpoint(stored []byte) (*checkpoint, error) {
	if current := p.current(); bytes.Equal(stored, current.stored) {
		return current, nil
	}
	if len(stored) > 1 && formatDigit < stored[0] && stored[0] <= '9' && stored[1] == '{' {
		return nil, ErrNewerFormat
	}
	c := &checkpoint{stored: stored}
	if json.Unmarshal(bytes.TrimPrefix(stored, []byte{formatDigit}), c) != nil {
		return nil, errDamagedCheckpoint
	}
	return c, nil
}

func (c *checkpoint) encode() ([]byte, error) {
	text, err := json.Marshal(c)
	if c.Horizon > 0 || c.Plan != nil && c.Plan.Horizon > 0 {
		text = append([]byte{formatDigit}, text...)
	}
	return text, err
}

// adopt moves the view to a checkpoint, if it is a later one.
func (p *Partition) adopt(next *checkpoint) {
	// The counter may be behind, after a restart of the embedded store or a restore.
	p.journal.sawTicket(next.Horizon)
	if next.Plan != nil {
		p.journal.sawTicket(next.Plan.Horizon)
	}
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
	missedFlushes := next.Flushes > previous.Flushes+1
	missedRecords := missedFlushes
	for writer, c := range next.Cursors {
		if c.Through > p.seen[writer] {
			p.seen[writer], missedRecords = c.Through, true
		}
	}
	if missedRecords {
		// Rows may now hold points that the view never saw.
		p.unknown.Through = max(p.unknown.Through, next.Newest)
		p.forgetReads()
	}
	p.forgetIdleWriters()
	p.trim(missedFlushes)
	p.forgetCovered(next)
}

// forgetIdleWriters drops the writers that have no cursor and nothing to flush.
// Their void records may be long deleted, and a scan finds again those that are
// not. The caller holds the lock.
func (p *Partition) forgetIdleWriters() {
	busy := map[uint64]bool{}
	for _, id := range p.history.records {
		if p.checkpoint.fateOf(id) == kept {
			busy[id.writer] = true
		}
	}
	idle := func(writer uint64) bool { return !busy[writer] && p.checkpoint.Cursors[writer].Through == 0 }
	maps.DeleteFunc(p.seen, func(writer, _ uint64) bool { return idle(writer) })
	p.unreadable = slices.DeleteFunc(p.unreadable, func(u Unreadable) bool { return idle(u.Writer) })
}

// swap replaces the stored checkpoint, and adopts the new one.
func (p *Partition) swap(ctx context.Context, old []byte, next *checkpoint) (err error) {
	next.stored, err = next.encode()
	if err != nil {
		return err
	}
	swapped, err := control.Swap(ctx, p.journal.rows, string(p.checkpointKey()), old, next.stored)
	if err != nil {
		return fmt.Errorf("write the checkpoint: %w", err)
	}
	if !swapped {
		return ErrSuperseded
	}
	p.adopt(next)
	return nil
}

// mend replaces a damaged checkpoint with the last one that this adapter saw, or
// else an empty one. Records that were flushed or void, and not yet deleted, may
// then be flushed again.
func (p *Partition) mend(ctx context.Context) error {
	p.mu.RLock()
	next, damaged := *p.checkpoint, p.damagedCheckpoint
	p.mu.RUnlock()
	if damaged == nil {
		return nil
	}
	// Other adapters adopt only a count above theirs, which is far below the clock's seconds.
	now := p.journal.options.Clock()
	next.Flushes = max(next.Flushes+2, uint32(now.Unix()))
	next.Newest = max(next.Newest, now.UnixMilli())
	next.Plan = nil
	return p.swap(ctx, damaged, &next)
}

// sweep deletes the records that a checkpoint's last flush covered, but for the unreadable ones.
func (p *Partition) sweep(ctx context.Context, c *checkpoint) error {
	if p.swept.Load() == c.Flushes {
		return nil
	}
	var ranges []table.Range
	add := func(writer, from, through uint64) {
		if from <= through {
			ranges = append(ranges, table.Range{Start: recordKey(p.number, writer, from), Stop: recordKey(p.number, writer, through+1)})
		}
	}
	for _, writer := range slices.Sorted(maps.Keys(c.Cursors)) {
		from := c.Cursors[writer].Deleted + 1
		for _, u := range c.Unreadable {
			if u.Writer == writer && u.Through >= from {
				add(writer, from, u.From-1)
				from = u.Through + 1
			}
		}
		add(writer, from, c.Cursors[writer].Through)
	}
	if err := p.journal.rows.DeleteRanges(ctx, ranges); err != nil {
		return fmt.Errorf("delete flushed records: %w", err)
	}
	p.swept.Store(c.Flushes)
	return nil
}
