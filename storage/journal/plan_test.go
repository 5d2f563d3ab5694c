package journal

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/table/memory"
)

// plannedTimes returns the times of all the points of a plan.
func plannedTimes(t *testing.T, plan *Plan) []int64 {
	t.Helper()
	series, err := plan.Next(nil)
	require.NoError(t, err)
	var run format.Run
	for i := range series {
		plan.Read(&series[i], &run)
	}
	var times []int64
	for _, p := range run.Points {
		times = append(times, p.T)
	}
	return times
}

func makePlan(t *testing.T, j *Journal) *Plan {
	t.Helper()
	plan, err := j.partitions[0].Plan(t.Context(), PlanOptions{})
	require.NoError(t, err)
	require.NotNil(t, plan)
	return plan
}

func TestAnotherAdapterResumesAPlanWithTheSamePointsAndTimestamp(t *testing.T) {
	store := memory.New(memory.Options{})
	first := openJournal(t, store)
	require.NoError(t, first.Append(batchOf(first, 1)))
	plan := makePlan(t, first)
	require.NoError(t, first.Append(batchOf(first, 2)))
	require.False(t, plan.Resumed)
	require.Equal(t, []int64{1}, plannedTimes(t, plan))

	second := openJournal(t, store)
	resumed := makePlan(t, second)
	require.True(t, resumed.Resumed)
	require.Equal(t, []int64{1}, plannedTimes(t, resumed))
	require.Equal(t, plan.Timestamp(0), resumed.Timestamp(0))

	require.NoError(t, resumed.Finish(t.Context()))
	next := makePlan(t, second)
	require.Equal(t, []int64{2}, plannedTimes(t, next))
	require.Greater(t, next.Timestamp(0)-1, plan.Timestamp(0), "its deletes must hide the earlier cells")
}

func TestAPlanEndsOnceAnotherAdapterFinishesIt(t *testing.T) {
	store := memory.New(memory.Options{})
	paused := openJournal(t, store)
	require.NoError(t, paused.Append(batchOf(paused, 1)))
	plan := makePlan(t, paused)
	require.NoError(t, plan.PrepareWrite(t.Context()))

	require.NoError(t, makePlan(t, openJournal(t, store)).Finish(t.Context()))
	require.ErrorIs(t, plan.PrepareWrite(t.Context()), ErrSuperseded)

	require.NoError(t, paused.Follow(t.Context()))
	_, err := plan.Next(nil)
	require.ErrorIs(t, err, ErrSuperseded)
}
