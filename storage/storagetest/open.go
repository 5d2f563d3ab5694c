// Package storagetest opens databases for tests, and checks them against a model.
package storagetest

import (
	"context"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/prometheus/prometheus/model/labels"
	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/storage"
	"github.com/promtsd/promtsd/storage/embedded"
	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/labelset"
	"github.com/promtsd/promtsd/storage/table"
)

// Store returns an embedded store in memory, which closes with the test.
func Store(t testing.TB) *embedded.Store {
	t.Helper()
	store, err := embedded.Open(embedded.Options{Path: "data", FS: vfs.NewMem()})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, store.Close()) })
	return store
}

// Open returns an embedded database in memory, which closes with the test.
func Open(t testing.TB) *storage.DB {
	t.Helper()
	return OpenOn(t, Store(t), storage.Options{Embedded: true})
}

// OpenOn returns a database on a store. It closes with the test.
func OpenOn(t testing.TB, store table.Store, options storage.Options) *storage.DB {
	t.Helper()
	db, err := storage.Open(t.Context(), store, options)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, db.Close(context.Background())) })
	return db
}

// Resolve returns the series for the labels, past any guard.
func Resolve(ctx context.Context, db *storage.DB, series ...labels.Labels) ([]storage.Series, error) {
	var table labelset.Table
	var sets []labelset.Set
	for _, ls := range series {
		sets = append(sets, table.Of(ls))
	}
	var resolution storage.Resolution
	if err := db.Resolve(ctx, &resolution, &table, sets); err != nil {
		return nil, err
	}
	defer resolution.Close()
	return resolution.Complete(ctx, func(int) bool { return true })
}

// Write appends points without blobs to one series.
func Write(t testing.TB, db *storage.DB, ls labels.Labels, points ...format.Point) {
	t.Helper()
	series, err := Resolve(t.Context(), db, ls)
	require.NoError(t, err)
	var batch storage.Batch
	for _, p := range points {
		batch.Add(series[0], p, nil)
	}
	require.NoError(t, db.Append(&batch))
}
