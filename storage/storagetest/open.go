// Package storagetest opens databases for tests, and checks them against a model.
package storagetest

import (
	"context"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/prometheus/prometheus/model/labels"
	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/internal/labelset"
	"github.com/promtsd/promtsd/storage"
	"github.com/promtsd/promtsd/storage/embedded"
	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/head"
	"github.com/promtsd/promtsd/storage/journal"
	"github.com/promtsd/promtsd/storage/naming"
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

// LikeHBase returns a store that claims HBase's traits, so that several databases may
// share it and its new tables get stock cells.
func LikeHBase(store table.Store) table.Store { return withTraits{store, table.Traits{}} }

// SharedStore returns a Store that is LikeHBase.
func SharedStore(t testing.TB) table.Store {
	t.Helper()
	return LikeHBase(Store(t))
}

type withTraits struct {
	table.Store
	traits table.Traits
}

func (s withTraits) Traits() table.Traits { return s.traits }

// Open returns an embedded database in memory, which closes with the test.
func Open(t testing.TB) *storage.DB {
	t.Helper()
	return OpenOn(t, Store(t), storage.Options{})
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
func Resolve(ctx context.Context, db *storage.DB, series ...labels.Labels) ([]head.Series, error) {
	var table labelset.Table
	var sets []labelset.Set
	for _, ls := range series {
		sets = append(sets, table.Of(ls))
	}
	var resolution naming.Resolution
	if err := db.Resolver().Resolve(ctx, &resolution, &table, sets); err != nil {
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
	var batch journal.Batch
	for _, p := range points {
		batch.Add(series[0], p, nil)
	}
	require.NoError(t, db.Append(&batch))
}
