package storage_test

import (
	"context"
	"math"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/storage"
	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/journal"
	"github.com/promtsd/promtsd/storage/storagetest"
	"github.com/promtsd/promtsd/storage/table"
)

// neverDue leaves flushing to the test.
var neverDue = storage.Options{FlushInterval: 200 * 365 * 24 * time.Hour}

func requireValues(t *testing.T, db *storage.DB, want map[int][]float64) {
	t.Helper()
	contents := contentsOf(t, db, everything)
	require.Len(t, contents, len(want))
	for n, values := range want {
		var got []float64
		for _, e := range contents[host(n).String()] {
			got = append(got, math.Float64frombits(e.Bits))
		}
		require.Equal(t, values, got, "host %d", n)
	}
}

// crash opens the store anew, with no flush.
func crash(t *testing.T, db *storage.DB, store *storagetest.Faulty) *storage.DB {
	t.Helper()
	store.Cut()
	require.Error(t, db.Close(t.Context()))
	return storagetest.OpenOn(t, store.Store, neverDue)
}

func TestAnEvictedSeriesDoesNotMergeWithItsSuccessor(t *testing.T) {
	store := &storagetest.Faulty{Store: storagetest.Store(t)}
	db, err := storage.Open(t.Context(), store, neverDue)
	require.NoError(t, err)
	evicted, err := storagetest.Resolve(t.Context(), db, host(1))
	require.NoError(t, err)
	for hour := range int64(3) {
		storagetest.Write(t, db, host(2), format.FloatPoint(epoch+hour*format.Hour, 2))
		require.NoError(t, db.Flush(t.Context()))
	}
	require.Equal(t, 1, db.Activity().SeriesInUse())
	successor, err := storagetest.Resolve(t.Context(), db, host(3))
	require.NoError(t, err)
	for n := range int64(2) {
		var batch journal.Batch
		batch.Add(successor[0], format.FloatPoint(epoch+n, 3), nil)
		batch.Add(evicted[0], format.FloatPoint(epoch+n, 1), nil)
		require.NoError(t, db.Append(&batch))
	}
	want := map[int][]float64{1: {1, 1}, 2: {2, 2, 2}, 3: {3, 3}}
	requireValues(t, db, want)
	requireValues(t, crash(t, db, store), want)
}

// heldCommits fails the next write to the journal, and keeps it to be made later.
type heldCommits struct {
	table.Store
	hold atomic.Bool
	land func() error
}

func (s *heldCommits) Table(name string) table.Table { return heldTable{s.Store.Table(name), s} }

type heldTable struct {
	table.Table
	store *heldCommits
}

func (t heldTable) Mutate(ctx context.Context, mutations []table.Mutation) error {
	if !t.store.hold.Swap(false) {
		return t.Table.Mutate(ctx, mutations)
	}
	t.store.land = func() error { return t.Table.Mutate(context.Background(), mutations) }
	return storagetest.ErrInjected
}

func TestAFailedCommitMayLandAfterItsNamesAreFlushed(t *testing.T) {
	for _, restart := range []bool{false, true} {
		held := &heldCommits{Store: storagetest.Store(t)}
		store := &storagetest.Faulty{Store: held}
		db, err := storage.Open(t.Context(), store, neverDue)
		require.NoError(t, err)
		storagetest.Write(t, db, host(1), format.FloatPoint(epoch, 1))
		series, err := storagetest.Resolve(t.Context(), db, host(1))
		require.NoError(t, err)
		var batch journal.Batch
		batch.Add(series[0], format.FloatPoint(epoch+1, -1), nil)
		held.hold.Store(true)
		require.ErrorIs(t, db.Append(&batch), storagetest.ErrInjected)
		storagetest.Write(t, db, host(1), format.FloatPoint(epoch+1, 2))
		require.NoError(t, db.Flush(t.Context()))
		require.NoError(t, held.land())

		storagetest.Write(t, db, host(1), format.FloatPoint(epoch+2, 3))
		if restart {
			db = crash(t, db, store)
		}
		require.NoError(t, db.Flush(t.Context()))
		requireValues(t, db, map[int][]float64{1: {1, 2, 3}})
		require.Equal(t, 1, countRows(t, held, "tsdb-journal", table.Range{Stop: []byte{0xf0}}), "only the checkpoint")
		require.NoError(t, db.Close(t.Context()))
	}
}

func TestCommitsBesideFlushesSurviveACrash(t *testing.T) {
	store := &storagetest.Faulty{Store: storagetest.Store(t)}
	db, err := storage.Open(t.Context(), store, neverDue)
	require.NoError(t, err)
	series, err := storagetest.Resolve(t.Context(), db, host(0), host(1))
	require.NoError(t, err)
	var stop atomic.Bool
	flushed := make(chan error, 1)
	go func() {
		var err error
		for err == nil && !stop.Load() {
			err = db.Flush(t.Context())
		}
		flushed <- err
	}()
	want := map[int][]float64{}
	write := func(n int) {
		var batch journal.Batch
		batch.Add(series[n%2], format.FloatPoint(epoch+int64(n), float64(n)), nil)
		require.NoError(t, db.Append(&batch))
		want[n%2] = append(want[n%2], float64(n))
	}
	for n := range 3000 {
		write(n)
	}
	stop.Store(true)
	require.NoError(t, <-flushed)
	write(3000)
	requireValues(t, crash(t, db, store), want)
}
