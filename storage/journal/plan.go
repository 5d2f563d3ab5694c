package journal

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/promtsd/promtsd/storage/control"
	"github.com/promtsd/promtsd/storage/format"
)

// Plan is one flush of a partition, recorded in its checkpoint before any row
// is written. No lock fences a flusher that pauses and wakes, so none is relied
// on: any number of adapters may carry out a plan at once, and no later plan
// can be made until one of them has finished it.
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
	included   []bool // by record
	options    PlanOptions
	unknown    times
	newest     int64
	reserving  reserved
	refused    []RefusedRow
	dropped    [][]byte // the keys of refused rows that are given up
	// metrics and then places are those that Next has yet to come to.
	metrics []uint64
	places  []uint32
	sorter  sorter
}

// Planned is a series of a plan.
type Planned struct {
	Unflushed
	series *series
	memory flushMemory
}

// PlanOptions says how to flush.
type PlanOptions struct {
	// Shared says that stock TSDs may write to the tables.
	Shared bool
	// Drop holds the keys of refused rows and unreadable stretches that an operator gives up.
	Drop [][]byte
}

func (o *PlanOptions) drops(key []byte) bool {
	return slices.ContainsFunc(o.Drop, func(dropped []byte) bool { return bytes.Equal(dropped, key) })
}

// Plan returns the partition's unfinished plan, or else makes one of all that
// is acknowledged so far. It returns nil if there is nothing to flush.
func (p *Partition) Plan(ctx context.Context, options PlanOptions) (*Plan, error) {
	at, next, err := p.survey(ctx, options)
	if err != nil {
		return nil, err
	}
	if at.Plan != nil {
		return p.begin(ctx, at, true, options)
	}
	if err := p.sweep(ctx, at); err != nil || next == nil {
		return nil, err
	}
	withPlan := *at
	withPlan.Plan = next
	if err := p.swap(ctx, at.stored, &withPlan); err != nil {
		return nil, err
	}
	return p.begin(ctx, &withPlan, false, options)
}

// survey returns the checkpoint and, if it needs one, a plan for all that is acknowledged so far.
func (p *Partition) survey(ctx context.Context, options PlanOptions) (*checkpoint, *planned, error) {
	j := p.journal
	if j.options.Exclusive {
		defer j.writer.pause(p)()
	}
	if err := p.follow(ctx); err != nil {
		return nil, nil, err
	}
	if err := p.mend(ctx); err != nil {
		return nil, nil, err
	}
	at := p.current()
	if at.Plan != nil { // The scan may have passed some of its records before they were written.
		return at, nil, p.follow(ctx)
	}
	if len(p.cut(mostTicket)) == 0 && len(options.Drop) == 0 {
		return at, nil, nil
	}
	next, limit := &planned{Shared: options.Shared}, j.highestTicket.Load()
	if at.Horizon > 0 || !j.options.Format1() {
		horizon, err := j.nextTicket(ctx)
		if err != nil {
			return nil, nil, err
		}
		next.Horizon, limit = horizon, horizon
	}
	fence, err := p.changeFence(ctx, func(f *fence) { f.Horizon = max(f.Horizon, next.Horizon) })
	if err != nil {
		return nil, nil, err
	}
	// A scan can pass one writer, who then commits, and reach another's later
	// record. A cut with only the later one would let the earlier overwrite it.
	// So the cut stops at the tickets known by now, and a second scan completes it.
	if err := p.follow(ctx); err != nil {
		return nil, nil, err
	}
	next.Cut = p.cut(limit)
	return at, next, p.stamp(ctx, next, at, fence.Reserved)
}

// cut returns each writer's last unflushed record before its first with a ticket above limit.
func (p *Partition) cut(limit int64) map[uint64]uint64 {
	p.mu.RLock()
	defer p.mu.RUnlock()
	cut, past := map[uint64]uint64{}, map[uint64]bool{}
	for _, id := range p.history.records {
		if id.ticket > limit {
			past[id.writer] = true
		}
		if !past[id.writer] && p.checkpoint.fateOf(id) != flushed {
			cut[id.writer] = id.sequence
		}
	}
	return cut
}

