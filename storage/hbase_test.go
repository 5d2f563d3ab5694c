//go:build integration

package storage_test

import (
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/storage"
	"github.com/promtsd/promtsd/storage/annotation"
	"github.com/promtsd/promtsd/storage/catalog"
	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/hbase"
	"github.com/promtsd/promtsd/storage/storagetest"
	"github.com/promtsd/promtsd/storage/table"
	"github.com/promtsd/promtsd/tests/cluster"
)

var sharedHBase cluster.SharedHBase

func TestMain(m *testing.M) { os.Exit(sharedHBase.Run(m)) }

// namespaced gives a test the usual table names to itself.
type namespaced struct {
	table.Store
	prefix string
}

func (n namespaced) Table(name string) table.Table { return n.Store.Table(n.prefix + name) }

func (n namespaced) Exists(ctx context.Context, name string) (bool, error) {
	return n.Store.Exists(ctx, n.prefix+name)
}

func (n namespaced) Create(ctx context.Context, spec table.Spec) error {
	spec.Name = n.prefix + spec.Name
	return n.Store.Create(ctx, spec)
}

func realHBase(t *testing.T) table.Store {
	t.Helper()
	store, err := hbase.Open(t.Context(), hbase.Options{Quorum: sharedHBase.Get(t).Quorum})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, store.Close()) })
	return namespaced{store, cluster.TableName()}
}

func TestAnAnnotationThatADeletionHidesIsNotAcknowledged(t *testing.T) {
	const hour = 1_699_999_200
	store := realHBase(t)
	db := storagetest.OpenOn(t, store, storage.Options{})
	byAClockAhead := table.Cell{
		Family: format.Family, Qualifier: []byte{1, 0, 0}, Timestamp: time.Now().Add(time.Hour).UnixMilli(),
	}
	row := db.Layout().RowPrefix(nil, 0, 0, hour*1000)
	require.NoError(t, store.Table("tsdb").Mutate(t.Context(), []table.Mutation{{Key: row, Delete: []table.Cell{byAClockAhead}}}))
	_, err := db.Annotations().Edit(t.Context(), "", hour, func(*annotation.Annotation) {})
	require.ErrorContains(t, err, "clock")
	_, err = db.Annotations().Edit(t.Context(), "", hour+1, func(*annotation.Annotation) {})
	require.NoError(t, err)
}

func TestFixturesOpenOnHBase(t *testing.T) {
	if *writeFixtures {
		store := realHBase(t)
		writeFixture(t, store, storage.Options{})
		var cells []byte
		for _, name := range slices.Sorted(maps.Keys(tableFamilies)) {
			require.NoError(t, store.Table(name).Scan(t.Context(), []table.Range{{}}, table.Filter{}, func(row table.Row) error {
				for _, c := range row.Cells {
					cells = fmt.Appendf(cells, "%s | %x | %s | %x | %x | %d\n",
						name, row.Key, c.Family, c.Qualifier, c.Value, c.Timestamp)
				}
				return nil
			}))
		}
		require.NoError(t, os.WriteFile(fixturePath(catalog.FormatVersion, "hbase.cells"), cells, 0o644))
	}
	for version := 1; version <= catalog.FormatVersion; version++ {
		requireHBaseFixture(t, realHBase(t), version)
	}
}

func TestRetentionOnHBase(t *testing.T) {
	checkRetention(t, realHBase(t))

	store := realHBase(t)
	createStockTables(t, store)
	shared, _ := openWithOldSamples(t, store)
	requireNothingExpires(t, shared)
}

func TestIndexAndScanAgreeOnHBase(t *testing.T) { checkIndexAgainstScan(t, realHBase(t)) }
