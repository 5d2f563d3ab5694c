package guard

import (
	"strconv"
	"testing"

	"github.com/prometheus/prometheus/model/labels"
	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/internal/labelset"
	"github.com/promtsd/promtsd/storage/format"
)

func TestTheLedgerStaysWithinItsMemory(t *testing.T) {
	const series = 1000
	limits, l := DefaultLimits(), ledger{limit: 200_000}
	l.setLimits(&limits)
	var table labelset.Table
	for n := range int64(150) {
		base := 2 * n * format.Hour
		held, _ := l.hold(need{bases: []int64{base}})
		l.release(held, true)
		for id := range series {
			l.add(base, table.Of(labels.FromStrings("__name__", "m", "id", strconv.Itoa(id))))
		}
		l.fit()
		counted, bytes := 0, 0
		for _, h := range l.hours {
			counted, bytes = counted+h.series.size(), bytes+h.bytes
		}
		require.LessOrEqual(t, counted*hashBytes, l.limit)
		require.Equal(t, bytes, l.bytes)
		require.Equal(t, series, l.size(base))
	}
	require.Equal(t, series, l.hours[0].ceiling)
}
