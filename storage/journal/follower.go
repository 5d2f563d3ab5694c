package journal

import (
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/promtsd/promtsd/storage/head"
)

// follower feeds one partition's records to the head, each once, and truncates the
// head as the checkpoint moves. It reads no table.
type follower struct {
	journal *Journal

	// committed is this adapter's records on their way into the head. It borrows
	// their batches, whose callers wait until it is empty. Its lock is taken last.
	committedMu sync.Mutex
	committed   []committed

	mu sync.RWMutex
	progress
}

// committed is a record that this adapter has stored.
type committed struct {
	id    head.RecordID
	parts []head.Part
}

func newFollower(j *Journal, number byte) *follower {
	partitions := j.options.Head.Partitions()
	return &follower{journal: j, progress: newProgress(partitions[number], int(number), len(partitions))}
}

// addCommitted does not wait for the head, so that the writer can go on to its next commit.
func (f *follower) addCommitted(c committed) {
	f.committedMu.Lock()
	defer f.committedMu.Unlock()
	f.committed = append(f.committed, c)
}

// applyCommitted returns once every record committed so far is in the head.
func (f *follower) applyCommitted() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.committedMu.Lock()
	records := f.committed
	f.committed = nil
	f.committedMu.Unlock()
	for _, c := range records {
		f.apply(c.id, func() int64 { return f.points.Append(c.id, c.parts) })
	}
}

// applyScan takes all that a scan found.
func (f *follower) applyScan(found *scanned) {
	// Carriers sort last. Their points enter the head before the checkpoint takes the originals out of it.
	firstCarried := len(found.records)
	for firstCarried > 0 && isCarrier(found.records[firstCarried-1].id.Writer) {
		firstCarried--
	}
	f.applyStored(found.records[firstCarried:])
	if found.checkpoint != nil {
		f.adopt(found.checkpoint)
	}
	f.applyStored(found.records[:firstCarried])

	f.mu.Lock()
	defer f.mu.Unlock()
	f.strays = found.strays
	f.damaged = found.damagedCheckpoint
}

// applyStored brings records into the head, and sets aside those that cannot be read.
func (f *follower) applyStored(records []storedRecord) {
	decoder := recordDecoder{layout: f.journal.options.Layout}
	for i, stored := range records {
		record, err := decoder.decode(stored)
		isWritersLast := i+1 == len(records) || records[i+1].id.Writer != stored.id.Writer
		f.mu.Lock()
		f.noteGapBefore(stored.id)
		switch {
		case err == nil, errors.Is(err, errNamesUnknown) && isWritersLast && f.landedLate(stored.id):
			f.journal.order.saw(record.id.Ticket)
			f.apply(record.id, func() int64 { return f.points.AppendDecoded(record.id, &record.Decoded) })
		default:
			decoder.forgetNames() // What it named cannot be trusted.
			id := stored.id
			f.passOver(Unreadable{Writer: id.Writer, From: id.Sequence, Through: id.Sequence, Why: err.Error()})
		}
		f.mu.Unlock()
	}
}

// landedLate reports a commit that failed and yet was stored. Only such a record
// is read apart from those that name its series, and it was never acknowledged.
// It follows a sound record that the head has. The caller holds the lock.
func (f *follower) landedLate(id head.RecordID) bool {
	followsSeen := id.Sequence > 1 && id.Sequence == f.seen[id.Writer]+1
	return f.journal.options.Traits.SingleProcess && followsSeen && !f.unreadable.hasWriter(id.Writer)
}

// adopt moves to a checkpoint, if it is a later one.
func (f *follower) adopt(next *checkpoint) {
	// The counter may be behind, after a restart of the embedded store or a restore.
	f.journal.order.saw(next.highestFence())
	f.mu.Lock()
	defer f.mu.Unlock()
	f.moveTo(next)
}

func (f *follower) current() *checkpoint {
	f.mu.RLock()
	defer f.mu.RUnlock()
	return f.checkpoint
}

func (f *follower) damagedCheckpoint() []byte {
	f.mu.RLock()
	defer f.mu.RUnlock()
	return f.damaged
}

// cursors returns how far each writer's records have been seen.
func (f *follower) cursors() cursors {
	f.mu.RLock()
	defer f.mu.RUnlock()
	return maps.Clone(f.seen)
}

func (f *follower) hasSeenRecords() bool { return len(f.cursors()) > 0 }

// distrustRowsThrough says that rows may hold points up to t of which the head knows nothing.
func (f *follower) distrustRowsThrough(t int64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.unknown.extendTo(t)
}

func (f *follower) unknownTimes() instants {
	f.mu.RLock()
	defer f.mu.RUnlock()
	return f.unknown
}

func (f *follower) flushedAt(timestamp int64) bool {
	f.mu.RLock()
	defer f.mu.RUnlock()
	return slices.Contains(f.recentFlushes[:], timestamp)
}

// newestTimes returns the newest sample times of the last few stretches of writes.
func (f *follower) newestTimes() [4]int64 {
	f.mu.RLock()
	defer f.mu.RUnlock()
	return [...]int64{f.checkpoint.Newest, f.window.previous, f.window.from, f.window.to}
}

func (f *follower) backlog(interval time.Duration) Backlog {
	f.mu.RLock()
	defer f.mu.RUnlock()
	if !f.window.isOpen() {
		return Backlog{}
	}
	due := f.window.hasLasted(interval) || f.checkpoint.Plan != nil
	return Backlog{Bytes: f.points.Bytes(), Age: time.Since(f.window.opened), Due: due}
}

func (f *follower) setAside() SetAside {
	f.mu.RLock()
	defer f.mu.RUnlock()
	return SetAside{
		Unreadable: slices.Concat(f.checkpoint.Unreadable, f.unreadable),
		Strays:     f.strays,
		Refused:    f.checkpoint.Refused,
	}
}

// unreadableWithin returns the parts within a cut of the stretches that the checkpoint does not list yet.
func (f *follower) unreadableWithin(cut cursors) []Unreadable {
	f.mu.RLock()
	defer f.mu.RUnlock()
	return f.unreadable.upTo(cut)
}

// cut returns each writer's last unflushed record before its first with a ticket above limit.
func (f *follower) cut(limit head.Ticket) cursors {
	f.mu.RLock()
	defer f.mu.RUnlock()
	cut := cursors{}
	pastLimit := map[uint64]bool{}
	for _, id := range f.points.Records() {
		if id.Ticket > limit {
			pastLimit[id.Writer] = true
		}
		if !pastLimit[id.Writer] && !f.checkpoint.covers(id) {
			cut[id.Writer] = id.Sequence
		}
	}
	return cut
}

// beginFlush starts a walk through the head for the plan of a checkpoint, unless a later
// one has been adopted. narrowed takes the place of the unknown times up to its Through.
func (f *follower) beginFlush(at *checkpoint, narrowed instants) (*head.Flush, instants, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	cut := at.Plan.Cut
	// A record that the plan includes and that the head has never had is missing.
	for writer, last := range cut {
		if !isCarrier(writer) {
			f.passOver(Unreadable{Writer: writer, Through: last, Why: whyMissing})
		}
	}
	if f.checkpoint.version() != at.version() {
		return nil, instants{}, ErrSuperseded
	}
	f.unknown = narrowed.join(instants{Through: head.NoTime, Days: f.unknown.Days})
	walk := f.points.BeginFlush(func(id head.RecordID) bool { return id.Sequence <= cut[id.Writer] })
	return walk, f.unknown, nil
}
