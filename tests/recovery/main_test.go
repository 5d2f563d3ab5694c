//go:build integration

package recovery

import (
	"log/slog"
	"math"
	"os"
	"testing"
	"time"

	"github.com/prometheus/prometheus/model/labels"
	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/storage"
	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/hbase"
	"github.com/promtsd/promtsd/storage/head"
	"github.com/promtsd/promtsd/storage/journal"
	"github.com/promtsd/promtsd/storage/read"
	"github.com/promtsd/promtsd/storage/storagetest"
	"github.com/promtsd/promtsd/tests/cluster"
)

const (
	// epoch begins an hour.
	epoch    = 1_699_999_200_000
	patience = 30 * time.Second
	tick     = 20 * time.Millisecond
)

var (
	shared     = cluster.SharedHBase{Options: cluster.HBaseOptions{JVM: cluster.JVM{Heap: "2g"}}}
	everything = read.Selector{Start: math.MinInt64, End: math.MaxInt64}
)

func TestMain(m *testing.M) { os.Exit(shared.Run(m)) }

// open starts an adapter that flushes only when asked, unless the options say otherwise.
func open(t *testing.T, on *cluster.HBase, options storage.Options) *storage.DB {
	t.Helper()
	store, err := hbase.Open(t.Context(), hbase.Options{Quorum: on.Quorum})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, store.Close()) })
	if options.FlushInterval == 0 {
		options.FlushInterval = 200 * 365 * 24 * time.Hour
	}
	options.Logger = slog.New(slog.NewTextHandler(t.Output(), nil))
	return storagetest.OpenOn(t, store, options)
}

func host(name string) labels.Labels { return labels.FromStrings("__name__", "cpu", "host", name) }

func resolve(t *testing.T, db *storage.DB, ls labels.Labels) head.Series {
	t.Helper()
	series, err := storagetest.Resolve(t.Context(), db, ls)
	require.NoError(t, err)
	return series[0]
}

func writeHistogram(t *testing.T, db *storage.DB, ls labels.Labels, at int64, blob []byte) {
	t.Helper()
	var batch journal.Batch
	batch.Add(resolve(t, db, ls), format.Point{T: at, Kind: format.Histogram}, blob)
	require.NoError(t, db.Append(&batch))
}

func remove(t *testing.T, db *storage.DB, start, end int64, samples int) {
	t.Helper()
	deleted, err := db.Delete(t.Context(), read.Selector{Start: start, End: end}, false)
	require.NoError(t, err)
	require.Equal(t, samples, deleted.Samples)
}

// flush also requires that the journal holds nothing back, so that later reads are of rows.
func flush(t *testing.T, db *storage.DB) {
	t.Helper()
	require.NoError(t, db.Flush(t.Context()))
	require.Zero(t, db.Status().SetAside)
	require.Zero(t, db.Status().FlushLag)
}

func contentsOf(t *testing.T, db *storage.DB, ls labels.Labels) []storagetest.Entry {
	t.Helper()
	contents, err := storagetest.Read(t.Context(), db, everything)
	require.NoError(t, err)
	return contents[ls.String()]
}

func floats(t *testing.T, db *storage.DB, ls labels.Labels) map[int64]float64 {
	t.Helper()
	values := map[int64]float64{}
	for _, e := range contentsOf(t, db, ls) {
		values[e.T] = format.Point{Bits: e.Bits, Kind: e.Kind}.Float()
	}
	return values
}
