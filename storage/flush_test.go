package storage_test

import (
	"bytes"
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/prometheus/model/labels"
	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/storage"
	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/head"
	"github.com/promtsd/promtsd/storage/journal"
	"github.com/promtsd/promtsd/storage/storagetest"
	"github.com/promtsd/promtsd/storage/table"
	"github.com/promtsd/promtsd/storage/table/memory"
)

func countRows(t *testing.T, store table.Store, name string, within table.Range) (rows int) {
	t.Helper()
	require.NoError(t, store.Table(name).Scan(t.Context(), []table.Range{within}, table.Filter{}, func(table.Row) error {
		rows++
		return nil
	}))
	return rows
}

func waitForFlush(t *testing.T, db *storage.DB) {
	t.Helper()
	require.Eventually(t, func() bool { return db.Status().HeadBytes == 0 }, time.Minute, 10*time.Millisecond)
}

func TestOrderlyWritesReadNoRowAndLeaveNoRecord(t *testing.T) {
	store := &storagetest.Faulty{Store: storagetest.SharedStore(t)}
	db := storagetest.OpenOn(t, store, storage.Options{})
	store.SetHook(func(name string, write bool, call func() error) error {
		if !write && (name == "tsdb" || name == "tsdb-extra") {
			t.Errorf("read %s", name)
		}
		return call()
	})
	for n := range int64(8) {
		storagetest.Write(t, db, host(1), format.FloatPoint(epoch+n*1_200_000, 1))
		require.NoError(t, db.Flush(t.Context()))
	}
	store.SetHook(nil)
	require.Equal(t, 1, countRows(t, store, "tsdb-journal", table.Range{Stop: []byte{0xf0}}), "only the checkpoint")
}

func TestSampleTimeStartsAFlush(t *testing.T) {
	db := storagetest.Open(t)
	storagetest.Write(t, db, host(1), format.FloatPoint(epoch, 1))
	storagetest.Write(t, db, host(1), format.FloatPoint(epoch+600_000, 1))
	waitForFlush(t, db)
}

func TestADeadAdaptersJournalIsFlushedByAnother(t *testing.T) {
	store, options := storagetest.SharedStore(t), storage.Options{
		Lease: 100 * time.Millisecond, FlushInterval: 200 * time.Millisecond,
	}
	survivor, dying := storagetest.OpenOn(t, store, options), &storagetest.Faulty{Store: store}
	options.FlushInterval = time.Hour
	dead, err := storage.Open(t.Context(), dying, options)
	require.NoError(t, err)
	require.Eventually(t, func() bool { return survivor.Status().Adapters == 2 }, time.Minute, time.Millisecond)
	for n := range 16 {
		storagetest.Write(t, dead, labels.FromStrings("__name__", fmt.Sprint("m", n)), format.FloatPoint(epoch, 1))
	}
	dying.Cut()
	require.Error(t, dead.Close(t.Context()))
	require.Eventually(t, func() bool {
		return countRows(t, store, "tsdb", table.Range{}) == 16
	}, time.Minute, 10*time.Millisecond)
}

func TestAFullHeadRefusesWritesUntilFlushed(t *testing.T) {
	store := &storagetest.Faulty{Store: storagetest.Store(t)}
	db := storagetest.OpenOn(t, store, storage.Options{Memory: 3000})
	store.SetHook(func(name string, _ bool, call func() error) error {
		if name == "tsdb" {
			return storagetest.ErrInjected
		}
		return call()
	})
	series, err := storagetest.Resolve(t.Context(), db, host(1))
	require.NoError(t, err)
	written := 0
	for ; err == nil && written < 1000; written++ {
		var batch journal.Batch
		batch.Add(series[0], format.FloatPoint(epoch+int64(written), 1), nil)
		err = db.Append(&batch)
	}
	require.ErrorIs(t, err, head.ErrFull)
	store.SetHook(nil)
	waitForFlush(t, db)
	require.Len(t, contentsOf(t, db, everything)[host(1).String()], written-1)
}

func TestRowsAndBatchesLargerThanACell(t *testing.T) {
	for _, store := range []table.Store{storagetest.Store(t), storagetest.SharedStore(t)} {
		db := storagetest.OpenOn(t, store, storage.Options{})
		series, err := storagetest.Resolve(t.Context(), db, host(1))
		require.NoError(t, err)
		var batch journal.Batch
		random, blob := rand.NewChaCha8([32]byte{}), make([]byte, format.MaxBlobBytes)
		for n := range int64(100_000) {
			batch.Add(series[0], format.FloatPoint(epoch+n, float64(n)), nil)
		}
		for n := range int64(12) {
			_, _ = random.Read(blob)
			batch.Add(series[0], format.Point{T: epoch - 1 - n, Kind: format.Histogram}, blob)
		}
		require.NoError(t, db.Append(&batch))
		require.NoError(t, db.Flush(t.Context()))
		storagetest.Write(t, db, host(1), format.FloatPoint(epoch+50_000, -1))
		require.NoError(t, db.Flush(t.Context()))
		entries := contentsOf(t, db, everything)[host(1).String()]
		require.Len(t, entries, 100_012)
		require.Equal(t, string(blob), entries[0].Blob)
		require.Equal(t, math.Float64bits(-1), entries[50_012].Bits)
	}
}

