//go:build integration

package hbase

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/internal/retry"
	"github.com/promtsd/promtsd/storage/table"
)

// Rows are wide enough that most replies of a scan end within one.
const faultRows, cellsPerRow = 1500, 10

func rowKey(n int) []byte { return fmt.Appendf(nil, "%05d", n) }

func fill(ctx context.Context, rows *Table, timestamp int64) error {
	var mutations []table.Mutation
	value := make([]byte, 1000)
	for n := range faultRows {
		m := table.Mutation{Key: rowKey(n), Delete: []table.Cell{{Family: "t", Qualifier: []byte("gone"), Timestamp: timestamp}}}
		for q := range cellsPerRow {
			m.Put = append(m.Put, table.Cell{Family: "t", Qualifier: []byte{byte(q)}, Value: value, Timestamp: timestamp})
		}
		if n > faultRows/2 {
			m.Delete = nil // Both kinds of group meet the fault.
		}
		mutations = append(mutations, m)
	}
	return rows.Mutate(ctx, mutations)
}

// requireWhole reads what fill wrote, by scan and by get. In the middle of each
// read it calls strike, if that is set.
func requireWhole(t *testing.T, rows *Table, timestamp int64, strike func()) {
	t.Helper()
	visits := 0
	check := func(n int, row table.Row) error {
		visits++
		if visits%faultRows == 10 && strike != nil {
			strike()
		}
		require.Equal(t, rowKey(n), row.Key)
		require.Len(t, row.Cells, cellsPerRow)
		require.Equal(t, timestamp, row.Cells[cellsPerRow-1].Timestamp)
		return nil
	}
	checkNext := func(row table.Row) error { return check(visits, row) }
	require.NoError(t, rows.Scan(t.Context(), []table.Range{{}}, table.Filter{}, checkNext))
	require.Equal(t, faultRows, visits)
	var keys [][]byte
	for n := range faultRows {
		keys = append(keys, rowKey(n))
	}
	require.NoError(t, rows.Get(t.Context(), keys, table.Filter{}, check))
	require.Equal(t, 2*faultRows, visits)
}

func TestSplitsAndMoves(t *testing.T) {
	hbase, rows := shared.Get(t), create(t, open(t), rowKey(1000))
	// Each of these clients learns of the changes only through its own failures.
	writer, reader := open(t).table(rows.name), open(t).table(rows.name)
	require.NoError(t, fill(t.Context(), writer, 1))
	requireWhole(t, reader, 1, nil)

	strikes := 0
	requireWhole(t, rows, 1, func() {
		regions, err := hbase.Regions(rows.name)
		require.NoError(t, err)
		strikes++
		if strikes == 1 {
			require.NoError(t, hbase.Split(regions[0], rowKey(700)))
		} else {
			require.Len(t, regions, 3)
			require.NoError(t, hbase.Move(regions[2], 1-regions[2].Server))
		}
	})
	require.NoError(t, fill(t.Context(), writer, 2))
	requireWhole(t, reader, 2, nil)
}

func TestConnectionsThatAreCutOverAndOver(t *testing.T) {
	network, rows := shared.Get(t).Network, create(t, open(t), rowKey(1000))
	ctx, stop := context.WithCancel(t.Context())
	var cutter sync.WaitGroup
	var cuts atomic.Int64
	cutter.Go(func() {
		// The pause grows, so that work gets through however slow the machine is.
		for pause := 5 * time.Millisecond; retry.Sleep(ctx, pause) == nil; pause += 2 * time.Millisecond {
			cuts.Add(int64(network.Cut()))
		}
	})
	defer cutter.Wait()
	defer stop()

	for timestamp := int64(1); cuts.Load() < 80; timestamp++ {
		require.NoError(t, fill(ctx, rows, timestamp))
		requireWhole(t, rows, timestamp, nil)
	}
}

func TestSwapWhoseReplyIsLostSucceeds(t *testing.T) {
	network, rows := shared.Get(t).Network, create(t, open(t))
	swapValue(t, rows, "k", "", "1")
	// Only the table's own connection goes mute, so that one wait is enough.
	mute, err := connectToFirstRegion(t, rows)
	require.NoError(t, err)
	closeOthers(rows.pool, mute)
	require.Positive(t, network.LoseReplies())
	swapValue(t, rows, "k", "1", "2")
	require.ErrorContains(t, *mute.closedBy.Load(), "mute")
}

func closeOthers(pool *connPool, keep *conn) {
	pool.mu.Lock()
	defer pool.mu.Unlock()
	for _, c := range pool.conns {
		if c != keep {
			c.close(errClosed)
		}
	}
}

// Each call gives up before the server can be told from a slow one, and the
// first is too large for the socket's buffers.
func TestImpatientCallersGetPastAHungConnection(t *testing.T) {
	network, rows := shared.Get(t).Network, create(t, open(t))
	defer network.Release()
	require.Positive(t, network.Hang())
	put := func(size int) error {
		ctx, cancel := context.WithTimeout(t.Context(), quietTime/2)
		defer cancel()
		return rows.Mutate(ctx, []table.Mutation{{Key: []byte("k"), Put: []table.Cell{{Family: "t", Value: make([]byte, size)}}}})
	}
	require.ErrorIs(t, put(table.MaxCellBytes-1), context.DeadlineExceeded)
	require.Eventually(t, func() bool { return put(1) == nil }, time.Minute, time.Millisecond)
}

func TestDeadRegionServers(t *testing.T) {
	hbase, rows := shared.Get(t), create(t, open(t), rowKey(500), rowKey(1000))
	require.NoError(t, fill(t.Context(), rows, 1))
	for _, server := range hbase.RegionServers {
		server.Kill()
	}
	requireOpenFails(t, Options{Quorum: hbase.Quorum}, "cannot reach the HBase server localhost:")
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
	defer cancel()
	err := fill(ctx, rows, 2)
	require.ErrorIs(t, err, context.DeadlineExceeded)
	require.ErrorContains(t, err, "cannot reach the HBase server localhost:")

	require.NoError(t, hbase.Revive())
	serving := func() error { return rows.serving(t.Context(), [][]byte{rowKey(500), rowKey(1000)}) }
	require.NoError(t, persist(t.Context(), 2*time.Minute, serving))
	requireWhole(t, rows, 1, nil)
}
