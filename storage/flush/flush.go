// Package flush moves points from the journal to rows and to the index.
//
// A flush of one partition takes a plan from the journal, writes the plan's points
// to rows, lists their series in the index, and finishes the plan. Recovery from a
// crash is the same work, done on the plan that was left unfinished.
package flush

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/promtsd/promtsd/storage/catalog"
	"github.com/promtsd/promtsd/storage/head"
	"github.com/promtsd/promtsd/storage/health"
	"github.com/promtsd/promtsd/storage/index"
	"github.com/promtsd/promtsd/storage/journal"
	"github.com/promtsd/promtsd/storage/peers"
	"github.com/promtsd/promtsd/storage/rows"
	"github.com/promtsd/promtsd/storage/table"
	"github.com/promtsd/promtsd/storage/uidcheck"
)

// backOff is how long a partition waits after a flush that failed.
const backOff = time.Second

// Workers is how many partitions to flush at once. It leaves cores for ingest,
// yet overlaps one flush's waits with another's work.
func Workers() int { return max(2, runtime.GOMAXPROCS(0)/2) }

// Options is what a flush works with.
type Options struct {
	Catalog  *catalog.Catalog
	Health   *health.Monitor
	Journal  *journal.Journal
	Head     *head.Head
	Rows     *rows.Tables
	Index    *index.Index
	UIDCheck *uidcheck.Checker
	Peers    *peers.Roster
	// Interval is 0 for the default, which depends on whether the tables are shared.
	Interval time.Duration
	Logger   *slog.Logger
	// Succeeded and Failed count flushes.
	Succeeded, Failed prometheus.Counter
}

// Flusher carries out this adapter's flushes. It is safe for concurrent use.
type Flusher struct {
	options Options
	turns   []turn // by partition
}

// turn keeps this adapter to one flush of a partition at a time.
type turn struct {
	*semaphore.Weighted
	// failedAt is when a flush last failed, or left a row unwritten. The turn guards it.
	failedAt time.Time
}

// New returns a flusher, which does nothing unasked.
func New(options Options) *Flusher {
	f := &Flusher{options: options, turns: make([]turn, len(options.Journal.Partitions()))}
	for i := range f.turns {
		f.turns[i].Weighted = semaphore.NewWeighted(1)
	}
	return f
}

// All moves every point acknowledged so far, by any adapter, to its row.
func (f *Flusher) All(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(Workers() + 1)
	for number := range f.turns {
		group.Go(func() error { return f.Partition(ctx, number, nil) })
	}
	return group.Wait()
}

// Partition flushes what one partition has acknowledged so far, and gives up what is
// set aside under the keys in drop.
func (f *Flusher) Partition(ctx context.Context, number int, drop [][]byte) error {
	if err := f.turns[number].Acquire(ctx, 1); err != nil {
		return fmt.Errorf("flush: %w", err)
	}
	defer f.turns[number].Release(1)
	for {
		plan, err := f.once(ctx, number, drop)
		switch {
		case errors.Is(err, journal.ErrSuperseded): // Another adapter's plan may have taken less.
		case err != nil:
			return fmt.Errorf("flush: %w", err)
		case plan == nil || !plan.Resumed: // An older plan leaves more to do.
			return nil
		}
	}
}

// once carries out one plan and returns it, or nil if there was nothing to flush.
// The caller has the partition's turn.
func (f *Flusher) once(ctx context.Context, number int, drop [][]byte) (*journal.Plan, error) {
	if err := f.options.Health.Writable(ctx); err != nil {
		return nil, err
	}
	plan, err := f.plan(ctx, number, drop)
	if plan != nil && err == nil {
		err = f.carryOut(ctx, plan)
	}
	switch {
	case errors.Is(err, journal.ErrSuperseded), errors.Is(err, context.Canceled):
	case err != nil:
		f.options.Failed.Inc()
	case plan != nil:
		f.options.Succeeded.Inc()
	}
	return plan, err
}

func (f *Flusher) plan(ctx context.Context, number int, drop [][]byte) (*journal.Plan, error) {
	ctx, cancel := context.WithTimeout(ctx, table.StepTimeout)
	defer cancel()
	partition := f.options.Journal.Partitions()[number]
	plan, err := partition.Plan(ctx, journal.PlanOptions{Shared: f.options.Catalog.Shared(), Drop: drop})
	return plan, f.options.Catalog.NoteNewerFormat(err)
}

// carryOut writes rows, then the index, and then the checkpoint. A query reads them in
// the opposite order, so it finds each point in at least one of them.
func (f *Flusher) carryOut(ctx context.Context, plan *journal.Plan) error {
	if err := f.options.UIDCheck.RecordIdentity(ctx); err != nil {
		return err
	}
	schema := f.options.Catalog.Schema()
	out := output{
		rows:  rows.NewWriter(f.options.Rows, plan, rows.Ownership{Shared: schema.Shared, Foreign: schema.Foreign}),
		index: f.options.Index.Builder(),
	}
	defer out.rows.Release()
	defer out.index.Release()
	if err := out.addPlan(ctx, plan); err != nil {
		return err
	}
	if err := table.InStep(ctx, out.rows.Write); err != nil {
		return err
	}
	if err := table.InStep(ctx, out.index.Write); err != nil {
		return err
	}
	return table.InStep(ctx, plan.Finish)
}
