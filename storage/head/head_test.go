package head

import (
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/storage/format"
)

var testLayout = format.Layout{MetricWidth: 1, TagKeyWidth: 1, TagValueWidth: 1}

// testHead has one partition, and one writer.
type testHead struct {
	*Head
	partition *Partition
	sequence  uint64
}

func newTestHead() *testHead {
	h := New(Options{Layout: testLayout, Partitions: 1, MaxBytes: 1 << 30})
	return &testHead{Head: h, partition: h.partitions[0]}
}

// write appends points of a series as the next record.
func (h *testHead) write(id format.TSUID, times ...int64) {
	series := h.Series(nil, id)[0]
	var entries []Entry
	for _, t := range times {
		entries = append(entries, Entry{Series: series, Point: format.FloatPoint(t, 1)})
	}
	h.sequence++
	record := RecordID{Writer: 1, Sequence: h.sequence, Ticket: Ticket(h.sequence)}
	h.partition.Append(record, []Part{{Blobs: &format.Run{}, Entries: entries}})
}

// truncateThrough says that the records up to a sequence number are flushed.
func (h *testHead) truncateThrough(sequence uint64) {
	h.partition.Truncate(Truncation{FateOf: func(id RecordID) Fate {
		if id.Sequence <= sequence {
			return Flushed
		}
		return Unflushed
	}})
}

func timesOf(run *format.Run) []int64 {
	var times []int64
	for _, p := range run.Points {
		times = append(times, p.T)
	}
	return times
}

func numberedSeries(n int) format.TSUID { return format.TSUID("ak" + strconv.Itoa(n)) }

func TestAnHourListsOnlyItsOwnSeries(t *testing.T) {
	h := newTestHead()
	for n := range 1000 {
		h.write(numberedSeries(n), 9*format.Hour, 9*format.Hour+1)
	}
	h.write("akv", 5*format.Hour, 2*format.Hour+1, 5*format.Hour+1, 2*format.Hour)
	check := func() {
		require.Len(t, h.partition.hours[9*format.Hour], 1000)
		require.Len(t, h.partition.hours[2*format.Hour], 1)
		require.Equal(t, []SeriesHour{{ID: "akv", Base: 2 * format.Hour}}, h.partition.InHour(nil, 2*format.Hour))
		require.Empty(t, h.partition.InHour(nil, 3*format.Hour))
		require.Equal(t, 2*format.Hour, h.Earliest())
	}
	check()
	h.truncateThrough(0)
	check()
}

func TestATruncationKeepsLaterPointsAndEarlierSnapshots(t *testing.T) {
	h := newTestHead()
	h.write("akv", 1, 2)
	h.write("akv", 3)
	before := h.Snapshot("akv")
	h.truncateThrough(1)
	after := h.Snapshot("akv")

	var run format.Run
	before.Read(&run)
	require.Equal(t, []int64{1, 2, 3}, timesOf(&run))
	run.Reset()
	after.Read(&run)
	require.Equal(t, []int64{3}, timesOf(&run))
}

func TestAFlushTakesItsRecordsAndNoWriteThatFollows(t *testing.T) {
	const count = 3 * flushBatch
	const flushedTime, laterTime = 1, 2
	h := newTestHead()
	for n := range count {
		h.write(numberedSeries(n), flushedTime)
	}
	flush := h.partition.BeginFlush(func(RecordID) bool { return true })
	var run format.Run
	var ids []format.TSUID
	for {
		// Every old series gets another point between two batches, and new series arrive.
		for n := range 2 * count {
			h.write(numberedSeries(n), laterTime)
		}
		batch, ok := flush.Next(nil)
		require.True(t, ok)
		if len(batch) == 0 {
			break
		}
		for i := range batch {
			flush.Read(&batch[i], &run)
			ids = append(ids, batch[i].ID)
		}
	}
	require.Equal(t, slices.Repeat([]int64{flushedTime}, count), timesOf(&run))
	require.IsIncreasing(t, ids)
}

// The records have other numbers by then, so the flush would take the wrong points.
func TestAFlushEndsOnceThePartitionIsTruncated(t *testing.T) {
	h := newTestHead()
	h.write("akv", 1)
	flush := h.partition.BeginFlush(func(RecordID) bool { return true })
	h.write("akv", 2)
	h.truncateThrough(1)

	_, ok := flush.Next(nil)
	require.False(t, ok)
	require.False(t, flush.ReadSeries("akv", &format.Run{}))
}
