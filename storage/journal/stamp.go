package journal

import (
	"context"
	"slices"

	"github.com/promtsd/promtsd/storage/dense"
	"github.com/promtsd/promtsd/storage/format"
)

// A stamp is a cell's timestamp, in Unix milliseconds. HBase orders the writes to
// a column by it, so the stamps of a row must rise from one flush to the next.
// They must also follow the clock, or they would hide a stock TSD's later writes.
//
// After a wrong clock the two rules clash. The rows that it may have stamped then
// keep stamps of their own, ahead of the clock, and all others go back to it.

const (
	// StampGrain divides every stamp, which tells most cells of a TSD from ours.
	StampGrain = 10
	// farAhead is more than two sound clocks can differ by, in milliseconds.
	farAhead = 120_000
)

// StampAfter returns the first stamp whose deletes, which are stamped 1 less, hide a cell stamped t.
func StampAfter(t int64) int64 { return t - t%StampGrain + StampGrain }

// times is every instant up to Through, and some whole days after it.
type times struct {
	Through int64   `json:"through"`
	Days    []int64 `json:"days,omitempty"` // sorted
}

func (s times) holds(t int64) bool {
	_, listed := slices.BinarySearch(s.Days, t-t%format.Day)
	return t <= s.Through || listed
}

func (s times) join(other times) times {
	joined := times{Through: max(s.Through, other.Through), Days: dense.Set(slices.Concat(s.Days, other.Days))}
	joined.Days = slices.DeleteFunc(joined.Days, func(day int64) bool { return day+format.Day-1 <= joined.Through })
	return joined
}

// timesUpTo returns the times that rows may hold, given the newest. One sample of
// the far future must not make all the time before it count.
func (j *Journal) timesUpTo(ctx context.Context, newest int64) (times, error) {
	now := j.options.Clock().UnixMilli()
	if newest <= now+format.Day {
		return times{Through: newest}, nil
	}
	tomorrow := now - now%format.Day + format.Day
	days, err := j.options.Days(ctx, tomorrow, newest)
	return times{Through: tomorrow - 1, Days: days}, err
}

// ahead is the rows whose stamps are ahead of the clock, and the highest of those.
type ahead struct {
	Stamp int64 `json:"stamp"`
	Rows  times `json:"rows"`
}

func (a ahead) join(other ahead) ahead {
	return ahead{Stamp: max(a.Stamp, other.Stamp), Rows: a.Rows.join(other.Rows)}
}

// reserved is the stamps that a plan took beyond its own, to replace later cells.
type reserved struct {
	// Flushes is that of the plan's checkpoint.
	Flushes uint32 `json:"flushes"`
	Near    int64  `json:"near,omitempty"`
	Far     ahead  `json:"far,omitzero"`
}

// stamp gives a new plan its stamps.
func (p *Partition) stamp(ctx context.Context, plan *planned, at *checkpoint, r reserved) error {
	used, future := at.Stamp, at.Ahead
	if r.Flushes+1 == at.Flushes {
		used = max(used, r.Near)
		future = future.join(r.Far)
	}
	now := p.journal.options.Clock().UnixMilli()
	switch {
	case plan.Horizon == 0: // Format 1 has one stamp for all rows.
		used = max(used, future.Stamp)
	case used > now+farAhead:
		rows, err := p.journal.timesUpTo(ctx, at.Newest)
		if err != nil {
			return err
		}
		future = future.join(ahead{Stamp: used, Rows: rows})
		used = 0
	}
	plan.Stamp = StampAfter(max(now, used))
	if future.Stamp >= plan.Stamp {
		plan.Ahead = ahead{Stamp: StampAfter(future.Stamp), Rows: future.Rows}
	}
	return nil
}

// Stamp returns the timestamp of the cells that the plan writes to a row. Deletes
// are stamped 1 less, which is still later than the previous plan's cells.
func (plan *Plan) Stamp(base int64) int64 {
	stored := plan.checkpoint.Plan
	if stored.Ahead.Stamp > 0 && stored.Ahead.Rows.holds(base) {
		return stored.Ahead.Stamp
	}
	return stored.Stamp
}

// StampOver returns the stamp for a write that replaces a row's cells, of which
// the newest may be later than the plan. The next Check makes it known to later plans.
func (plan *Plan) StampOver(base, newest int64) int64 {
	if newest < plan.Stamp(base) {
		return plan.Stamp(base)
	}
	// A TSD that compacts a row writes its cell and, a moment later, delete markers.
	const compactionMillis = 1000
	stamp := StampAfter(newest + compactionMillis)
	if stamp <= plan.checkpoint.Plan.Stamp+farAhead {
		plan.reserving.Near = max(plan.reserving.Near, stamp)
	} else {
		row := times{Days: []int64{base - base%format.Day}}
		plan.reserving.Far = plan.reserving.Far.join(ahead{Stamp: stamp, Rows: row})
	}
	return stamp
}

// reserve stores the stamps that StampOver has given. It comes before they are
// used, since nobody can read a delete marker's stamp afterwards.
func (plan *Plan) reserve(ctx context.Context) error {
	wanted, flushes := plan.reserving, plan.checkpoint.Flushes
	if wanted.Near == 0 && wanted.Far.Stamp == 0 {
		return nil
	}
	plan.reserving = reserved{}
	_, err := plan.partition.changeFence(ctx, func(f *fence) {
		if f.Reserved.Flushes < flushes {
			f.Reserved = reserved{Flushes: flushes}
		}
		if f.Reserved.Flushes == flushes {
			f.Reserved.Near = max(f.Reserved.Near, wanted.Near)
			f.Reserved.Far = f.Reserved.Far.join(wanted.Far)
		}
	})
	return err
}
