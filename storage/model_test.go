package storage_test

import (
	"flag"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/storage"
	"github.com/promtsd/promtsd/storage/catalog"
	"github.com/promtsd/promtsd/storage/storagetest"
	"github.com/promtsd/promtsd/storage/table"
	"github.com/promtsd/promtsd/storage/table/memory"
)

var modelSeeds = flag.Uint64("model.seeds", 8, "seeds for each form of the model test")

// createStockTables makes the tables that a site has before promtsd comes.
func createStockTables(t *testing.T, store table.Store) {
	t.Helper()
	require.NoError(t, store.Create(t.Context(), table.Spec{Name: "tsdb", Families: []string{"t"}}))
	require.NoError(t, store.Create(t.Context(), table.Spec{Name: "tsdb-uid", Families: []string{"id", "name"}}))
}

func TestModel(t *testing.T) {
	salted := catalog.Settings{SaltWidth: new(1), SaltBuckets: new(3), TagValueWidth: new(5), RandomMetrics: new(true)}
	forms := map[string]storagetest.Model{
		"packed cells": {},
		"stock cells":  {Adapters: 3, Pauses: true},
		"salted":       {Options: storage.Options{Settings: salted, Lease: 100 * time.Millisecond}, Adapters: 1},
		"shared":       {Adapters: 2, Pauses: true},
	}
	for name, model := range forms {
		for seed := range *modelSeeds {
			t.Run(fmt.Sprint(name, "/", seed), func(t *testing.T) {
				t.Parallel()
				var store table.Store = storagetest.Store(t)
				if name == "salted" {
					store = storagetest.LikeHBase(store)
				}
				if model.Adapters > 1 { // The embedded store applies writes as they come, so flushers must not race on it.
					store = memory.New(memory.Options{})
				}
				if name == "shared" {
					createStockTables(t, store)
				}
				model := model
				model.Seed, model.Steps = seed, 400
				model.Run(t, store)
			})
		}
	}
}
