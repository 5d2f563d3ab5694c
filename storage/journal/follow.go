package journal

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/promtsd/promtsd/storage/table"
)

// scanned is what one scan of a partition found beyond the view.
type scanned struct {
	records []storedRecord
	// strays are the keys that no record can have.
	strays [][]byte
	// checkpoint is nil if there is none, or if the stored one is damaged.
	checkpoint *checkpoint
	damaged    []byte
}

type storedRecord struct {
	id    recordID // without its ticket
	value []byte
}

// Refresh reads the partition again, even where no other process writes the table.
func (p *Partition) Refresh(ctx context.Context) error {
	if p.journal.options.Exclusive {
		defer p.journal.writer.pause(p)()
	}
	return p.follow(ctx)
}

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
	found, err := p.scanWithCarried(ctx)
	if err != nil {
		return err
	}
	// Carried points enter the view before the checkpoint takes their originals out of it.
	firstCarried := len(found.records)
	for firstCarried > 0 && isCarrier(found.records[firstCarried-1].id.writer) {
		firstCarried--
	}
	p.applyStored(found.records[firstCarried:])
	if found.checkpoint != nil {
		p.adopt(found.checkpoint)
	}
	p.applyStored(found.records[:firstCarried])
	p.mu.Lock()
	defer p.mu.Unlock()
	p.strays, p.damagedCheckpoint = found.strays, found.damaged
	p.lastFollow = number
	return nil
}

// scanWithCarried scans again after a flush that carried points. The scan may
// have passed their keys just before they were written.
func (p *Partition) scanWithCarried(ctx context.Context) (*scanned, error) {
	known := p.current().Flushes
	for {
		found, err := p.scan(ctx)
		if err != nil || found.checkpoint == nil || found.checkpoint.Flushes <= known || len(found.checkpoint.Refused) == 0 {
			return found, err
		}
		known = found.checkpoint.Flushes
	}
}

func (p *Partition) scan(ctx context.Context) (*scanned, error) {
	found := &scanned{}
	err := p.journal.rows.Scan(ctx, p.unseen(), table.Filter{DeletedGaps: true}, func(row table.Row) (err error) {
		value := bytes.Clone(row.Cells[0].Value)
		id, isRecord := parseRecordKey(row.Key)
		switch {
		case isRecord:
			found.records = append(found.records, storedRecord{id, value})
		case bytes.Equal(row.Key, p.checkpointKey()):
			found.checkpoint, err = p.parseCheckpoint(value)
		default:
			found.strays = append(found.strays, bytes.Clone(row.Key))
		}
		if errors.Is(err, errDamagedCheckpoint) {
			found.damaged = value
			return nil
		}
		return err
	})
	return found, err
}

// applyStored brings records into the view, and sets aside those that cannot be read.
func (p *Partition) applyStored(records []storedRecord) {
	var names nameReader
	for i, stored := range records {
		p.noteMissingBefore(stored.id)
		record, err := decodeRecord(stored.id, stored.value, p.journal.options.Layout, &names)
		writersLast := i+1 == len(records) || records[i+1].id.writer != stored.id.writer
		if err == nil || errors.Is(err, errNamesUnknown) && writersLast && p.landedLate(stored.id) {
			p.applyFollowed(record)
			continue
		}
		names = nameReader{} // What it named cannot be trusted.
		p.setAside(Unreadable{Writer: stored.id.writer, From: stored.id.sequence, Through: stored.id.sequence, Why: err.Error()})
	}
}

// landedLate reports a commit that failed and yet was stored. Only such a record
// is read apart from those that name its series, and it was never acknowledged.
// It follows a sound record that the view has.
func (p *Partition) landedLate(id recordID) bool {
	p.mu.RLock()
	defer p.mu.RUnlock()
	afterDamage := slices.ContainsFunc(p.unreadable, func(u Unreadable) bool { return u.Writer == id.writer })
	return p.journal.options.Exclusive && !afterDamage && id.sequence > 1 && id.sequence == p.seen[id.writer]+1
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
