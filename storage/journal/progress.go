package journal

import (
	"maps"
	"slices"

	"github.com/promtsd/promtsd/storage/head"
)

// progress is how far this adapter has come in one partition. Its follower's lock guards it.
type progress struct {
	points     *head.Partition
	checkpoint *checkpoint
	// seen is, by writer, the record up to which all are flushed or in the head.
	seen   cursors
	window window
	// unknown is the instants at which rows may hold points of which the head's series know nothing.
	unknown instants
	// recentFlushes is the cell timestamps of the last flushes.
	recentFlushes [32]int64

	// unreadable is the stretches that the checkpoint does not list yet.
	unreadable stretches
	// strays and damaged are the stray keys and the damaged checkpoint that the last scan found.
	strays  [][]byte
	damaged []byte
}

func newProgress(points *head.Partition, number, partitions int) progress {
	return progress{
		points:     points,
		checkpoint: &checkpoint{Newest: head.NoTime},
		seen:       cursors{},
		window:     firstWindow(number, partitions),
		unknown:    instants{Through: head.NoTime},
	}
}

// apply gives the head a record, unless it has had it. addPoints does that, and returns their
// newest time. A void record, or one with no addPoints, is only listed, so that a flush deletes it.
func (p *progress) apply(id head.RecordID, addPoints func() (newest int64)) {
	if id.Sequence <= p.seen[id.Writer] {
		return
	}
	p.seen[id.Writer] = id.Sequence
	if addPoints == nil || p.checkpoint.voids(id) {
		p.window.add(p.points.Append(id, nil))
		return
	}
	p.window.add(addPoints())
}

// passOver sets aside what the head has not had of a stretch. It lists that as one
// record with no points, so that a flush moves the checkpoint past it.
func (p *progress) passOver(stretch Unreadable) {
	stretch.From = max(stretch.From, p.seen[stretch.Writer]+1)
	if stretch.From > stretch.Through {
		return
	}
	p.apply(head.RecordID{Writer: stretch.Writer, Sequence: stretch.Through}, nil)
	p.unreadable.add(stretch)
}

// noteGapBefore sets aside the gap, if there is one, between a record and its writer's last.
func (p *progress) noteGapBefore(id head.RecordID) {
	// The cursor of a writer that has long been idle is dropped, and its records go on from there.
	lastIsKnown := p.seen[id.Writer] > 0 || p.checkpoint.Flushes == 0
	if lastIsKnown && !isCarrier(id.Writer) {
		p.passOver(Unreadable{Writer: id.Writer, Through: id.Sequence - 1, Why: whyMissing})
	}
}

// moveTo takes a checkpoint, if it is a later one, and drops from the head what that has flushed.
func (p *progress) moveTo(next *checkpoint) {
	previous := p.checkpoint
	if next.version() <= previous.version() {
		return
	}
	p.checkpoint = next
	if next.Flushes == previous.Flushes {
		return
	}
	p.recentFlushes[int(next.Flushes)%len(p.recentFlushes)] = next.Timestamp

	missedFlushes := next.Flushes > previous.Flushes+1
	skippedRecords := p.skipFlushed()
	missedRecords := missedFlushes || skippedRecords
	if missedRecords {
		p.unknown.extendTo(next.Newest)
	}
	p.forgetIdleWriters()
	truncated := p.points.Truncate(head.Truncation{
		FateOf: p.fateOf, MissedFlushes: missedFlushes, MissedRecords: missedRecords, NewestTime: p.window.to,
	})
	p.unknown.extendTo(truncated.NewestEvicted)
	p.window.reopen(truncated, len(p.points.Records()) > 0)
	p.unreadable.dropCovered(next)
}

// skipFlushed moves past the records that were flushed before the head had them, and reports whether there were any.
func (p *progress) skipFlushed() bool {
	skipped := false
	for writer, flushed := range p.checkpoint.Cursors {
		if flushed.Through > p.seen[writer] {
			p.seen[writer] = flushed.Through
			skipped = true
		}
	}
	return skipped
}

func (p *progress) fateOf(id head.RecordID) head.Fate {
	switch {
	case p.checkpoint.covers(id):
		return head.Flushed
	case !p.checkpoint.voids(id):
		return head.Unflushed
	case p.seen[id.Writer] == 0:
		return head.Forgotten
	}
	return head.Void
}

// forgetIdleWriters drops the writers that have no cursor and nothing to flush.
// Their void records may be long deleted, and a scan finds again those that are not.
func (p *progress) forgetIdleWriters() {
	busy := map[uint64]bool{}
	for _, id := range p.points.Records() {
		if p.fateOf(id) == head.Unflushed {
			busy[id.Writer] = true
		}
	}
	isIdle := func(writer uint64) bool { return !busy[writer] && p.checkpoint.Cursors[writer].Through == 0 }
	maps.DeleteFunc(p.seen, func(writer, _ uint64) bool { return isIdle(writer) })
	p.unreadable = slices.DeleteFunc(p.unreadable, func(u Unreadable) bool { return isIdle(u.Writer) })
}
