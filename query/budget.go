package query

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/promtsd/promtsd/internal/memlimit"
)

// The flags that set the fields of Limits.
const (
	FlagMaxSeries      = "--query.max-series"
	FlagMaxSamples     = "--query.max-samples"
	FlagMaxConcurrency = "--query.max-concurrency"
	FlagTimeout        = "--query.timeout"
)

// Limits bounds what queries may cost. Zero means no limit.
type Limits struct {
	// MaxSeries and MaxSamples bound what one query reads from storage.
	MaxSeries, MaxSamples int
	// MaxConcurrent bounds the queries that run at once. The others wait.
	MaxConcurrent int
	// Timeout bounds one query, its wait included.
	Timeout time.Duration
	// Memory is the whole process's, of which all queries together have a share.
	Memory memlimit.Limit
}

// DefaultLimits returns limits that are above what dashboards ask for.
func DefaultLimits() Limits {
	return Limits{MaxSeries: 500_000, MaxSamples: 250_000_000, MaxConcurrent: 20, Timeout: 2 * time.Minute}
}

// HeldShare is how many stored samples, still encoded, take about the memory of
// one decoded sample.
const HeldShare = 5

// heldBytes is what a decoded sample takes, with the slack of the slices that it lies in.
const heldBytes = 32

// HeldSamples bounds the decoded samples that one query holds at once.
func (l Limits) HeldSamples() int {
	fit := int(l.Memory.Queries() / heldBytes)
	if l.MaxSamples <= 0 {
		return fit
	}
	return min(fit, max(l.MaxSamples/HeldShare, 1))
}

// HeldSamplesError is the error for a query past HeldSamples.
func (l Limits) HeldSamplesError() error {
	if l.MaxSamples <= 0 || l.HeldSamples() < l.MaxSamples/HeldShare {
		return l.memoryError()
	}
	what := fmt.Sprintf("holds more than %d samples in memory, a fifth of what it may read", l.HeldSamples())
	return &BudgetError{FlagMaxSamples, strconv.Itoa(l.MaxSamples), what}
}

func (l Limits) memoryError() error {
	return &BudgetError{memlimit.Flag, l.Memory.String(), "needs more memory than the server has left for it"}
}

// BudgetError says which limit ended a query.
type BudgetError struct {
	// Flag is the flag that sets the limit, and Limit its value.
	Flag, Limit string
	what        string
}

func (e *BudgetError) Error() string {
	return fmt.Sprintf("the query %s (%s=%s): narrow it, or raise the limit", e.what, e.Flag, e.Limit)
}

// Temporary reports whether the same query may succeed on a less busy server.
func (e *BudgetError) Temporary() bool {
	return e.Flag == FlagTimeout || e.Flag == FlagMaxConcurrency
}

// Budgets hands each query its Budget. One serves every read protocol.
type Budgets struct {
	limits   Limits
	slots    chan struct{} // nil without a limit
	memory   *memlimit.Pool
	timedOut error
}

// NewBudgets returns budgets under the given limits.
func NewBudgets(limits Limits) *Budgets {
	b := &Budgets{
		limits:   limits,
		memory:   memlimit.NewPool(limits.Memory),
		timedOut: &BudgetError{FlagTimeout, limits.Timeout.String(), "ran out of time"},
	}
	if limits.MaxConcurrent > 0 {
		b.slots = make(chan struct{}, limits.MaxConcurrent)
	}
	return b
}

// Limits returns the limits in force.
func (b *Budgets) Limits() Limits { return b.limits }

// HeldBytes is the memory that running queries have declared.
func (b *Budgets) HeldBytes() int64 { return b.memory.Held() }

// Run waits for the query's turn and runs it. An error that came after its time
// or its memory was up is replaced by the *BudgetError that says so.
func (b *Budgets) Run(ctx context.Context, query func(context.Context, *Budget) error) error {
	timed, cancel := b.withTimeout(ctx)
	defer cancel()
	return b.run(timed, timed, query)
}

// Stream is Run for a read of any length, which goes at its client's pace. Only its wait is timed.
func (b *Budgets) Stream(ctx context.Context, query func(context.Context, *Budget) error) error {
	timed, cancel := b.withTimeout(ctx)
	defer cancel()
	return b.run(timed, ctx, query)
}

func (b *Budgets) withTimeout(ctx context.Context) (context.Context, context.CancelFunc) {
	if b.limits.Timeout <= 0 {
		return ctx, func() {}
	}
	return context.WithTimeoutCause(ctx, b.limits.Timeout, b.timedOut)
}

func (b *Budgets) run(waiting, ctx context.Context, query func(context.Context, *Budget) error) error {
	budget := &Budget{budgets: b}
	if b.slots != nil {
		select {
		case b.slots <- struct{}{}:
			defer budget.LeaveTurn()
		case <-waiting.Done():
			if errors.Is(waiting.Err(), context.Canceled) {
				return waiting.Err()
			}
			const what = "ran out of time while waiting for other queries"
			return &BudgetError{FlagMaxConcurrency, strconv.Itoa(b.limits.MaxConcurrent), what}
		}
	}
	ctx, account := b.memory.Open(ctx)
	defer account.Close()
	return budget.Explain(ctx, query(ctx, budget))
}

// Budget is one query's account. Its methods are safe for concurrent use. Its
// memory is charged through its context, with memlimit.Hold.
type Budget struct {
	budgets         *Budgets
	series, samples atomic.Int64
	leaving         sync.Once
}

// LeaveTurn lets another query start, while this one sends its reply.
func (b *Budget) LeaveTurn() {
	if slots := b.budgets.slots; slots != nil {
		b.leaving.Do(func() { <-slots })
	}
}

// Explain replaces an error that came after the query's time or memory was up.
func (b *Budget) Explain(ctx context.Context, err error) error {
	switch cause := context.Cause(ctx); {
	case err == nil:
		return nil
	case errors.Is(cause, memlimit.ErrGreediest):
		return b.budgets.limits.memoryError()
	case errors.Is(cause, b.budgets.timedOut):
		return b.budgets.timedOut
	}
	return err
}

// Charge counts series and samples read, and returns a *BudgetError once
// either is past its limit. It fits read.Selector.Charge.
func (b *Budget) Charge(series, samples int) error {
	limits := &b.budgets.limits
	if series != 0 && limits.MaxSeries > 0 {
		if total := b.series.Add(int64(series)); total > int64(limits.MaxSeries) {
			return &BudgetError{FlagMaxSeries, strconv.Itoa(limits.MaxSeries), "selects too many series"}
		}
	}
	if samples != 0 && limits.MaxSamples > 0 {
		if total := b.samples.Add(int64(samples)); total > int64(limits.MaxSamples) {
			return &BudgetError{FlagMaxSamples, strconv.Itoa(limits.MaxSamples), "reads too many samples"}
		}
	}
	return nil
}

// ChargeSeries is Charge for a read that streams: it holds few samples at a
// time, so only its series count.
func (b *Budget) ChargeSeries(series, _ int) error { return b.Charge(series, 0) }
