package journal

import (
	"context"
	"fmt"
	"slices"

	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/head"
)

// Plan is one flush of a partition, recorded in its checkpoint before any row is written.
//
// A flusher can pause, lose its lease, and wake while another does its work. No lock
// would stop it, so none is relied on. Any number of adapters may carry out a plan at once,
// since all write the same points, and no later plan can be made until one has finished it.
type Plan struct {
	// Number names the plan's packed cells. It rises with each flush, and keeps up
	// with the clock so that a journal restored from a snapshot reuses none.
	Number uint32
	// Shared says that stock TSDs wrote to the tables when the plan was made.
	Shared bool
	// Resumed says that an earlier attempt may have written some of the rows.
	Resumed bool

	partition  *Partition
	checkpoint *checkpoint
	options    PlanOptions
	points     *head.Flush
	// unknown is the instants at which rows may hold points of which the head's series know nothing.
	unknown instants
	// newest is the latest instant that any row is known to hold.
	newest int64
	// unreserved is the timestamps that are chosen, and not yet made known to later plans.
	unreserved reservation
	refused    []RefusedRow
	// dropped is the keys of the refused rows that are given up.
	dropped [][]byte
}

// Next appends the next few series that have points in the head, in TSUID order, and none after the last.
func (plan *Plan) Next(dst []head.Flushing) ([]head.Flushing, error) {
	series, ok := plan.points.Next(dst)
	if !ok {
		return nil, ErrSuperseded
	}
	for i := range series {
		plan.newest = max(plan.newest, series[i].Last)
	}
	return series, nil
}

// Read adds a series' planned points to run, in the order in which they were written.
func (plan *Plan) Read(s *head.Flushing, run *format.Run) { plan.points.Read(s, run) }

// FollowsOurWrites reports that t is known to be later than all that earlier flushes,
// by any adapter, have put in the series' row of t.
func (plan *Plan) FollowsOurWrites(s *head.Flushing, t int64) bool {
	return s.FollowsRowAsRead(t) || t > s.NewestFlushed() && !plan.unknown.holds(t)
}

// RememberRead notes that the row at base was read, and the newest instant in it.
func (plan *Plan) RememberRead(s *head.Flushing, base, newest int64) {
	plan.newest = max(plan.newest, base) // The row may get no point, and only deletes.
	// While TSDs write, a read says nothing of what the row will hold at the next flush.
	if !plan.Shared {
		plan.points.RememberRead(s, base, newest)
	}
}

// PrepareWrite must come between reading rows and writing them. It returns
// ErrSuperseded if another adapter has finished the plan.
//
// Rows read after that may hold a later plan's cells. A flusher that went by them
// would write other cells than the plan's, and could undo the later ones. So it makes
// sure that the plan was still unfinished once it had read them.
func (plan *Plan) PrepareWrite(ctx context.Context) error {
	if plan.partition.journal.options.Traits.SingleProcess {
		return nil
	}
	if err := plan.reserveTimestamps(ctx); err != nil {
		return err
	}
	unfinished, err := plan.partition.table.holdsCheckpoint(ctx, plan.checkpoint)
	if err == nil && !unfinished {
		return ErrSuperseded
	}
	return err
}

// Finish records that the plan's points are in rows and in the index, drops
// them from the head and deletes their records.
func (plan *Plan) Finish(ctx context.Context) error {
	next := plan.nextCheckpoint()
	if len(next.Unreadable) > 0 && plan.checkpoint.Plan.isFormat1() {
		return fmt.Errorf("%s: %w", next.Unreadable[0].Why, errFormat1)
	}
	if len(next.Unreadable) > MaxSetAside {
		return fmt.Errorf("more than %d stretches of records cannot be read: see promtsd repair", MaxSetAside)
	}
	if err := plan.carryRefused(ctx); err != nil {
		return err
	}
	if err := plan.partition.replaceCheckpoint(ctx, plan.checkpoint.stored, next); err != nil {
		return err
	}
	return plan.partition.table.sweep(ctx, next)
}

func (plan *Plan) nextCheckpoint() *checkpoint {
	at, stored := plan.checkpoint, plan.checkpoint.Plan
	unreadable := slices.Concat(at.Unreadable, plan.partition.follower.unreadableWithin(stored.Cut))
	isDropped := func(u Unreadable) bool { return plan.options.drops(plan.partition.Keys(u).Start) }
	next := &checkpoint{
		Flushes:    at.Flushes + 1,
		Number:     plan.Number,
		Timestamp:  stored.Timestamp,
		Newest:     plan.newest,
		Cursors:    map[uint64]cursor{},
		Fence:      stored.Fence,
		Ahead:      stored.Ahead,
		Unreadable: slices.DeleteFunc(unreadable, isDropped),
		Refused:    plan.refused,
	}
	for writer, c := range at.Cursors {
		if next.keepsCursor(writer, c) {
			next.Cursors[writer] = cursor{Through: c.Through, Deleted: c.Through, Timestamp: c.Timestamp}
		}
	}
	for writer, last := range stored.Cut {
		next.Cursors[writer] = cursor{Through: last, Deleted: at.Cursors[writer].Through, Timestamp: stored.Timestamp}
	}
	return next
}
