//go:build integration

package durability

import (
	"flag"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/storage"
	"github.com/promtsd/promtsd/storage/catalog"
	"github.com/promtsd/promtsd/storage/hbase"
	"github.com/promtsd/promtsd/storage/storagetest"
	"github.com/promtsd/promtsd/tests/cluster"
)

var modelSteps = flag.Int("steps", 200, "the length of each run of TestModelOnHBase")

func TestModelOnHBase(t *testing.T) {
	store, err := hbase.Open(t.Context(), hbase.Options{Quorum: shared.Get(t).Quorum})
	require.NoError(t, err)
	defer store.Close()
	salted := catalog.Settings{SaltWidth: new(1), SaltBuckets: new(3), TagValueWidth: new(5), RandomMetrics: new(true)}
	for name, options := range map[string]storage.Options{
		"own tables":    {DataTable: cluster.TableName()},
		"salted tables": {DataTable: cluster.TableName(), Settings: salted},
		"shared tables": {DataTable: shared.Stock(t, nil).Table},
	} {
		t.Run(name, func(t *testing.T) {
			storagetest.Model{Options: options, Seed: *seed, Steps: *modelSteps, Adapters: 3, Pauses: true}.Run(t, store)
		})
	}
}
