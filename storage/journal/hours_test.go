package journal

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/storage/format"
)

// write puts points of a series into the view, as one record.
func write(j *Journal, id format.TSUID, times ...int64) {
	p, series := j.partitions[0], j.Series(nil, id)[0]
	var entries []entry
	for _, t := range times {
		entries = append(entries, entry{series, format.FloatPoint(t, 1)})
	}
	sequence := p.seen[j.writer.id] + 1
	p.applyOwn(recordID{j.writer.id, sequence, int64(sequence)}, []part{{&format.Run{}, entries}})
}

func TestAnHourListsOnlyItsOwnSeries(t *testing.T) {
	j := newTestJournal()
	p := j.partitions[0]
	for n := range 1000 {
		write(j, format.TSUID("ak"+strconv.Itoa(n)), 9*format.Hour, 9*format.Hour+1)
	}
	write(j, "akv", 5*format.Hour, 2*format.Hour+1, 5*format.Hour+1, 2*format.Hour)
	check := func() {
		require.Len(t, p.hours[9*format.Hour], 1000)
		require.Len(t, p.hours[2*format.Hour], 1)
		require.Equal(t, []Arrival{{"akv", 2 * format.Hour}}, p.InHour(nil, 2*format.Hour))
		require.Empty(t, p.InHour(nil, 3*format.Hour))
		require.Equal(t, 2*format.Hour, j.Earliest())
	}
	check()
	p.trim(false) // The checkpoint has flushed nothing.
	check()
}