// A scan of the journal is no snapshot. Here it passes one writer, who then
// commits, and is resumed in time to see another writer's correction.
func TestAFlushKeepsTheOrderOfTwoWriters(t *testing.T) {
	for n := range int64(16) { // writer IDs are random, and half of their orders show the hazard
		store, options := storagetest.SharedStore(t), storage.Options{Lease: time.Hour}
		first, second := storagetest.OpenOn(t, store, options), storagetest.OpenOn(t, store, options)
		split := &splitScans{Store: store}
		flusher := storagetest.OpenOn(t, split, options)
		storagetest.Write(t, first, host(1), format.FloatPoint(epoch-1, 0))
		storagetest.Write(t, second, host(1), format.FloatPoint(epoch-2, 0))
		contentsOf(t, flusher, everything)
		split.skip.Store(n % 2) // a plan scans twice
		split.between.Store(new(func() {
			storagetest.Write(t, first, host(1), format.FloatPoint(epoch, 1))
			time.Sleep(time.Millisecond)
			storagetest.Write(t, second, host(1), format.FloatPoint(epoch, 2))
		}))
		for range 2 {
			require.NoError(t, flusher.Flush(t.Context()))
		}
		require.Nil(t, split.between.Load())
		require.Equal(t, math.Float64bits(2), contentsOf(t, flusher, everything)[host(1).String()][2].Bits)
	}
}

// splitScans reads a journal scan's last range a moment after the others.
type splitScans struct {
	table.Store
	between atomic.Pointer[func()]
	skip    atomic.Int64 // scans to let pass before it
}

func (s *splitScans) Table(name string) table.Table {
	if !strings.HasSuffix(name, "-journal") {
		return s.Store.Table(name)
	}
	return splitTable{s.Store.Table(name), s}
}

type splitTable struct {
	table.Table
	store *splitScans
}

func (t splitTable) Scan(ctx context.Context, ranges []table.Range, filter table.Filter, visit func(table.Row) error) error {
	last := len(ranges) - 1
	if err := t.Table.Scan(ctx, ranges[:last], filter, visit); err != nil {
		return err
	}
	if last == 2 && t.store.skip.Add(-1) < 0 {
		if between := t.store.between.Swap(nil); between != nil {
			(*between)()
		}
	}
	return t.Table.Scan(ctx, ranges[last:], filter, visit)
}

func TestAStuckPartitionLeavesRoomForTheRest(t *testing.T) {
	store := &storagetest.Faulty{Store: storagetest.Store(t)}
	db := storagetest.OpenOn(t, store, storage.Options{Memory: 12_000})
	series, err := storagetest.Resolve(t.Context(), db, host(1), labels.FromStrings("__name__", "other"))
	require.NoError(t, err)
	store.SetHook(func(name string, _ bool, call func() error) error {
		if name == "tsdb" {
			return storagetest.ErrInjected
		}
		return call()
	})
	defer store.SetHook(nil)
	fill := func(s head.Series) (written int) {
		for ; written < 1000; written++ {
			var batch journal.Batch
			batch.Add(s, format.FloatPoint(epoch+int64(written), 1), nil)
			if err := db.Append(&batch); err != nil {
				require.ErrorIs(t, err, head.ErrFull)
				break
			}
		}
		return written
	}
	first := fill(series[0])
	require.Equal(t, 1, db.Status().FullPartitions)
	require.NoError(t, db.Status().NotReady)
	require.Greater(t, fill(series[1]), first/3)
	require.ErrorIs(t, db.Status().NotReady, head.ErrFull)
}

func TestARowLargerThanAMutationIsWrittenAndCorrected(t *testing.T) {
	store := memory.New(memory.Options{})
	db := storagetest.OpenOn(t, store, storage.Options{})
	series, err := storagetest.Resolve(t.Context(), db, host(1))
	require.NoError(t, err)
	const count = table.MaxMutationBytes/format.MaxBlobBytes + 2
	write := func(value byte, times ...int64) {
		var batch journal.Batch
		for _, at := range times {
			batch.Add(series[0], format.Point{T: epoch + at, Kind: format.Histogram},
				bytes.Repeat([]byte{value}, format.MaxBlobBytes))
		}
		require.NoError(t, db.Append(&batch))
	}
	for at := range int64(count) {
		write(1, at)
	}
	require.NoError(t, db.Flush(t.Context()))
	write(2, 0, count-1) // The whole row lies between these.
	require.NoError(t, db.Flush(t.Context()))
	require.Zero(t, db.Status().SetAside)
	entries := contentsOf(t, db, everything)[host(1).String()]
	require.Len(t, entries, count)
	require.Equal(t, []byte{2, 1, 2}, []byte{entries[0].Blob[0], entries[1].Blob[0], entries[count-1].Blob[0]})
}

func TestASampleOfTheFarFutureMakesNoFlushReadRows(t *testing.T) {
	store := &storagetest.Faulty{Store: storagetest.SharedStore(t)}
	db := storagetest.OpenOn(t, store, storage.Options{})
	now := time.Now().UnixMilli()
	storagetest.Write(t, db, host(1), format.FloatPoint(now+70*365*format.Day, 1))
	require.NoError(t, db.Close(t.Context()))
	db = storagetest.OpenOn(t, store, storage.Options{})
	var reads atomic.Int64
	store.SetHook(func(name string, write bool, call func() error) error {
		if !write && name == "tsdb" {
			reads.Add(1)
		}
		return call()
	})
	storagetest.Write(t, db, host(2), format.FloatPoint(now+2*format.Day, 1))
	require.NoError(t, db.Flush(t.Context()))
	require.Zero(t, reads.Load())
	storagetest.Write(t, db, host(1), format.FloatPoint(now+70*365*format.Day, 2))
	require.NoError(t, db.Flush(t.Context()))
	require.Positive(t, reads.Load(), "that sample's own day is read")
}
