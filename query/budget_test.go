package query

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestBudgetNamesTheLimitThatWasPassed(t *testing.T) {
	_, budget, err := NewBudgets(Limits{MaxSeries: 2, MaxSamples: 10}).Begin(t.Context())
	require.NoError(t, err)
	defer budget.End()

	require.NoError(t, budget.Charge(2, 10))
	require.NoError(t, budget.ChargeSeries(0, 1000))
	require.ErrorContains(t, budget.Charge(0, 1), "--query.max-samples=10")
	require.ErrorContains(t, budget.Charge(1, 0), "--query.max-series=2")
}

func TestZeroLimitsAllowEverything(t *testing.T) {
	ctx, budget, err := NewBudgets(Limits{}).Begin(t.Context())
	require.NoError(t, err)
	require.NoError(t, budget.Charge(1<<30, 1<<30))
	require.NoError(t, ctx.Err())
	budget.End()
	require.Error(t, ctx.Err())
}

func TestQueriesWaitForTheirTurn(t *testing.T) {
	budgets := NewBudgets(Limits{MaxConcurrent: 1, Timeout: 50 * time.Millisecond})
	ctx, first, err := budgets.Begin(t.Context())
	require.NoError(t, err)

	_, _, err = budgets.Begin(t.Context())
	require.ErrorContains(t, err, "--query.max-concurrency=1")

	gone, leave := context.WithCancel(t.Context())
	leave()
	_, _, err = budgets.Begin(gone)
	require.ErrorIs(t, err, context.Canceled)

	<-ctx.Done()
	require.ErrorContains(t, first.Explain(ctx.Err()), "--query.timeout=50ms")
	first.End()
	first.End()
	require.Empty(t, budgets.slots)
}
