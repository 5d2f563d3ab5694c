package journal

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/storage/format"
)

// planOf commits a point for each of some series, and begins a plan of them.
func planOf(t *testing.T, count int) (p *Partition, plan *Plan, commit func(sequence uint64)) {
	t.Helper()
	j := newTestJournal()
	p = j.partitions[0]
	commit = func(sequence uint64) {
		var entries []entry
		for n := range count * int(sequence) {
			id := format.TSUID([]byte{'a', byte(n), byte(n >> 8)})
			entries = append(entries, entry{j.Series(nil, id)[0], format.FloatPoint(int64(sequence), 1)})
		}
		p.addCommitted(committed{recordID{j.writer.id, sequence, int64(sequence)}, []part{{&format.Run{}, entries}}})
		p.applyCommitted()
	}
	commit(1)
	at := &checkpoint{Newest: none, Plan: &planned{Cut: map[uint64]uint64{j.writer.id: 1}}}
	p.adopt(at)
	plan, err := p.begin(t.Context(), at, false, PlanOptions{})
	require.NoError(t, err)
	return p, plan, commit
}

func TestAPlanHasItsCutAndNoWriteThatFollows(t *testing.T) {
	const count = 700
	_, plan, commit := planOf(t, count)
	var run format.Run
	for sequence := uint64(2); ; sequence++ {
		commit(sequence)
		series, err := plan.Next(nil)
		require.NoError(t, err)
		if len(series) == 0 {
			break
		}
		for i := range series {
			plan.Read(&series[i], &run)
		}
	}
	require.Len(t, run.Points, count)
	for _, point := range run.Points {
		require.Equal(t, int64(1), point.T)
	}
	require.Positive(t, plan.newest)
}

// The view's records have other numbers by then, so the plan would take the wrong points.
func TestAPlanEndsOnceAnotherAdapterFinishesIt(t *testing.T) {
	p, plan, commit := planOf(t, 700)
	_, err := plan.Next(nil)
	require.NoError(t, err)
	commit(2)
	p.adopt(&checkpoint{Flushes: 1, Cursors: map[uint64]cursor{p.journal.writer.id: {Through: 1}}})
	_, err = plan.Next(nil)
	require.ErrorIs(t, err, ErrSuperseded)
}
