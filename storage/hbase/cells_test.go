package hbase

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/storage/table"
)

func randomBlock(random *rand.Rand) (block []byte, rows []table.Row) {
	text := func() []byte {
		b := make([]byte, random.IntN(4))
		for i := range b {
			b[i] = byte(random.Uint32())
		}
		return b
	}
	for n := range 1 + random.IntN(5) {
		row := table.Row{Key: append(text(), byte(n))}
		for range 1 + random.IntN(4) {
			cell := table.Cell{Family: string(text()), Qualifier: text(), Value: text(), Timestamp: 1 + random.Int64N(1<<62)}
			row.Cells, block = append(row.Cells, cell), appendCell(block, row.Key, &cell, typePut)
		}
		rows = append(rows, row)
	}
	return block, rows
}

func TestCellBlocksRoundTrip(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	var d decoder
	for range 500 {
		block, rows := randomBlock(random)
		_, last, offset, err := lastRow(block)
		require.NoError(t, err)
		require.Equal(t, rows[len(rows)-1].Key, last)
		for _, part := range [][]byte{block[:offset], block[offset:]} {
			require.NoError(t, d.rows(part, func(row table.Row) error {
				require.Equal(t, rows[0], row)
				rows = rows[1:]
				return nil
			}))
		}
		require.Empty(t, rows)
		require.Error(t, d.rows(block[:len(block)-1], func(table.Row) error { return nil }))
	}
}

func TestDecodingAllocatesNothing(t *testing.T) {
	block, _ := randomBlock(rand.New(rand.NewPCG(2, 2)))
	var d decoder
	require.Zero(t, testing.AllocsPerRun(10, func() { _ = d.rows(block, func(table.Row) error { return nil }) }))
}

func FuzzCellBlock(f *testing.F) {
	block, _ := randomBlock(rand.New(rand.NewPCG(3, 3)))
	f.Add(block)
	f.Fuzz(func(t *testing.T, block []byte) {
		_, _, _, walkErr := lastRow(block)
		_, markerErr := applyMarkers(block)
		require.Equal(t, walkErr, markerErr)
		require.Equal(t, walkErr, new(decoder).rows(block, func(table.Row) error { return nil }))
	})
}
