package query

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestBudgetNamesTheLimitThatWasPassed(t *testing.T) {
	err := NewBudgets(Limits{MaxSeries: 2, MaxSamples: 10}).Run(t.Context(), func(_ context.Context, budget *Budget) error {
		require.NoError(t, budget.Charge(2, 10))
		require.NoError(t, budget.ChargeSeries(0, 1000))
		require.ErrorContains(t, budget.Charge(0, 1), "--query.max-samples=10")
		return budget.Charge(1, 0)
	})
	require.ErrorContains(t, err, "--query.max-series=2")
}

func TestZeroLimitsAllowEverything(t *testing.T) {
	var ended func() error
	require.NoError(t, NewBudgets(Limits{}).Run(t.Context(), func(ctx context.Context, budget *Budget) error {
		require.NoError(t, ctx.Err())
		ended = ctx.Err
		return budget.Charge(1<<30, 1<<30)
	}))
	require.ErrorIs(t, ended(), context.Canceled)
}

func TestQueriesWaitForTheirTurn(t *testing.T) {
	budgets := NewBudgets(Limits{MaxConcurrent: 1, Timeout: 200 * time.Millisecond})
	second := func(context.Context, *Budget) error { return nil }
	err := budgets.Run(t.Context(), func(ctx context.Context, _ *Budget) error {
		require.ErrorContains(t, budgets.Run(t.Context(), second), "--query.max-concurrency=1")

		gone, leave := context.WithCancel(t.Context())
		leave()
		require.ErrorIs(t, budgets.Run(gone, second), context.Canceled)

		<-ctx.Done()
		return ctx.Err()
	})
	require.ErrorContains(t, err, "--query.timeout=200ms")
	require.Empty(t, budgets.slots)
}
