package query

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strconv"
	"sync/atomic"
	"time"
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
}

// DefaultLimits returns limits that are above what dashboards ask for.
func DefaultLimits() Limits {
	return Limits{MaxSeries: 500_000, MaxSamples: 250_000_000, MaxConcurrent: 20, Timeout: 2 * time.Minute}
}

// heldShare is how many stored samples, still encoded, take about the memory of
// one decoded sample.
const heldShare = 5

// HeldSamples bounds the decoded samples that one query holds at once.
func (l Limits) HeldSamples() int {
	if l.MaxSamples <= 0 {
		return math.MaxInt
	}
	return max(l.MaxSamples/heldShare, 1)
}

// HeldSamplesError is the error for a query past HeldSamples.
func (l Limits) HeldSamplesError() error {
	what := fmt.Sprintf("holds more than %d samples in memory, a fifth of what it may read", l.HeldSamples())
	return &BudgetError{FlagMaxSamples, strconv.Itoa(l.MaxSamples), what}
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
	timedOut error
}

// NewBudgets returns budgets under the given limits.
func NewBudgets(limits Limits) *Budgets {
	b := &Budgets{limits: limits, timedOut: &BudgetError{FlagTimeout, limits.Timeout.String(), "ran out of time"}}
	if limits.MaxConcurrent > 0 {
		b.slots = make(chan struct{}, limits.MaxConcurrent)
	}
	return b
}

// Limits returns the limits in force.
func (b *Budgets) Limits() Limits { return b.limits }

// Run waits for the query's turn and runs it. An error that came after the time
// was up is replaced by the *BudgetError for the timeout.
func (b *Budgets) Run(ctx context.Context, query func(context.Context, *Budget) error) error {
	var timed context.Context
	var cancel context.CancelFunc
	if b.limits.Timeout > 0 {
		timed, cancel = context.WithTimeoutCause(ctx, b.limits.Timeout, b.timedOut)
	} else {
		timed, cancel = context.WithCancel(ctx)
	}
	defer cancel()
	if b.slots != nil {
		select {
		case b.slots <- struct{}{}:
			defer func() { <-b.slots }()
		case <-timed.Done():
			if errors.Is(ctx.Err(), context.Canceled) {
				return ctx.Err()
			}
			return &BudgetError{FlagMaxConcurrency, strconv.Itoa(b.limits.MaxConcurrent), "ran out of time while waiting for other queries"}
		}
	}
	err := query(timed, &Budget{limits: &b.limits})
	if err != nil && errors.Is(context.Cause(timed), b.timedOut) {
		return b.timedOut
	}
	return err
}

// Budget is one query's account. Its methods are safe for concurrent use.
type Budget struct {
	limits          *Limits
	series, samples atomic.Int64
}

// Charge counts series and samples read, and returns a *BudgetError once
// either is past its limit. It fits storage.Selector.Charge.
func (b *Budget) Charge(series, samples int) error {
	limits := b.limits
	if series != 0 && limits.MaxSeries > 0 && b.series.Add(int64(series)) > int64(limits.MaxSeries) {
		return &BudgetError{FlagMaxSeries, strconv.Itoa(limits.MaxSeries), "selects too many series"}
	}
	if samples != 0 && limits.MaxSamples > 0 && b.samples.Add(int64(samples)) > int64(limits.MaxSamples) {
		return &BudgetError{FlagMaxSamples, strconv.Itoa(limits.MaxSamples), "reads too many samples"}
	}
	return nil
}

// ChargeSeries is Charge for a read that streams: it holds few samples at a
// time, so only its series count.
func (b *Budget) ChargeSeries(series, _ int) error { return b.Charge(series, 0) }