func (p *Partition) begin(ctx context.Context, at *checkpoint, resumed bool, options PlanOptions) (*Plan, error) {
	for writer, last := range at.Plan.Cut {
		if !isCarrier(writer) {
			p.setAside(Unreadable{Writer: writer, Through: last, Why: whyMissing}) // unless the view has it
		}
	}
	p.mu.RLock()
	unknown := p.unknown
	p.mu.RUnlock()
	narrowed, err := p.journal.timesUpTo(ctx, unknown.Through)
	if err != nil {
		return nil, err
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	if p.checkpoint.version() != at.version() {
		return nil, ErrSuperseded
	}
	p.unknown = narrowed.join(times{Through: none, Days: unknown.Days})
	plan := &Plan{
		Number: max(at.Number+1, uint32(at.Plan.Stamp/1000)), Shared: at.Plan.Shared, Resumed: resumed,
		partition: p, checkpoint: at, options: options, unknown: p.unknown, newest: at.Newest,
		metrics: slices.Sorted(maps.Keys(p.metrics)),
	}
	plan.included = make([]bool, len(p.history.records))
	for i, id := range p.history.records {
		plan.included[i] = id.sequence <= at.Plan.Cut[id.writer]
	}
	p.history.touch()
	return plan, nil
}

// Next appends the next few series that have points in the view, in TSUID order,
// and none after the last. Writers wait for these, and for a metric's sorting.
func (plan *Plan) Next(dst []Planned) ([]Planned, error) {
	const few = 256
	p := plan.partition
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.checkpoint.version() != plan.checkpoint.version() {
		return nil, ErrSuperseded
	}
	history := p.history
	for full := len(dst) + few; len(dst) < full && len(plan.places)+len(plan.metrics) > 0; {
		if len(plan.places) == 0 {
			m := p.metrics[plan.metrics[0]]
			if m.unsorted {
				plan.sorter.sort(m.all, &p.series)
			}
			// Until the checkpoint moves, the list is only added to.
			plan.places, plan.metrics, m.unsorted = m.all, plan.metrics[1:], false
		}
		places := plan.places[:min(len(plan.places), full-len(dst))]
		plan.places = plan.places[len(places):]
		for _, place := range places {
			p.series.touch(place)
			touchID(p.series.id(place))
		}
		for _, place := range places {
			if s := p.series.at(place); s.count > 0 {
				dst = append(dst, Planned{p.series.snapshot(place, &history), s, s.flushed})
				plan.newest = max(plan.newest, s.last)
			}
		}
	}
	return dst, nil
}

// Read adds a series' planned points to run, in the order in which they were written.
func (plan *Plan) Read(s *Planned, run *format.Run) { s.read(run, plan.included) }

// EmptyFrom reports that the row of t is known to hold nothing of the series
// from t on, but for what this plan wrote. foreign says that other programs have
// written in the past. It then takes a read to know.
func (plan *Plan) EmptyFrom(s *Planned, t int64, foreign bool) bool {
	if t <= s.memory.newest {
		return false
	}
	wasRead := int32(t/format.Hour) == s.memory.readHour
	return wasRead || !foreign && !plan.unknown.holds(t)
}

// Newest returns the latest instant known to be in the series' rows, or -1.
func (s *Planned) Newest() int64 { return s.memory.newest }

// Indexed reports whether the index is known to list the series in the hour,
// and in the day, that holds t.
func (s *Planned) Indexed(t int64) (hour, day bool) {
	known := int64(s.memory.indexedHour)
	return known == t/format.Hour, known != none && known/24 == t/format.Day
}

// Remember notes that the row at base was read, and the newest instant in it.
// While TSDs write, a read says nothing of what the row will hold at the next flush.
func (plan *Plan) Remember(s *Planned, base, newest int64) {
	plan.newest = max(plan.newest, base) // The row may get no point, and only deletes.
	p := plan.partition
	p.mu.Lock()
	defer p.mu.Unlock()
	if plan.Shared || p.checkpoint.version() != plan.checkpoint.version() {
		return
	}
	memory := &s.series.flushed
	memory.newest = max(memory.newest, newest)
	memory.readHour = max(memory.readHour, int32(base/format.Hour))
}

// ForgetReads has later flushes read rows again, after other programs may have written to them.
func (j *Journal) ForgetReads() {
	for _, p := range j.partitions {
		p.mu.Lock()
		p.forgetReads()
		p.mu.Unlock()
	}
}

func (p *Partition) forgetReads() {
	for s := range p.series.all {
		s.flushed.readHour = none
	}
}

// Check returns ErrSuperseded if another adapter has finished the plan. A
// flusher checks between reading rows and writing them: rows read later than
// that could hold a later plan's cells, and would lead it to write others.
func (plan *Plan) Check(ctx context.Context) error {
	p := plan.partition
	if p.journal.options.Exclusive {
		return nil
	}
	if err := plan.reserve(ctx); err != nil {
		return err
	}
	stored, err := control.Read(ctx, p.journal.rows, string(p.checkpointKey()))
	if err == nil && !bytes.Equal(stored, plan.checkpoint.stored) {
		return ErrSuperseded
	}
	return err
}

// Finish records that the plan's points are in rows and in the index, drops
// them from the view and deletes their records.
func (plan *Plan) Finish(ctx context.Context) error {
	at, stored := plan.checkpoint, plan.checkpoint.Plan
	next := &checkpoint{
		Flushes: at.Flushes + 1, Number: plan.Number, Stamp: stored.Stamp, Newest: plan.newest, Cursors: map[uint64]cursor{},
		Horizon: stored.Horizon, Ahead: stored.Ahead, Unreadable: plan.unreadableAfter(), Refused: plan.refused,
	}
	switch count := len(next.Unreadable); {
	case count > 0 && next.Horizon == 0:
		return fmt.Errorf("%s: %w", next.Unreadable[0].Why, errFormat1)
	case count > MostSetAside:
		return fmt.Errorf("more than %d stretches of records cannot be read: see promtsd repair", MostSetAside)
	}
	for writer, c := range at.Cursors {
		if next.keepsCursor(writer, c) {
			next.Cursors[writer] = cursor{Through: c.Through, Deleted: c.Through, Stamp: c.Stamp}
		}
	}
	for writer, last := range stored.Cut {
		next.Cursors[writer] = cursor{Through: last, Deleted: at.Cursors[writer].Through, Stamp: stored.Stamp}
	}
	if err := plan.carry(ctx); err != nil {
		return err
	}
	if err := plan.partition.swap(ctx, at.stored, next); err != nil {
		return err
	}
	return plan.partition.sweep(ctx, next)
}

// keepsCursor decides on the cursor of a writer whose records are all deleted.
func (c *checkpoint) keepsCursor(writer uint64, at cursor) bool {
	switch {
	case slices.ContainsFunc(c.Unreadable, func(u Unreadable) bool { return u.Writer == writer }):
		return true
	case c.Horizon == 0: // Nothing else would tell an absent adapter that the records are flushed.
		return true
	}
	return !isCarrier(writer) && c.Stamp-at.Stamp < cursorLife.Milliseconds()
}
