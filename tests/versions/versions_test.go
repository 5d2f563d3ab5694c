//go:build integration

package versions

import (
	"flag"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/storage/hbase"
	"github.com/promtsd/promtsd/storage/table/tabletest"
	"github.com/promtsd/promtsd/tests/cluster"
)

var allVersions = flag.Bool("all-versions", false, "run every release of HBase, and not only 1.4 and 2.6")

const (
	patience     = time.Minute
	sanityChecks = "hbase.table.sanity.checks"
)

// release is a cluster to test on, and what promtsd should make of it.
type release struct {
	version  string
	settings map[string]string
	// always runs it without -all-versions too.
	always   bool
	encoding string
}

var releases = []release{
	{version: "1.2.12", encoding: "FAST_DIFF"},
	{version: "1.4.14", encoding: "ROW_INDEX_V1", always: true, settings: map[string]string{sanityChecks: "false"}},
	{version: "2.1.10", encoding: "ROW_INDEX_V1"},
	{version: "2.4.18", encoding: "ROW_INDEX_V1"},
	{version: cluster.HBaseVersion, encoding: "ROW_INDEX_V1", always: true, settings: map[string]string{
		// This guard against hot stores is on by default in 2.1 and 2.4.
		"hbase.region.store.parallel.put.limit": "10",
		sanityChecks:                            "false",
		"hbase.io.compress.zstd.codec":          "absent.Codec",
	}},
}

// site is a running cluster of a release.
type site struct {
	release
	hbase *cluster.HBase
}

func TestReleases(t *testing.T) {
	for _, r := range releases {
		if !r.always && !*allVersions {
			continue
		}
		t.Run(r.version, func(t *testing.T) {
			s := site{r, cluster.RunHBase(t, cluster.HBaseOptions{Version: r.version, Settings: r.settings})}
			if !t.Run("listens on loopback", s.listensOnLoopback) {
				return
			}
			t.Run("new tables", s.newTables)
			t.Run("table suite", func(t *testing.T) { tabletest.Run(t, s.open(t), cluster.TableName()) })
			t.Run("ordering", func(t *testing.T) { tabletest.RunOrdering(t, s.open(t), cluster.TableName()) })
			t.Run("deleted gaps", s.deletedGaps)
			t.Run("own tables", s.ownTables)
			t.Run("shared tables", s.sharedTables)
		})
	}
}

func (s site) open(t *testing.T) *hbase.Store {
	store, err := hbase.Open(t.Context(), hbase.Options{Quorum: s.hbase.Quorum})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, store.Close()) })
	return store
}

func (s site) family(t require.TestingT, table, family string) map[string]string {
	attributes, err := s.hbase.Family(table, family)
	require.NoError(t, err)
	return attributes
}
