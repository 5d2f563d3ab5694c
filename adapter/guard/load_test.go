package guard

import (
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/storagetest"
)

func TestAPanicLeavesNoLockHeld(t *testing.T) {
	g := New(storagetest.Open(t), DefaultLimits(), nil, nil)
	// With no background work, nothing else can hold a lock.
	g.Close()
	longAgo := need{bases: []int64{format.Hour}}
	for _, when := range []string{"after a load", "with the hour loaded"} {
		require.Panics(t, func() { _ = g.withLoaded(t.Context(), longAgo, func() { panic("a fault") }) }, when)
		for _, lock := range []*sync.Mutex{&g.loading, &g.mu} {
			free := lock.TryLock()
			require.True(t, free, when)
			lock.Unlock()
		}
	}
}
