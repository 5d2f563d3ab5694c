package journal

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/head"
	"github.com/promtsd/promtsd/storage/table"
	"github.com/promtsd/promtsd/storage/table/memory"
)

var testLayout = format.Layout{MetricWidth: 1, TagKeyWidth: 1, TagValueWidth: 1}

func newTestHead() *head.Head {
	return head.New(head.Options{Layout: testLayout, Partitions: 1, MaxBytes: 1 << 30})
}

// openJournal opens a journal of one partition, as one more adapter on the store.
func openJournal(t *testing.T, store table.Store) *Journal {
	t.Helper()
	require.NoError(t, store.Create(t.Context(), Spec("journal", 1)))
	j, err := Open(t.Context(), store.Table("journal"), Options{
		Head: newTestHead(), Layout: testLayout, Traits: store.Traits(), Clock: time.Now,
		Format1: func() bool { return false },
	})
	require.NoError(t, err)
	t.Cleanup(j.Close)
	return j
}

// batchOf returns a point of the tests' only series.
func batchOf(j *Journal, t int64) *Batch {
	var batch Batch
	batch.Add(j.options.Head.Series(nil, "akv")[0], format.FloatPoint(t, 1), nil)
	return &batch
}

// A flush that read such a record from the table would lack its names, and drop it.
func TestAPauseBringsEveryCommitIntoTheHead(t *testing.T) {
	j := openJournal(t, memory.New(memory.Options{Traits: table.Local()}))
	// The writer leaves the head to whoever appended.
	_, err := j.writer.write([]*waiter{newWaiter(batchOf(j, 1))})
	require.NoError(t, err)
	require.Zero(t, j.options.Head.Snapshot("akv").Count)

	require.NoError(t, j.writer.whilePaused(j.partitions[0], func() error {
		require.Equal(t, 1, j.options.Head.Snapshot("akv").Count)
		return nil
	}))
}
