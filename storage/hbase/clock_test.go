//go:build integration

package hbase

import (
	"encoding/binary"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/storage/table"
	"github.com/promtsd/promtsd/tests/cluster"
)

// openOwn opens a store on a cluster that no other test uses.
func openOwn(t *testing.T, options cluster.HBaseOptions) (*cluster.HBase, *Store) {
	hbase := cluster.RunHBase(t, options)
	return hbase, openWith(t, Options{Quorum: hbase.Quorum})
}

// putValue writes a row's only cell, and leaves its timestamp to the server.
func putValue(t *testing.T, rows table.Table, key, value string) {
	t.Helper()
	mutation := table.Mutation{Key: []byte(key), Put: []table.Cell{{Family: "t", Value: []byte(value)}}}
	require.NoError(t, rows.Mutate(t.Context(), []table.Mutation{mutation}))
}

// getValue returns the value and the timestamp of a row's only cell.
func getValue(t *testing.T, rows table.Table, key string) (value string, timestamp time.Time) {
	t.Helper()
	require.NoError(t, rows.Get(t.Context(), [][]byte{[]byte(key)}, table.Filter{}, func(_ int, row table.Row) error {
		value = string(row.Cells[0].Value)
		timestamp = time.UnixMilli(row.Cells[0].Timestamp)
		return nil
	}))
	return value, timestamp
}

func swapValue(t *testing.T, rows table.Table, key, from, to string) {
	t.Helper()
	swap := table.Swap{Key: []byte(key), Family: "t", Old: []byte(from), New: []byte(to)}
	held, err := rows.CompareAndSet(t.Context(), []table.Swap{swap})
	require.NoError(t, err)
	require.Equal(t, []bool{true}, held)
}

func increment(t *testing.T, rows table.Table, key string) int64 {
	t.Helper()
	sum, err := rows.Increment(t.Context(), []byte(key), "t", nil, 1)
	require.NoError(t, err)
	return sum
}

func TestAClockThatStepsBackHidesPutsButNotSwapsOrIncrements(t *testing.T) {
	const year = 365 * 24 * time.Hour
	hbase, store := openOwn(t, cluster.HBaseOptions{SteppedClock: true})
	for name, test := range map[string]struct {
		ahead   time.Duration
		flushed bool
	}{
		"a minute":         {time.Minute, false},
		"years":            {3 * year, false},
		"years, from file": {3 * year, true},
	} {
		t.Run(name, func(t *testing.T) {
			rows := create(t, store)
			require.NoError(t, hbase.SetClockOffset(test.ahead))
			putValue(t, rows, "put", "first")
			swapValue(t, rows, "swap", "", "first")
			increment(t, rows, "count")
			if test.flushed {
				require.NoError(t, hbase.Flush(rows.name))
			}
			_, swapTimestamp := getValue(t, rows, "swap")
			require.Greater(t, time.Until(swapTimestamp), test.ahead/2)

			require.NoError(t, hbase.SetClockOffset(0))
			putValue(t, rows, "put", "second")
			swapValue(t, rows, "swap", "first", "second")
			require.EqualValues(t, 2, increment(t, rows, "count"))

			check := func() {
				put, _ := getValue(t, rows, "put")
				require.Equal(t, "first", put)
				swapped, timestamp := getValue(t, rows, "swap")
				require.Equal(t, "second", swapped)
				require.Equal(t, swapTimestamp, timestamp, "a swap keeps the timestamp that lies ahead")
				count, _ := getValue(t, rows, "count")
				require.EqualValues(t, 2, binary.BigEndian.Uint64([]byte(count)))
			}
			check()
			require.NoError(t, hbase.Flush(rows.name))
			check()
		})
	}
}
