//go:build integration

package storage_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/storage/hbase"
	"github.com/promtsd/promtsd/storage/storagetest"
	"github.com/promtsd/promtsd/tests/cluster"
)

func TestClonesOfHBaseSnapshots(t *testing.T) {
	h := sharedHBase.Get(t)
	// Each step connects anew, as a restarted adapter does.
	connect := func() estate {
		store, err := hbase.Open(t.Context(), hbase.Options{Quorum: h.Quorum})
		require.NoError(t, err)
		t.Cleanup(func() { require.NoError(t, store.Close()) })
		return estate{store, t}
	}
	live, restored := cluster.TableName(), cluster.TableName()
	db := storagetest.OpenOn(t, connect().Store, tablesNamed(live))
	writeMetrics(t, db, "flushed")
	require.NoError(t, db.Flush(t.Context()))
	require.NoError(t, h.Snapshot(live+"-uid", live+"-early"))
	writeMetrics(t, db, "unflushed")
	for _, suffix := range snapshotOrder {
		require.NoError(t, h.Snapshot(live+suffix, live+"-backup"+suffix))
	}
	writeMetrics(t, db, "later")
	require.NoError(t, db.Close(t.Context()))
	production := connect().dump(live, snapshotOrder...)

	for _, suffix := range snapshotOrder[:4] {
		require.NoError(t, h.CloneSnapshot(live+"-backup"+suffix, restored+suffix))
	}
	connect().refuses(tablesNamed(restored), "table "+restored+"-uid is missing")
	require.False(t, connect().exists(restored+"-uid"))

	require.NoError(t, h.CloneSnapshot(live+"-early", restored+"-uid"))
	connect().refuses(tablesNamed(restored), "its metrics counter is at 1")

	require.NoError(t, h.DropTable(restored+"-uid"))
	require.NoError(t, h.CloneSnapshot(live+"-backup-uid", restored+"-uid"))
	want := []string{"flushed", "new", "unflushed"}
	require.Equal(t, want, connect().serve(tablesNamed(restored), "new"))
	require.Equal(t, production, connect().dump(live, snapshotOrder...))

	require.NoError(t, h.DropTable(live+"-uid"))
	require.Equal(t, want, connect().serve(tablesNamed("default:"+restored)))
	connect().refuses(tablesNamed(live), "table "+live+"-uid is missing")
	require.False(t, connect().exists(live+"-uid"))

	// The clone's UID table has gone its own way, though its counters are as high.
	require.NoError(t, h.Snapshot(restored+"-uid", restored+"-names"))
	require.NoError(t, h.CloneSnapshot(restored+"-names", live+"-uid"))
	connect().refuses(tablesNamed(live), "metrics UID 3 has another name")
}
