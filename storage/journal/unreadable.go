package journal

import (
	"bytes"
	"context"
	"fmt"
	"slices"

	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/table"
)

// MostSetAside bounds a partition's unreadable stretches, and its refused rows.
// More than this is a fault of the whole table, and fails the flush.
const MostSetAside = 256

const whyMissing = "the record is missing"

// Unreadable is a stretch of one writer's records that are damaged or missing.
// Flushes pass over it and leave its bytes where they are, until an operator drops it.
type Unreadable struct {
	Writer  uint64 `json:"writer"`
	From    uint64 `json:"from"`
	Through uint64 `json:"through"`
	Why     string `json:"why"`
}

// Keys returns the rows of a stretch of this partition.
func (p *Partition) Keys(u Unreadable) table.Range {
	return table.Range{Start: recordKey(p.number, u.Writer, u.From), Stop: recordKey(p.number, u.Writer, u.Through+1)}
}

// SetAside is what a partition's flushes pass over.
type SetAside struct {
	Unreadable []Unreadable
	// Strays are keys among the records that no record can have.
	Strays  [][]byte
	Refused []RefusedRow
}

// SetAside answers from the view.
func (p *Partition) SetAside() SetAside {
	p.mu.RLock()
	defer p.mu.RUnlock()
	return SetAside{Unreadable: slices.Concat(p.checkpoint.Unreadable, p.unreadable), Strays: p.strays, Refused: p.checkpoint.Refused}
}

// setAside puts a stretch in the view as one record with no points, so that a flush passes it.
func (p *Partition) setAside(u Unreadable) {
	p.mu.Lock()
	defer p.mu.Unlock()
	u.From = max(u.From, p.seen[u.Writer]+1)
	if u.From > u.Through {
		return
	}
	p.apply(recordID{writer: u.Writer, sequence: u.Through}, nil)
	last := len(p.unreadable) - 1
	if last >= 0 && p.unreadable[last].Writer == u.Writer && p.unreadable[last].Through+1 == u.From {
		p.unreadable[last].Through = u.Through
	} else {
		p.unreadable = append(p.unreadable, u)
	}
}

// noteMissingBefore sets aside the gap, if there is one, between a record and its writer's last.
func (p *Partition) noteMissingBefore(id recordID) {
	p.mu.RLock()
	seen := p.seen[id.writer]
	// The cursor of a writer that has long been idle is dropped, and its records go on from there.
	known := seen > 0 || p.checkpoint.Flushes == 0
	p.mu.RUnlock()
	if known && id.sequence > seen+1 && !isCarrier(id.writer) {
		p.setAside(Unreadable{Writer: id.writer, Through: id.sequence - 1, Why: whyMissing})
	}
}

// unreadableAfter returns the stretches that the checkpoint lists once the plan is finished.
func (plan *Plan) unreadableAfter() []Unreadable {
	p := plan.partition
	p.mu.RLock()
	defer p.mu.RUnlock()
	all := slices.Clone(plan.checkpoint.Unreadable)
	for _, u := range p.unreadable {
		u.Through = min(u.Through, plan.checkpoint.Plan.Cut[u.Writer])
		if u.From <= u.Through {
			all = append(all, u)
		}
	}
	return slices.DeleteFunc(all, func(u Unreadable) bool { return plan.options.drops(p.Keys(u).Start) })
}

// forgetCovered leaves the stretches that a checkpoint covers to its list. The caller holds the lock.
func (p *Partition) forgetCovered(c *checkpoint) {
	for i, u := range p.unreadable {
		p.unreadable[i].From = max(u.From, c.Cursors[u.Writer].Through+1)
	}
	p.unreadable = slices.DeleteFunc(p.unreadable, func(u Unreadable) bool { return u.From > u.Through })
}

// Recover appends the points of a stretch as a new write, if all of it can now be read.
func (p *Partition) Recover(ctx context.Context, u Unreadable) error {
	j := p.journal
	var batch Batch
	var names nameReader
	count := uint64(0)
	err := j.rows.Scan(ctx, []table.Range{p.Keys(u)}, table.Filter{}, func(row table.Row) error {
		id, _ := parseRecordKey(row.Key)
		record, err := decodeRecord(id, bytes.Clone(row.Cells[0].Value), j.options.Layout, &names)
		if err != nil {
			return fmt.Errorf("row %X: %w", row.Key, err)
		}
		var series []Series
		for i, point := range record.run.Points {
			if record.series[i] != nil {
				series = j.Series(series[:0], format.BorrowID(record.series[i]))
			}
			batch.Add(series[0], point, record.run.BlobOf(point))
		}
		count++
		return nil
	})
	if err != nil {
		return err
	}
	if missing := u.Through - u.From + 1 - count; missing > 0 {
		return fmt.Errorf("%d of its records are missing", missing)
	}
	return j.Append(&batch)
}
