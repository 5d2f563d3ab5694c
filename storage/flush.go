package storage

import (
	"cmp"
	"context"
	"errors"
	"runtime"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/index"
	"github.com/promtsd/promtsd/storage/journal"
)

// stepTimeout bounds each round of calls in a flush, whatever the flush's size.
const stepTimeout = time.Minute

// flusher keeps this adapter to one flush of a partition at a time.
type flusher struct {
	turn *semaphore.Weighted
	// failedAt is when a flush last failed, or left a row unwritten.
	failedAt time.Time
}

// flushWorkers leaves cores for ingest, yet overlaps one flush's waits with another's work.
func flushWorkers() int { return max(2, runtime.GOMAXPROCS(0)/2) }

// Flush moves every point acknowledged so far, by any adapter, to its row.
func (db *DB) Flush(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(flushWorkers() + 1)
	for number := range db.flushers {
		group.Go(func() error { return db.flushAll(ctx, number, nil) })
	}
	return group.Wait()
}

// flushAll flushes what one partition has acknowledged so far, and gives up what is set aside under the keys in drop.
func (db *DB) flushAll(ctx context.Context, number int, drop [][]byte) error {
	if err := db.flushers[number].turn.Acquire(ctx, 1); err != nil {
		return wrap("flush", err)
	}
	defer db.flushers[number].turn.Release(1)
	for {
		// An older plan, or a race with another adapter, leaves more to do.
		resumed, err := db.flushPartition(ctx, db.journal.Partitions()[number], drop)
		finished := err == nil && !resumed
		failed := err != nil && !errors.Is(err, journal.ErrSuperseded)
		if finished || failed {
			return wrap("flush", err)
		}
	}
}

func inStep(ctx context.Context, step func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	return step(ctx)
}

// flushPartition carries out one plan. Recovery from a crash is the same work.
func (db *DB) flushPartition(ctx context.Context, p *journal.Partition, drop [][]byte) (resumed bool, err error) {
	if err := db.writable(ctx); err != nil {
		return false, err
	}
	var plan *journal.Plan
	defer func() { db.metrics.countFlush(plan != nil, err) }()
	err = inStep(ctx, func(ctx context.Context) (err error) {
		plan, err = p.Plan(ctx, journal.PlanOptions{Shared: db.shared(), Drop: drop})
		return db.fence.note(err)
	})
	if err != nil || plan == nil {
		return false, err
	}
	if err := db.witnessUIDs(ctx); err != nil {
		return false, err
	}
	rows, entries := newRowWriter(db, plan), db.index.Builder()
	defer rows.release()
	defer entries.Release()
	writeEntries := func() error { return inStep(ctx, entries.Write) }
	var run format.Run
	var series []journal.Planned
	for {
		if series, err = plan.Next(series[:0]); err != nil {
			return false, err
		} else if len(series) == 0 {
			break
		}
		for i := range series {
			run.Reset()
			plan.Read(&series[i], &run)
			err = addSeries(&series[i], &run, rows, entries, writeEntries)
			if err == nil && rows.full() {
				err = inStep(ctx, rows.write)
			}
			if err != nil {
				return false, err
			}
		}
	}
	for _, step := range []func(context.Context) error{rows.write, entries.Write, plan.Finish} {
		if err := inStep(ctx, step); err != nil {
			return false, err
		}
	}
	return plan.Resumed, nil
}

// addSeries cuts a series' points into rows, and lists it wherever it is new.
// One series can span enough days to fill the builder many times.
func addSeries(
	s *journal.Planned, run *format.Run, rows *rowWriter, entries *index.Builder, writeEntries func() error,
) error {
	points := run.Points
	if len(points) == 0 {
		return nil
	}
	byHour := func(a, b format.Point) int { return cmp.Compare(a.T/format.Hour, b.T/format.Hour) }
	if s.Earliest/format.Hour != s.Last/format.Hour || slices.ContainsFunc(points, isDeletion) {
		slices.SortStableFunc(points, byHour)
	}
	// The row in which the series stood is complete once it moves on.
	closed := int64(-1)
	if s.Newest() >= 0 && format.Base(s.Newest()) < format.Base(points[len(points)-1].T) {
		closed = format.Base(s.Newest())
	}
	listedDay := int64(-1)
	for len(points) > 0 {
		base, count := format.Base(points[0].T), len(points)
		if byHour(points[0], points[count-1]) != 0 {
			count = slices.IndexFunc(points, func(p format.Point) bool { return p.T >= base+format.Hour })
		}
		hourListed, dayListed := s.Indexed(base)
		if !hourListed && slices.ContainsFunc(points[:count], func(p format.Point) bool { return !isDeletion(p) }) {
			entries.AddHour(s.ID, base)
			if day := base / format.Day; !dayListed && day != listedDay {
				entries.AddDay(s.ID, base)
				listedDay = day
			}
		}
		if entries.Full() {
			if err := writeEntries(); err != nil {
				return err
			}
		}
		rows.add(s, base, run, points[:count], base == closed)
		if points = points[count:]; base == closed {
			closed = -1
		}
	}
	if closed >= 0 {
		rows.add(s, closed, run, nil, true)
	}
	return nil
}

func isDeletion(p format.Point) bool { return p.Kind == format.Deletion }
