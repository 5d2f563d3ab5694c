package retention_test

import (
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/storage/clock"
	"github.com/promtsd/promtsd/storage/peers"
	"github.com/promtsd/promtsd/storage/retention"
	"github.com/promtsd/promtsd/storage/table"
	"github.com/promtsd/promtsd/storage/table/memory"
)

const day = 24 * time.Hour

func newPolicy(t *testing.T, keep time.Duration) *retention.Policy {
	t.Helper()
	store := memory.New(memory.Options{})
	require.NoError(t, store.Create(t.Context(), table.Spec{Name: "journal"}))
	options := retention.Options{Keep: keep, Clock: clock.New(time.Now), Logger: slog.New(slog.DiscardHandler)}
	return retention.New(store.Table("journal"), options)
}

// run ticks for so long, with live samples.
func run(t *testing.T, p *retention.Policy, length time.Duration, others ...peers.Peer) {
	t.Helper()
	end := time.Now().Add(length)
	for time.Now().Before(end) {
		require.NoError(t, p.Tick(t.Context(), retention.Facts{Others: others, Newest: time.Now().UnixMilli(), Leads: true}))
		time.Sleep(time.Minute)
	}
}

func TestUnseenTimeIsMadeUpOnlyAfterASteadyDay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPolicy(t, 7*day)
		run(t, p, time.Hour)
		time.Sleep(2 * day)
		run(t, p, 22*time.Hour)
		require.InDelta(t, 48, p.Status().Lag.Hours(), 0.1)
		run(t, p, 25*time.Hour)
		require.InDelta(t, 24, p.Status().Lag.Hours(), 0.1)
		run(t, p, 2*day)
		require.InDelta(t, 0, p.Status().Lag.Hours(), 0.1)
		require.LessOrEqual(t, p.Status().Oldest, time.Now().Add(-7*day).UnixMilli())
	})
}

func TestAnOutvotedRetentionAppliesADayAfterTheLongerOneHasGone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPolicy(t, 7*day)
		longer := peers.Peer{Claim: peers.Claim{Retention: 30 * day}}
		run(t, p, time.Minute, longer)
		longer.Beating = true
		run(t, p, time.Hour, longer)
		run(t, p, 23*time.Hour)
		require.Equal(t, 30*day, p.Status().Keep)
		run(t, p, 2*time.Hour)
		require.Equal(t, 7*day, p.Status().Keep)
	})
}
