package hbase

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/internal/retry"
	"github.com/promtsd/promtsd/storage/table"
)

func TestPatienceEndsWithTheCauseAndProgressRenewsIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cause := errors.New("down")
		began := time.Now()
		var attempts []time.Duration
		err := persist(t.Context(), 10*time.Second, func() error {
			attempts = append(attempts, time.Since(began))
			if time.Since(began) < time.Minute {
				return slowed{cause}
			}
			return cause
		})
		require.Equal(t, cause, err)
		require.Zero(t, attempts[1], "the first retry is immediate")
		require.Positive(t, attempts[2])
		require.InDelta(t, 70, time.Since(began).Seconds(), 1)
	})
}

func TestAPermanentFailureEndsTheCallAndNotTheCallersLoop(t *testing.T) {
	loads := 0
	regions := &locator{table: "t", alive: t.Context(), load: func(context.Context) ([]*region, error) {
		loads++
		return nil, retry.Permanent(table.ErrNoTable)
	}}
	err := regions.retry(t.Context(), func(*routes) error { return nil })
	require.Equal(t, 1, loads)
	require.EqualError(t, err, "HBase table t: "+table.ErrNoTable.Error())
	require.ErrorIs(t, err, table.ErrNoTable)
	require.False(t, retry.IsPermanent(err))
}
