//go:build integration

package hbase

import (
	"errors"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/storage/table"
	"github.com/promtsd/promtsd/storage/table/tabletest"
	"github.com/promtsd/promtsd/tests/cluster"
)

// The cluster lacks ZSTD, as many do.
var shared = cluster.SharedHBase{Options: cluster.HBaseOptions{
	RegionServers: 2,
	Proxied:       true,
	Settings:      map[string]string{"hbase.io.compress.zstd.codec": "absent.Codec"},
}}

func TestMain(m *testing.M) { os.Exit(shared.Run(m)) }

func open(t *testing.T) *Store { return openWith(t, Options{Quorum: shared.Get(t).Quorum}) }

func openWith(t *testing.T, options Options) *Store {
	store, err := Open(t.Context(), options)
	require.NoError(t, err)
	t.Cleanup(func() { store.Close() })
	return store
}

func create(t *testing.T, store *Store, splits ...[]byte) *Table {
	name := cluster.TableName()
	require.NoError(t, store.Create(t.Context(), table.Spec{Name: name, Families: []string{"t"}, Splits: splits}))
	return store.table(name)
}

func connectToFirstRegion(t *testing.T, rows *Table) (*conn, error) {
	addr := rows.locator.routes.Load().regions[0].addr
	return rows.pool.connect(t.Context(), endpoint{addr, regionService})
}

func TestAcceptanceInANamespace(t *testing.T) {
	name := "site:" + cluster.TableName()
	tabletest.RunOrdering(t, open(t), cluster.TableName())
	tabletest.Run(t, open(t), name)

	for name, compression := range map[string]string{name: "SNAPPY", name + "-other": "NONE"} {
		family, err := shared.Get(t).Family(name, "a")
		require.NoError(t, err)
		require.Equal(t, compression, family["COMPRESSION"])
		require.Equal(t, "1", family["VERSIONS"])
	}
}

func TestAcceptanceWithFsync(t *testing.T) {
	store, err := Open(t.Context(), Options{Quorum: shared.Get(t).Quorum, Fsync: true})
	require.NoError(t, err)
	tabletest.Run(t, store, cluster.TableName())
}

func TestSwapsWithAndWithoutManyConditions(t *testing.T) {
	store := open(t)
	rows := create(t, store)
	swap := func(key, from, to string) table.Swap {
		return table.Swap{Key: []byte(key), Family: "t", Old: []byte(from), New: []byte(to)}
	}
	held, err := rows.CompareAndSet(t.Context(), []table.Swap{swap("a", "", "1"), swap("b", "", "1")})
	require.NoError(t, err)
	require.Equal(t, []bool{true, true}, held)

	server, err := connectToFirstRegion(t, rows)
	require.NoError(t, err)
	require.True(t, server.manyConditions.Swap(false), "the probe should find that this server is new enough")
	swaps := []table.Swap{swap("a", "1", "2"), swap("b", "", "2"), swap("c", "", "2"), swap("d", "1", "2")}
	held, err = rows.CompareAndSet(t.Context(), swaps)
	require.NoError(t, err)
	require.Equal(t, []bool{true, false, true, false}, held)
	values := ""
	require.NoError(t, rows.Scan(t.Context(), []table.Range{{}}, table.Filter{}, func(row table.Row) error {
		values += string(row.Key) + string(row.Cells[0].Value)
		return nil
	}))
	require.Equal(t, "a2b1c2", values)
}

func TestKeyPatternRunsOnTheServer(t *testing.T) {
	rows := create(t, open(t))
	put := []table.Cell{{Family: "t", Value: []byte("v")}}
	mutations := []table.Mutation{{Key: []byte("\n\x80"), Put: put}, {Key: []byte("\n\x81"), Put: put}}
	require.NoError(t, rows.Mutate(t.Context(), mutations))
	var keys []string
	filter := table.Filter{KeyPattern: `^.\x81$`, KeysOnly: true}
	require.NoError(t, rows.Scan(t.Context(), []table.Range{{}}, filter, func(row table.Row) error {
		keys = append(keys, string(row.Key))
		return nil
	}))
	require.Equal(t, []string{"\n\x81"}, keys)
}

func TestRefusalsNameTheirCause(t *testing.T) {
	store := open(t)
	rows := create(t, store)
	tooLarge := make([]byte, table.MaxCellBytes)
	for cause, mutation := range map[string]table.Mutation{
		"NoSuchColumnFamilyException": {Key: []byte("k"), Put: []table.Cell{{Family: "absent"}}},
		"a row key has 0 bytes":       {Put: []table.Cell{{Family: "t"}}},
		"a row key has 32001 bytes":   {Key: make([]byte, table.MaxKeyBytes+1), Put: []table.Cell{{Family: "t"}}},
		"a cell has":                  {Key: []byte("k"), Put: []table.Cell{{Family: "t", Value: tooLarge}}},
	} {
		err := rows.Mutate(t.Context(), []table.Mutation{mutation})
		require.ErrorContains(t, err, cause)
		require.NotContains(t, err.Error(), "\n")
	}
	_, err := store.Exists(t.Context(), "a,b")
	require.ErrorContains(t, err, "no HBase table name")
}

func TestOpenNamesAWrongZnode(t *testing.T) {
	requireOpenFails(t, Options{Quorum: shared.Get(t).Quorum, Znode: "/other"}, "ZooKeeper has no /other/meta-region-server")
}

func TestOpenPassesOverDeadMembersOfTheQuorum(t *testing.T) {
	members := []string{muteServer(t), closedPort(t), shared.Get(t).Quorum}
	store, err := Open(t.Context(), Options{Quorum: strings.Join(members, ", ")})
	require.NoError(t, err)
	require.NoError(t, store.Close())
}

func TestOpenNamesKerberos(t *testing.T) {
	// With this setting HBase demands Kerberos of its clients, and with no other
	// it needs no KDC.
	settings := map[string]string{"hbase.security.authentication": "kerberos"}
	secured, err := cluster.LaunchHBase(cluster.HBaseOptions{Settings: settings})
	require.NoError(t, err)
	defer secured.Close()
	for range 60 { // until it listens
		_, err = Open(t.Context(), Options{Quorum: secured.Quorum})
		if errors.Is(err, errKerberos) {
			break
		}
	}
	require.ErrorIs(t, err, errKerberos, secured.Logs())
}
