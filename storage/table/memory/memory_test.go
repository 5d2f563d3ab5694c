package memory_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/storage/table"
	"github.com/promtsd/promtsd/storage/table/memory"
	"github.com/promtsd/promtsd/storage/table/tabletest"
)

func TestContract(t *testing.T) {
	tabletest.RunOrdering(t, memory.New(memory.Options{}), "t")
	tabletest.Run(t, memory.New(memory.Options{}), "t")
	tabletest.Run(t, memory.New(memory.Options{ArrivalOrder: true}), "t")
}

func TestAMajorCompactionLetsAnOldPutShow(t *testing.T) {
	store, key := memory.New(memory.Options{}), []byte("k")
	require.NoError(t, store.Create(t.Context(), table.Spec{Name: "t"}))
	rows := store.Table("t")
	require.NoError(t, rows.Mutate(t.Context(), []table.Mutation{{Key: key, Delete: []table.Cell{{Timestamp: 9}}}}))
	store.MajorCompact("t")
	require.NoError(t, rows.Mutate(t.Context(), []table.Mutation{{Key: key, Put: []table.Cell{{Timestamp: 1}}}}))
	err := rows.Get(t.Context(), [][]byte{key}, table.Filter{}, func(int, table.Row) error { return table.ErrEnough })
	require.ErrorIs(t, err, table.ErrEnough)
}
