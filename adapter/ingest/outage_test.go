package ingest_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/storage"
	"github.com/promtsd/promtsd/storage/storagetest"
)

func TestRetriesDuringAnOutageSpendNoBudget(t *testing.T) {
	store := &storagetest.Faulty{Store: storagetest.Store(t)}
	a := startOn(t, store, storage.Options{}, "max_new_uids_per_day: 4")
	store.SetHook(func(_ string, write bool, call func() error) error { // as on a full disk
		if write {
			return storagetest.ErrInjected
		}
		return call()
	})
	for range 3 {
		_, err := a.commit(epoch, "a k=1")
		require.ErrorIs(t, err, storagetest.ErrInjected)
	}
	store.SetHook(nil)
	require.Equal(t, "ok ok max_new_uids_per_day", a.send(epoch, "a k=1", "a k=2", "a k=3"))
	spending, err := a.guard.Spending(t.Context(), 2)
	require.NoError(t, err)
	var spent int64
	for _, s := range spending {
		spent += s.Count
	}
	require.EqualValues(t, 4, spent)
}
