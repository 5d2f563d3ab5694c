//go:build integration

package recovery

import (
	"hash/crc32"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/storage"
	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/read"
	"github.com/promtsd/promtsd/storage/repair"
	"github.com/promtsd/promtsd/storage/storagetest"
	"github.com/promtsd/promtsd/tests/cluster"
)

const cellLimit = "hbase.server.keyvalue.maxsize"

// noise returns bytes that do not compress.
func noise(size int) []byte {
	blob := make([]byte, size)
	for i := range blob {
		blob[i] = byte(rand.Uint32())
	}
	return blob
}

func TestARowLargerThanARequestIsCorrectedAndDeletedFrom(t *testing.T) {
	t.Parallel()
	const samples, sampleBytes, step = 360, 750 << 10, 10_000 // 263 MiB
	db := open(t, shared.Get(t), storage.Options{DataTable: cluster.TableName()})
	want := map[int64]uint32{}
	write := func(n int64) {
		blob := noise(sampleBytes)
		writeHistogram(t, db, host("wide"), epoch+n*step, blob)
		want[epoch+n*step] = crc32.ChecksumIEEE(blob)
	}
	flushAndCheck := func() {
		flush(t, db)
		got := map[int64]uint32{}
		for _, e := range contentsOf(t, db, host("wide")) {
			got[e.T] = crc32.ChecksumIEEE([]byte(e.Blob))
		}
		require.Equal(t, want, got)
	}
	for n := range int64(samples) {
		write(n)
	}
	flush(t, db)
	write(100)
	flushAndCheck()

	// Changes at both ends have the whole row rewritten.
	write(0)
	remove(t, db, epoch+(samples-3)*step, epoch+format.Hour-1, 3)
	for n := int64(samples - 3); n < samples; n++ {
		delete(want, epoch+n*step)
	}
	flushAndCheck()
}

func warnings(t *testing.T, db *storage.DB, selector read.Selector) []string {
	t.Helper()
	selection, err := db.Select(t.Context(), selector)
	require.NoError(t, err)
	return selection.Warnings()
}

func TestARefusedRowIsSetAsideUntilItIsRetriedOrDropped(t *testing.T) {
	t.Parallel()
	hbase, options := shared.Get(t), storage.Options{DataTable: cluster.TableName()}
	db, other := open(t, hbase, options), open(t, hbase, options)
	require.NoError(t, hbase.Alter(options.DataTable+"-extra", cellLimit, "10000"))

	// The correction makes a rewrite, whose deletes must not go ahead alone.
	old, small, large := noise(100), noise(100), noise(20_000)
	writeHistogram(t, db, host("dropped"), epoch, old)
	flush(t, db)
	writeHistogram(t, db, host("dropped"), epoch, large)
	writeHistogram(t, db, host("retried"), epoch, large)
	writeHistogram(t, db, host("small"), epoch, small)
	storagetest.Write(t, db, host("float"), format.FloatPoint(epoch, 1))
	require.NoError(t, db.Flush(t.Context()))
	requireBlob := func(name string, blob []byte) {
		t.Helper()
		want := []storagetest.Entry{{T: epoch, Kind: format.Histogram, Blob: string(blob)}}
		require.Equal(t, want, contentsOf(t, other, host(name)))
	}

	aside, err := other.Repairer().List(t.Context())
	require.NoError(t, err)
	require.Len(t, aside, 2)
	slices.SortFunc(aside, func(a, b repair.Item) int { return strings.Compare(a.What, b.What) })
	dropped, retried := aside[0], aside[1]
	require.Contains(t, dropped.What, `host="dropped"`)
	require.Contains(t, retried.What, `host="retried"`)
	require.Contains(t, retried.Why, "exceeds limit")
	require.Len(t, warnings(t, other, everything), 2)
	require.Empty(t, warnings(t, other, read.Selector{Start: epoch + format.Hour, End: epoch + format.Day}))
	requireBlob("dropped", large)
	require.NoError(t, db.Status().NotReady)

	require.ErrorContains(t, other.Repairer().Retry(t.Context(), retried.ID), "exceeds limit")
	require.NoError(t, other.Repairer().Drop(t.Context(), dropped.ID))
	require.NoError(t, hbase.Alter(options.DataTable+"-extra", cellLimit, "1000000"))
	require.NoError(t, db.Repairer().Retry(t.Context(), retried.ID))

	flush(t, other)
	require.Empty(t, warnings(t, other, everything))
	requireBlob("dropped", old)
	requireBlob("retried", large)
	requireBlob("small", small)
	require.Equal(t, map[int64]float64{epoch: 1}, floats(t, other, host("float")))
}

func TestARefusedRewriteOfStockCellsIsDropped(t *testing.T) {
	t.Parallel()
	reasons := map[string]string{cellLimit: "exceeds limit", "hbase.table.max.rowsize": "RowTooBig"}
	for limit, reason := range reasons {
		t.Run(limit, func(t *testing.T) {
			hbase, options := shared.Get(t), storage.Options{DataTable: cluster.TableName()}
			db := open(t, hbase, options)
			var points []format.Point
			for n := range int64(2000) {
				points = append(points, format.FloatPoint(epoch+n*1000, 0.1))
			}
			storagetest.Write(t, db, host("a"), points...)
			flush(t, db)
			want := floats(t, db, host("a"))

			require.NoError(t, hbase.Alter(options.DataTable, limit, "10000"))
			storagetest.Write(t, db, host("a"), format.FloatPoint(epoch, 0.2))
			require.NoError(t, db.Flush(t.Context()))
			aside, err := db.Repairer().List(t.Context())
			require.NoError(t, err)
			require.Len(t, aside, 1)
			require.Contains(t, aside[0].Why, reason)
			require.NoError(t, db.Repairer().Drop(t.Context(), aside[0].ID))

			require.NoError(t, hbase.Alter(options.DataTable, limit, "1000000"))
			flush(t, db)
			require.Equal(t, want, floats(t, db, host("a")))
		})
	}
}
