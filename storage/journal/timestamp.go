package journal

import (
	"context"
	"slices"

	"github.com/promtsd/promtsd/internal/sets"
	"github.com/promtsd/promtsd/storage/format"
)

// HBase orders the writes to a column by their cells' timestamps, which are Unix milliseconds.
// So a row's timestamps must rise from one flush to the next. They must also follow the
// clock, or they would hide a stock TSD's later writes.
//
// After a wrong clock the two rules clash. The rows that it may have stamped then
// keep timestamps of their own, ahead of the clock, and all others go back to it.
//
// Say that a clock was a year fast for one flush, which wrote points up to 10:00. Later
// plans stamp the rows up to 10:00 just above that flush, and the row of 11:00 by the clock.

const (
	// TimestampGrain divides every timestamp of ours, which tells most cells of a TSD from them.
	TimestampGrain = 10
	// farAhead is more than two sound clocks can differ by, in milliseconds.
	farAhead = 120_000
)

// timestampAfter returns the first timestamp whose deletes, which are stamped 1 less, hide a cell stamped t.
func timestampAfter(t int64) int64 { return t - t%TimestampGrain + TimestampGrain }

// instants is a set of sample times: every one up to Through, and some whole days after it.
type instants struct {
	Through int64   `json:"through"`
	Days    []int64 `json:"days,omitempty"` // sorted
}

func (s *instants) holds(t int64) bool { return t <= s.Through || sets.Has(s.Days, format.DayStart(t)) }

func (s *instants) extendTo(t int64) { s.Through = max(s.Through, t) }

func (s *instants) join(other instants) instants {
	through := max(s.Through, other.Through)
	days := sets.Sorted(slices.Concat(s.Days, other.Days))
	days = slices.DeleteFunc(days, func(day int64) bool { return format.DayEnd(day) <= through })
	return instants{Through: through, Days: days}
}

// instantsUpTo returns the times that rows may hold, given the newest. One sample of
// the far future must not make all the time before it count.
func instantsUpTo(ctx context.Context, options *Options, newest int64) (instants, error) {
	now := options.Clock().UnixMilli()
	if newest <= now+format.Day {
		return instants{Through: newest}, nil
	}
	endOfToday := format.DayEnd(now)
	days, err := options.Days(ctx, endOfToday+1, newest)
	return instants{Through: endOfToday, Days: days}, err
}

// rowsAhead is the rows whose timestamps are ahead of the clock, and the highest of those.
type rowsAhead struct {
	Timestamp int64    `json:"stamp"`
	Rows      instants `json:"rows"`
}

func (a *rowsAhead) add(other rowsAhead) {
	a.Timestamp = max(a.Timestamp, other.Timestamp)
	a.Rows = a.Rows.join(other.Rows)
}

// reservation is the timestamps that a plan took beyond its own, to replace later cells.
type reservation struct {
	// Flushes is that of the plan's checkpoint.
	Flushes uint32 `json:"flushes"`
	// Near is the highest that is close to the clock. The next plan goes above it for all rows.
	Near int64     `json:"near,omitempty"`
	Far  rowsAhead `json:"far,omitzero"`
}

// chooseTimestamps sets those of a new plan that follows a checkpoint.
func (p *storedPlan) chooseTimestamps(ctx context.Context, options *Options, at *checkpoint, reserved reservation) error {
	used := at.Timestamp
	ahead := at.Ahead
	reservedByLastPlan := reserved.Flushes+1 == at.Flushes
	if reservedByLastPlan {
		used = max(used, reserved.Near)
		ahead.add(reserved.Far)
	}
	now := options.Clock().UnixMilli()
	switch {
	case p.isFormat1(): // It has one timestamp for all rows.
		used = max(used, ahead.Timestamp)
	case used > now+farAhead: // The last plan's clock was fast.
		rows, err := instantsUpTo(ctx, options, at.Newest)
		if err != nil {
			return err
		}
		ahead.add(rowsAhead{Timestamp: used, Rows: rows})
		used = 0
	}
	p.Timestamp = timestampAfter(max(now, used))
	if ahead.Timestamp >= p.Timestamp {
		p.Ahead = rowsAhead{Timestamp: timestampAfter(ahead.Timestamp), Rows: ahead.Rows}
	}
	return nil
}

// Timestamp returns that of the cells that the plan writes to a row. Deletes
// are stamped 1 less, which is still later than the previous plan's cells.
func (plan *Plan) Timestamp(base int64) int64 {
	stored := plan.checkpoint.Plan
	if stored.Ahead.Timestamp > 0 && stored.Ahead.Rows.holds(base) {
		return stored.Ahead.Timestamp
	}
	return stored.Timestamp
}

// TimestampOver returns that for a write that replaces a row's cells, of which the newest
// may be later than the plan. The next PrepareWrite makes it known to later plans.
func (plan *Plan) TimestampOver(base, newest int64) int64 {
	if newest < plan.Timestamp(base) {
		return plan.Timestamp(base)
	}
	// A TSD that compacts a row writes its cell and, a moment later, delete markers.
	const compactionMillis = 1000
	timestamp := timestampAfter(newest + compactionMillis)
	if timestamp <= plan.checkpoint.Plan.Timestamp+farAhead {
		plan.unreserved.Near = max(plan.unreserved.Near, timestamp)
	} else {
		day := instants{Days: []int64{format.DayStart(base)}}
		plan.unreserved.Far.add(rowsAhead{Timestamp: timestamp, Rows: day})
	}
	return timestamp
}

// reserveTimestamps stores those that TimestampOver has given.
//
// Nobody can read a delete marker's timestamp. A later plan that stayed below it would
// write cells that the marker hides. So the timestamps are stored before they are used.
func (plan *Plan) reserveTimestamps(ctx context.Context) error {
	wanted := plan.unreserved
	if wanted.Near == 0 && wanted.Far.Timestamp == 0 {
		return nil
	}
	plan.unreserved = reservation{}
	flushes := plan.checkpoint.Flushes
	partition := plan.partition
	_, err := partition.journal.order.changeFence(ctx, partition.table.number, func(f *fence) {
		if f.Reserved.Flushes < flushes {
			f.Reserved = reservation{Flushes: flushes}
		}
		if f.Reserved.Flushes == flushes {
			f.Reserved.Near = max(f.Reserved.Near, wanted.Near)
			f.Reserved.Far.add(wanted.Far)
		}
	})
	return err
}
