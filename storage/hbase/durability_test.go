//go:build integration

package hbase

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/storage/table"
	"github.com/promtsd/promtsd/tests/cluster"
)

const hflush, hsync = "hflush", "hsync"

// syncsOfWrites makes a put, a put with a delete, a swap and a deletion of
// rows, and returns how the server synced each.
func syncsOfWrites(t *testing.T, hbase *cluster.HBase, rows *Table) []string {
	t.Helper()
	before, err := hbase.Syncs(rows.name)
	require.NoError(t, err)
	key := cluster.TableName() // Any new name will do.
	putValue(t, rows, key, "v")
	rewrite := table.Mutation{
		Key:    []byte(key),
		Put:    []table.Cell{{Family: "t", Qualifier: []byte("q"), Value: []byte("v")}},
		Delete: []table.Cell{{Family: "t"}},
	}
	require.NoError(t, rows.Mutate(t.Context(), []table.Mutation{rewrite}))
	swapValue(t, rows, key+"-swap", "", "v")
	require.NoError(t, rows.DeleteRanges(t.Context(), []table.Range{table.Prefix([]byte(key))}))
	after, err := hbase.Syncs(rows.name)
	require.NoError(t, err)
	return after[len(before):]
}

func all(sync string) []string { return slices.Repeat([]string{sync}, 4) }

// awaitSyncs writes until the store has heard from the master.
func awaitSyncs(t *testing.T, hbase *cluster.HBase, rows *Table, sync string) {
	t.Helper()
	deadline := time.Now().Add(30 * time.Second)
	for !slices.Equal(all(sync), syncsOfWrites(t, hbase, rows)) {
		require.True(t, time.Now().Before(deadline), "writes never came to %s", sync)
		time.Sleep(50 * time.Millisecond)
	}
}

func TestWritesAreAsDurableAsTheTablesAsk(t *testing.T) {
	hbase := cluster.RunHBase(t, cluster.HBaseOptions{WitnessedLog: true})
	options := Options{Quorum: hbase.Quorum}

	for attribute, value := range map[string]string{"DURABILITY": "FSYNC_WAL", "hbase.wal.hsync": "true"} {
		t.Run(attribute+" of one table holds for all", func(t *testing.T) {
			store := openWith(t, options)
			data, journal := create(t, store), create(t, store)
			awaitSyncs(t, hbase, journal, hflush)
			require.NoError(t, hbase.Alter(data.name, attribute, value))
			require.Equal(t, all(hsync), syncsOfWrites(t, hbase, data), "the table itself follows at once")
			awaitSyncs(t, hbase, journal, hsync)

			restarted := openWith(t, options)
			restarted.Table(data.name)
			require.Equal(t, all(hsync), syncsOfWrites(t, hbase, restarted.table(journal.name)))
		})
	}
	for _, weak := range []string{"SKIP_WAL", "ASYNC_WAL"} {
		t.Run(weak+" never holds", func(t *testing.T) {
			rows := create(t, openWith(t, options))
			awaitSyncs(t, hbase, rows, hflush)
			require.NoError(t, hbase.Alter(rows.name, "DURABILITY", weak))
			require.Len(t, syncsOfWrites(t, hbase, rows), 4)
		})
	}
	t.Run("the option forces every write", func(t *testing.T) {
		rows := create(t, openWith(t, Options{Quorum: hbase.Quorum, Fsync: true}))
		require.Equal(t, all(hsync), syncsOfWrites(t, hbase, rows))
	})
}

func TestWritesAreAsDurableAsTheClusterAsks(t *testing.T) {
	settings := map[string]string{"hbase.wal.hsync": "true"}
	hbase, store := openOwn(t, cluster.HBaseOptions{WitnessedLog: true, Settings: settings})
	plain, weak := create(t, store), create(t, store)
	require.NoError(t, hbase.Alter(weak.name, "DURABILITY", "ASYNC_WAL"))
	require.Eventually(t, func() bool { return plain.durability() == syncWAL }, 30*time.Second, 10*time.Millisecond)
	require.Equal(t, all(hsync), syncsOfWrites(t, hbase, plain))
	require.Equal(t, all(hsync), syncsOfWrites(t, hbase, weak))

	increment(t, plain, "count")
	syncs, err := hbase.Syncs(plain.name)
	require.NoError(t, err)
	require.Equal(t, append(all(hsync), hsync), syncs)
}

func TestDurabilityWithoutTheMaster(t *testing.T) {
	hbase, store := openOwn(t, cluster.HBaseOptions{WitnessedLog: true, RegionServers: 1})
	rows := create(t, store)
	awaitSyncs(t, hbase, rows, hflush)
	hbase.Master.Kill()
	require.Equal(t, all(hflush), syncsOfWrites(t, hbase, rows), "the last answer serves")

	newcomer := openWith(t, Options{Quorum: hbase.Quorum}).table(rows.name)
	require.Equal(t, all(hsync), syncsOfWrites(t, hbase, newcomer), "with no answer, the safe side")
	require.NoError(t, hbase.Revive())
	awaitSyncs(t, hbase, newcomer, hflush)
}
