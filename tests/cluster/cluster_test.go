//go:build integration

package cluster

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

// Other suites take a clean fsck as proof, so it must be able to fail.
func TestFsckCountsPointsAndErrors(t *testing.T) {
	stock := Stock{
		HBase:  RunHBase(t, HBaseOptions{}),
		Table:  TableName(),
		Config: map[string]string{"tsd.storage.enable_compaction": "false"},
	}
	require.NoError(t, stock.HBase.CreateStockTables(stock.Table))
	file := filepath.Join(t.TempDir(), "points")
	for _, lines := range []string{"m 1700000000 1 a=b\nm 1700000001 2 a=b\n", "m 1700000001 2.5 a=b\n"} {
		require.NoError(t, os.WriteFile(file, []byte(lines), 0o600))
		_, err := stock.Tool("TextImporter", file)
		require.NoError(t, err)
	}

	report, err := stock.Fsck()
	require.NoError(t, err)
	require.Equal(t, 1, report.Errors, report.Output)
	require.Equal(t, 2, report.Datapoints, report.Output)
	require.NoError(t, stock.UIDFsck())
	require.True(t, stock.RunTSD(t).Running())
}

func TestPeersStopAndStartAgain(t *testing.T) {
	for _, server := range []*Server{
		RunPrometheus(t, PrometheusOptions{}),
		RunPrometheus(t, PrometheusOptions{Debian: true}),
		RunVictoriaMetrics(t),
		RunNodeExporter(t),
	} {
		peak, err := server.PeakRSS()
		require.NoError(t, err)
		require.Greater(t, peak, int64(1<<20))
		server.Kill()
		require.Error(t, answersOK(server.URL)(t.Context()))
		require.NoError(t, server.Restart())
	}
}
