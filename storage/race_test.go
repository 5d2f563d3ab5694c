package storage_test

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/storage"
	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/journal"
	"github.com/promtsd/promtsd/storage/storagetest"
)

// openPair returns two adapters that do nothing unasked. The first one's calls pass through the store.
func openPair(t *testing.T) (hooked, other *storage.DB, store *storagetest.Faulty) {
	t.Helper()
	store = &storagetest.Faulty{Store: storagetest.SharedStore(t)}
	options := storage.Options{Lease: time.Hour, FlushInterval: 1000 * time.Hour}
	return storagetest.OpenOn(t, store, options), storagetest.OpenOn(t, store.Store, options), store
}

// beforeNextRead runs work once, just before a table is read.
func beforeNextRead(t *testing.T, store *storagetest.Faulty, table string, work func()) {
	t.Helper()
	var ran atomic.Bool
	store.SetHook(func(name string, write bool, call func() error) error {
		if name == table && !write && ran.CompareAndSwap(false, true) {
			work()
		}
		return call()
	})
	t.Cleanup(func() { require.True(t, ran.Load(), "%s was never read", table) })
}

func TestAFlusherThatPausesBeforeItsReadUndoesNothing(t *testing.T) {
	paused, other, store := openPair(t)
	for value := range int64(2) {
		require.NoError(t, paused.Flush(t.Context()))
		storagetest.Write(t, paused, host(1), seconds(epoch, value))
	}
	beforeNextRead(t, store, "tsdb", func() {
		_, err := other.Delete(t.Context(), everything, false)
		require.NoError(t, err)
		require.NoError(t, other.Flush(t.Context()))
	})
	require.NoError(t, paused.Flush(t.Context()))
	require.Empty(t, contentsOf(t, other, everything))
}

func TestAWriteAfterALostReplyReachesOtherAdapters(t *testing.T) {
	writer, reader, store := openPair(t)
	series, err := storagetest.Resolve(t.Context(), writer, host(1))
	require.NoError(t, err)
	store.LoseCommitReplies()
	var batch journal.Batch
	batch.Add(series[0], seconds(epoch, 1), nil)
	require.ErrorIs(t, writer.Append(&batch), storagetest.ErrInjected)
	store.SetHook(nil)
	require.Len(t, contentsOf(t, reader, everything)[host(1).String()], 1)

	storagetest.Write(t, writer, host(1), seconds(epoch+1000, 2))
	require.Len(t, contentsOf(t, reader, everything)[host(1).String()], 2)
}

func TestASearchThatAFlushOvertakesIsNotRemembered(t *testing.T) {
	reader, writer, store := openPair(t)
	storagetest.Write(t, writer, host(1), seconds(epoch, 1))
	// The search has found that h2 has no UID by the time it reads the journal.
	beforeNextRead(t, store, "tsdb-journal", func() {
		storagetest.Write(t, writer, host(2), seconds(epoch, 2))
		require.NoError(t, writer.Flush(t.Context()))
	})
	both := selector(t, `cpu{host=~"h1|h2"}`, epoch, epoch)
	contentsOf(t, reader, both)
	require.Len(t, contentsOf(t, reader, both), 2)
}

func TestACorrectionOfASeriesThatLeftTheHeadRewritesItsRow(t *testing.T) {
	db, _, store := openPair(t)
	storagetest.Write(t, db, host(1), seconds(epoch, 1), seconds(epoch+1000, 2))
	for hour := range int64(3) {
		storagetest.Write(t, db, host(2), seconds(epoch+(2+hour)*format.Hour, 1))
		require.NoError(t, db.Flush(t.Context()))
	}
	require.Equal(t, 1, db.Activity().SeriesInUse())
	storagetest.Write(t, db, host(1), seconds(epoch, 3))
	require.NoError(t, db.Flush(t.Context()))
	s := siteOn(t, store, stockLayout)
	require.Equal(t, []rawCell{compacted(stockCell(epochSecond, 3), stockCell(epochSecond+1, 2))}, s.cells(s.key(1, epoch)))
}
