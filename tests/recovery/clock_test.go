//go:build integration

package recovery

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/storage"
	"github.com/promtsd/promtsd/storage/clock"
	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/journal"
	"github.com/promtsd/promtsd/storage/storagetest"
	"github.com/promtsd/promtsd/tests/cluster"
)

func TestWritesAndFlushesOutlastStepsOfTheServersClock(t *testing.T) {
	t.Parallel()
	const lease = time.Second
	hbase := cluster.RunHBase(t, cluster.HBaseOptions{SteppedClock: true})
	options := storage.Options{Lease: lease, FlushInterval: 100 * time.Millisecond}
	a, b := open(t, hbase, options), open(t, hbase, options)
	want := map[int64]float64{}
	write := func(db *storage.DB, at int64, value float64) {
		storagetest.Write(t, db, host("a"), format.FloatPoint(at, value))
		want[at] = value
	}
	// Only the lease's holder flushes unasked, so this shows that the leases work too.
	awaitFlush := func() {
		settled := func() bool {
			first, second := a.Status(), b.Status()
			return first.FlushLag+second.FlushLag == 0 && first.Adapters == 2 && second.Adapters == 2
		}
		require.Eventually(t, settled, patience, tick)
		require.Equal(t, want, floats(t, a, host("a")))
		require.Equal(t, want, floats(t, b, host("a")))
	}

	for round, offset := range []time.Duration{0, -3 * time.Hour, 5 * time.Hour, 0} {
		require.NoError(t, hbase.SetClockOffset(offset))
		time.Sleep(lease + lease/2) // A beat that the step hides would have lapsed by now.
		at := epoch + int64(round+1)*10_000
		write(a, at, 1)
		write(b, at+1000, 2)
		write(a, epoch, float64(round))
		awaitFlush()

		write(b, at, 3)
		remove(t, a, at+1000, at+1000, 1)
		delete(want, at+1000)
		awaitFlush()
		require.NoError(t, a.Status().NotReady)
		require.NoError(t, b.Status().NotReady)
	}
}

func TestAnAdapterWithAWrongClockRefusesWritesUntilItIsSetRight(t *testing.T) {
	t.Parallel()
	hbase, options := shared.Get(t), storage.Options{DataTable: cluster.TableName(), Lease: time.Second}
	sound := open(t, hbase, options)
	storagetest.Write(t, sound, host("a"), format.FloatPoint(epoch, 0))
	flush(t, sound)

	var offset atomic.Int64
	offset.Store(int64(45 * 24 * time.Hour))
	options.Clock = func() time.Time { return time.Now().Add(time.Duration(offset.Load())) }
	wrong := open(t, hbase, options)
	series := resolve(t, sound, host("a"))

	// The clock is wrong from the start, and later steps back.
	for round, next := range []time.Duration{-3 * time.Hour, 0} {
		var batch journal.Batch
		batch.Add(series, format.FloatPoint(epoch, -1), nil)
		require.ErrorIs(t, wrong.Append(&batch), clock.ErrInDoubt)
		require.ErrorIs(t, wrong.Flush(t.Context()), clock.ErrInDoubt)
		require.ErrorIs(t, wrong.Status().NotReady, clock.ErrInDoubt)
		require.Equal(t, map[int64]float64{epoch: float64(round)}, floats(t, wrong, host("a")))
		require.Eventually(t, func() bool { return sound.Status().Adapters == 1 }, patience, tick)

		offset.Store(0)
		recovered := func() bool { return wrong.Status().NotReady == nil && sound.Status().Adapters == 2 }
		require.Eventually(t, recovered, patience, tick)
		storagetest.Write(t, wrong, host("a"), format.FloatPoint(epoch, float64(round+1)))
		flush(t, wrong)
		require.Equal(t, map[int64]float64{epoch: float64(round + 1)}, floats(t, sound, host("a")))
		offset.Store(int64(next))
	}
}
