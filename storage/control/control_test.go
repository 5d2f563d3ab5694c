package control_test

import (
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/storage/control"
	"github.com/promtsd/promtsd/storage/table"
	"github.com/promtsd/promtsd/storage/table/memory"
)

func counter(t *testing.T, clock func() time.Time) control.Record[int] {
	t.Helper()
	store := memory.New(memory.Options{Clock: clock})
	require.NoError(t, store.Create(t.Context(), table.Spec{Name: "journal"}))
	return control.Record[int]{Rows: store.Table("journal"), Key: control.CheckedRow}
}

func addOne(n *int) error {
	*n++
	return nil
}

func TestRacingUpdatesAllCount(t *testing.T) {
	record := counter(t, time.Now)
	var group sync.WaitGroup
	for bit := range 20 {
		group.Go(func() {
			_, err := record.Update(t.Context(), func(bits *int) error {
				*bits |= 1 << bit
				return nil
			})
			assert.NoError(t, err)
		})
	}
	group.Wait()
	bits, err := record.Read(t.Context())
	require.NoError(t, err)
	require.Equal(t, 1<<20-1, bits)
}

func TestAnUpdateHoldsAfterTheClockStepsBack(t *testing.T) {
	now := time.Now()
	record := counter(t, func() time.Time { return now })
	for range 2 {
		_, err := record.Update(t.Context(), addOne)
		require.NoError(t, err)
		now = now.Add(-time.Hour)
	}
	count, err := record.Read(t.Context())
	require.NoError(t, err)
	require.Equal(t, 2, count)
}

func TestADamagedRecordStartsAgain(t *testing.T) {
	record := counter(t, time.Now)
	_, err := control.Swap(t.Context(), record.Rows, record.Key, nil, []byte("{7"))
	require.NoError(t, err)
	count, err := record.Update(t.Context(), addOne)
	require.NoError(t, err)
	require.Equal(t, 1, count)
}
