package journal

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/table"
)

// Plan is one flush of a partition, recorded in its checkpoint before any row
// is written. No lock fences a flusher that pauses and wakes, so none is relied
// on: any number of adapters may carry out a plan at once, and no later plan
// can be made until one of them has finished it.
type Plan struct {
	// Number names the plan's packed cells. It rises with each flush, and keeps up
	// with the clock so that a journal restored from a snapshot reuses none.
	Number uint32
	// Stamp is the timestamp of every cell written. Deletes are stamped 1 less,
	// which is still later than the previous plan's cells.
	Stamp int64
	// Shared says that stock TSDs wrote to the tables when the plan was made.
	Shared bool
	// Resumed says that an earlier attempt may have written some of the rows.
	Resumed bool

	partition  *Partition
	checkpoint *checkpoint
	included   []bool // by record
	unknown    int64
	newest     int64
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

// Plan returns the partition's unfinished plan, or else makes one of all that
// is acknowledged so far. It returns nil if there is nothing to flush.
func (p *Partition) Plan(ctx context.Context, shared bool) (*Plan, error) {
	at, cut, err := p.survey(ctx)
	if err != nil {
		return nil, err
	}
	if at.Plan != nil {
		return p.begin(at, true)
	}
	if err := p.sweep(ctx, at); err != nil {
		return nil, err
	}
	if len(cut) == 0 {
		return nil, nil
	}
	next := *at
	next.Plan = &planned{Cut: cut, Stamp: max(p.journal.options.Clock().UnixMilli(), at.Stamp+2), Shared: shared}
	if err := p.swap(ctx, at, &next); err != nil {
		return nil, err
	}
	return p.begin(&next, false)
}

// survey returns the checkpoint, and a cut that takes all that is acknowledged so far.
func (p *Partition) survey(ctx context.Context) (*checkpoint, map[uint64]uint64, error) {
	if p.journal.options.Exclusive {
		defer p.journal.writer.pause(p)()
	}
	if err := p.follow(ctx); err != nil {
		return nil, nil, err
	}
	// A scan can pass one writer, who then commits, and reach another's later
	// record. A cut with only the later one would let the earlier overwrite it.
	// So the cut stops at the stamps known now, and a second scan completes it.
	at, horizon := p.current(), p.journal.stamp.Load()
	err := p.follow(ctx)
	return at, p.cut(horizon), err
}

func (p *Partition) cut(horizon int64) map[uint64]uint64 {
	p.mu.RLock()
	defer p.mu.RUnlock()
	cut := map[uint64]uint64{}
	for _, id := range p.history.records {
		if id.stamp <= horizon && id.sequence > p.checkpoint.Cursors[id.writer].Through {
			cut[id.writer] = id.sequence
		}
	}
	return cut
}

func (p *Partition) begin(at *checkpoint, resumed bool) (*Plan, error) {
	p.mu.RLock()
	defer p.mu.RUnlock()
	if p.checkpoint.version() != at.version() {
		return nil, ErrSuperseded
	}
	for writer, last := range at.Plan.Cut {
		if p.seen[writer] < last {
			return nil, fmt.Errorf("journal row %x is planned for a flush, but is missing", recordKey(p.number, writer, last))
		}
	}
	plan := &Plan{
		Number: max(at.Number+1, uint32(at.Plan.Stamp/1000)), Stamp: at.Plan.Stamp, Shared: at.Plan.Shared, Resumed: resumed,
		partition: p, checkpoint: at, unknown: p.unknown, newest: at.Newest, metrics: slices.Sorted(maps.Keys(p.metrics)),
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
// from t on, but for what this plan wrote. Where other programs have ever written, it takes a read to know.
func (plan *Plan) EmptyFrom(s *Planned, t int64, foreign bool) bool {
	read := int32(t/format.Hour) == s.memory.readHour
	return t > s.memory.newest && (read || !foreign && t > plan.unknown)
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
func (plan *Plan) Remember(s *Planned, base, newest int64) {
	p := plan.partition
	p.mu.Lock()
	defer p.mu.Unlock()
	if memory := &s.series.flushed; p.checkpoint.version() == plan.checkpoint.version() {
		memory.newest, memory.readHour = max(memory.newest, newest), max(memory.readHour, int32(base/format.Hour))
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
	current := false
	err := p.journal.rows.Get(ctx, [][]byte{p.checkpointKey()}, table.Filter{}, func(_ int, row table.Row) error {
		current = bytes.Equal(row.Cells[0].Value, plan.checkpoint.stored)
		return nil
	})
	if err == nil && !current {
		return ErrSuperseded
	}
	return err
}

// Finish records that the plan's points are in rows and in the index, drops
// them from the view and deletes their records.
func (plan *Plan) Finish(ctx context.Context) error {
	at := plan.checkpoint
	next := &checkpoint{Flushes: at.Flushes + 1, Number: plan.Number, Stamp: plan.Stamp, Newest: plan.newest, Cursors: map[uint64]cursor{}}
	for writer, c := range at.Cursors {
		if c.Deleted = c.Through; plan.Stamp-c.Stamp < cursorLife.Milliseconds() {
			next.Cursors[writer] = c
		}
	}
	for writer, last := range at.Plan.Cut {
		next.Cursors[writer] = cursor{Through: last, Deleted: at.Cursors[writer].Through, Stamp: plan.Stamp}
	}
	if err := plan.partition.swap(ctx, at, next); err != nil {
		return err
	}
	return plan.partition.sweep(ctx, next)
}
