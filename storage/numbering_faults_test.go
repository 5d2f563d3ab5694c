package storage_test

import (
	"math"
	"math/rand/v2"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/storage"
	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/head"
	"github.com/promtsd/promtsd/storage/journal"
	"github.com/promtsd/promtsd/storage/storagetest"
)

// Commits and each write of a flush fail, landed or not, between crashes and evictions.
func TestNumberingSurvivesAnyOrderOfFaults(t *testing.T) {
	for seed := range uint64(20) {
		random := rand.New(rand.NewPCG(seed, 0))
		store := &storagetest.Faulty{Store: storagetest.Store(t)}
		db, err := storage.Open(t.Context(), store, neverDue)
		require.NoError(t, err)
		handles, acknowledged := map[int]head.Series{}, map[int][]int64{}
		failing := func(within int64, call func() error) error {
			var left atomic.Int64
			left.Store(1 + random.Int64N(within))
			lands := random.IntN(2) == 0
			store.SetHook(func(_ string, write bool, call func() error) error {
				if !write || left.Add(-1) != 0 {
					return call()
				}
				if lands {
					_ = call()
				}
				return storagetest.ErrInjected
			})
			defer store.SetHook(nil)
			return call()
		}
		for step := range int64(150) {
			switch action := random.IntN(10); {
			case action < 6:
				at, hosts := epoch+step*format.Hour/6, random.Perm(12)[:1+random.IntN(4)]
				var batch journal.Batch
				for _, n := range hosts {
					if handles[n].IsZero() {
						series, err := storagetest.Resolve(t.Context(), db, host(n))
						require.NoError(t, err)
						handles[n] = series[0]
					}
					batch.Add(handles[n], format.FloatPoint(at, float64(n)), nil)
				}
				if failing(4, func() error { return db.Append(&batch) }) == nil {
					for _, n := range hosts {
						acknowledged[n] = append(acknowledged[n], at)
					}
				}
			case action < 9:
				_ = failing(9, func() error { return db.Flush(t.Context()) })
			default:
				store.Cut()
				_ = db.Close(t.Context())
				store, handles = &storagetest.Faulty{Store: store.Store}, map[int]head.Series{}
				db, err = storage.Open(t.Context(), store, neverDue)
				require.NoError(t, err, "seed %d, step %d", seed, step)
			}
			contents := contentsOf(t, db, everything)
			for n, want := range acknowledged {
				var times []int64
				for _, e := range contents[host(n).String()] {
					require.Equal(t, math.Float64bits(float64(n)), e.Bits, "seed %d, step %d", seed, step)
					times = append(times, e.T)
				}
				require.Subset(t, times, want, "seed %d, step %d, host %d", seed, step, n)
			}
		}
		require.NoError(t, db.Close(t.Context()))
	}
}
