package journal

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"

	"github.com/promtsd/promtsd/storage/control"
	"github.com/promtsd/promtsd/storage/table"
)

// The checkpoint sorts after the records, so one scan reads them and then it. A record
// that the scan misses because it was deleted is then one that the checkpoint covers.
const checkpointByte = 0xff

// cursors is a sequence number for each writer.
type cursors = map[uint64]uint64

// partitionTable is one partition's rows in the journal table.
type partitionTable struct {
	rows   table.Table
	number byte
	// swept is the count of flushes whose records are known to be deleted.
	swept atomic.Uint32
}

// scanned is what one scan of a partition found.
type scanned struct {
	records []storedRecord
	// strays are the keys that no record can have.
	strays [][]byte
	// checkpoint is nil if there is none, or if the stored one is damaged.
	checkpoint        *checkpoint
	damagedCheckpoint []byte
}

func (t *partitionTable) checkpointKey() []byte { return []byte{t.number, checkpointByte} }

// keys returns the rows of some of a writer's records.
func (t *partitionTable) keys(writer, from, through uint64) table.Range {
	return table.Range{Start: recordKey(t.number, writer, from), Stop: recordKey(t.number, writer, through+1)}
}

// keysAfter returns the partition's keys, less each writer's records up to its cursor.
func (t *partitionTable) keysAfter(seen cursors) []table.Range {
	var ranges []table.Range
	start := []byte{t.number}
	for _, writer := range slices.Sorted(maps.Keys(seen)) {
		skipped := t.keys(writer, 0, seen[writer])
		ranges = append(ranges, table.Range{Start: start, Stop: skipped.Start})
		start = skipped.Stop
	}
	return append(ranges, table.Range{Start: start, Stop: []byte{t.number + 1}})
}

// scan reads what follows the cursors. It spares parsing the checkpoint if that is still known.
func (t *partitionTable) scan(ctx context.Context, seen cursors, known *checkpoint) (*scanned, error) {
	found := &scanned{}
	err := t.rows.Scan(ctx, t.keysAfter(seen), table.Filter{DeletedGaps: true}, func(row table.Row) error {
		value := bytes.Clone(row.Cells[0].Value)
		id, isRecord := parseRecordKey(row.Key)
		switch {
		case isRecord:
			found.records = append(found.records, storedRecord{id: id, value: value})
		case !bytes.Equal(row.Key, t.checkpointKey()):
			found.strays = append(found.strays, bytes.Clone(row.Key))
		case bytes.Equal(value, known.stored):
			found.checkpoint = known
		default:
			return found.setCheckpoint(value)
		}
		return nil
	})
	return found, err
}

func (s *scanned) setCheckpoint(stored []byte) (err error) {
	s.checkpoint, err = parseCheckpoint(stored)
	if errors.Is(err, errDamagedCheckpoint) {
		s.damagedCheckpoint = stored
		return nil
	}
	return err
}

// holdsCheckpoint reports whether the stored checkpoint is still that one.
func (t *partitionTable) holdsCheckpoint(ctx context.Context, c *checkpoint) (bool, error) {
	stored, err := control.Read(ctx, t.rows, string(t.checkpointKey()))
	return bytes.Equal(stored, c.stored), err
}

// swapCheckpoint returns ErrSuperseded unless the stored one is still old.
func (t *partitionTable) swapCheckpoint(ctx context.Context, old []byte, next *checkpoint) (err error) {
	next.stored, err = next.encode()
	if err != nil {
		return err
	}
	swapped, err := control.Swap(ctx, t.rows, string(t.checkpointKey()), old, next.stored)
	if err != nil {
		return fmt.Errorf("write the checkpoint: %w", err)
	}
	if !swapped {
		return ErrSuperseded
	}
	return nil
}

// sweep deletes the records that a checkpoint's last flush covered, but for the unreadable ones.
func (t *partitionTable) sweep(ctx context.Context, c *checkpoint) error {
	if t.swept.Load() == c.Flushes {
		return nil
	}
	var ranges []table.Range
	add := func(writer, from, through uint64) {
		if from <= through {
			ranges = append(ranges, t.keys(writer, from, through))
		}
	}
	for _, writer := range slices.Sorted(maps.Keys(c.Cursors)) {
		from := c.Cursors[writer].Deleted + 1
		for _, kept := range c.Unreadable {
			if kept.Writer == writer && kept.Through >= from {
				add(writer, from, kept.From-1)
				from = kept.Through + 1
			}
		}
		add(writer, from, c.Cursors[writer].Through)
	}
	if err := t.rows.DeleteRanges(ctx, ranges); err != nil {
		return fmt.Errorf("delete flushed records: %w", err)
	}
	t.swept.Store(c.Flushes)
	return nil
}
