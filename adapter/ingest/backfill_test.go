package ingest_test

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/storage"
	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/storagetest"
)

// A year is more hours than the guard keeps in full, and it lets one go after
// little more than a second.
const (
	year         = 365 * 24
	untilForgets = 1600 * time.Millisecond
)

// backfill sends one sample for each of a series' last hours, and returns how many were stored.
func (a *adapter) backfill(series string, hours int64) int {
	a.t.Helper()
	request := a.protocol.Begin("sender")
	for hour := range hours {
		request.Add([]byte(series), format.FloatPoint(epoch-hour*format.Hour, 1), nil)
	}
	result, err := request.Commit(a.t.Context())
	require.NoError(a.t, err)
	return result.Samples
}

// startCounting returns an adapter that flushes nothing, and tells onLoad of each read of its index.
func startCounting(t *testing.T, limits string, onLoad func() error) *adapter {
	t.Helper()
	store := &storagetest.Faulty{Store: storagetest.Store(t)}
	a := startOn(t, store, storage.Options{FlushInterval: 200 * year * time.Hour}, limits)
	_, err := a.guard.Active(t.Context())
	require.NoError(t, err)
	require.Equal(t, 1, a.backfill("a k=1", 1))
	store.SetHook(func(name string, write bool, call func() error) error {
		if !write && name == "tsdb-index" {
			if err := onLoad(); err != nil {
				return err
			}
		}
		return call()
	})
	return a
}

func TestASlowLoadOfManyHoursEnds(t *testing.T) {
	t.Parallel()
	var slow atomic.Bool
	var loads atomic.Int64
	a := startCounting(t, "max_series: 1", func() error {
		if !slow.Load() {
			return nil
		}
		// One more is the present hour's, should the clock pass into it.
		if loads.Add(1) > 2 {
			return storagetest.ErrInjected
		}
		time.Sleep(untilForgets)
		return nil
	})
	require.Equal(t, year/2, a.backfill("a k=1", year/2))
	slow.Store(true)
	require.Equal(t, 3*year/2, a.backfill("a k=1", 3*year/2))
}

func TestBackfillBySeriesDoesNotCountEachHourAgain(t *testing.T) {
	t.Parallel()
	var loads atomic.Int64
	a := startCounting(t, "overrides: [{metric: b, max_series_per_metric: 1}]", func() error {
		loads.Add(1)
		return nil
	})
	for _, series := range []string{"a k=1", "a k=2", "a k=3"} {
		require.Equal(t, year, a.backfill(series, year))
		time.Sleep(untilForgets)
	}
	require.LessOrEqual(t, loads.Load(), int64(2), "once, and perhaps for the present hour")

	require.Equal(t, year, a.backfill("b k=1", year))
	time.Sleep(untilForgets)
	require.Zero(t, a.backfill("b k=2", year), "a limit within reach is still exact")
}
