//go:build integration

package cluster

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestACloneHoldsWhatItsSnapshotSaw(t *testing.T) {
	hbase := RunHBase(t, HBaseOptions{})
	stock := Stock{HBase: hbase, Table: TableName()}
	require.NoError(t, hbase.CreateStockTables(stock.Table))
	store := func(line string) {
		file := filepath.Join(t.TempDir(), "points")
		require.NoError(t, os.WriteFile(file, []byte(line), 0o600))
		_, err := stock.Tool("TextImporter", file)
		require.NoError(t, err)
	}
	store("m 1700000000 1 a=b\n")
	require.NoError(t, hbase.Snapshot(stock.Table, "backup"))
	store("m 1700000000 1 a=c\n")

	require.NoError(t, hbase.DropTable(stock.Table))
	regions, err := hbase.Regions(stock.Table)
	require.NoError(t, err)
	require.Empty(t, regions)

	require.NoError(t, hbase.CloneSnapshot("backup", stock.Table))
	keys, err := hbase.Keys(stock.Table, Region{})
	require.NoError(t, err)
	require.Len(t, keys, 1)
	require.Error(t, hbase.CloneSnapshot("absent", TableName()))
}
