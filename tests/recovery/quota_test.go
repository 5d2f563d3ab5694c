//go:build integration

package recovery

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/prometheus/model/labels"
	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/storage"
	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/journal"
	"github.com/promtsd/promtsd/storage/storagetest"
	"github.com/promtsd/promtsd/tests/cluster"
)

// A server logs the requests that it throttles only at the level DEBUG.
const logThrottling = `log4j.rootLogger=WARN,console
log4j.appender.console=org.apache.log4j.ConsoleAppender
log4j.appender.console.layout=org.apache.log4j.SimpleLayout
log4j.logger.org.apache.hadoop.hbase.quotas.RegionServerRpcQuotaManager=DEBUG
`

func TestAServerThatAsksForLessGetsEverythingInTheEnd(t *testing.T) {
	t.Parallel()
	logging := filepath.Join(t.TempDir(), "log4j.properties")
	require.NoError(t, os.WriteFile(logging, []byte(logThrottling), 0o600))
	hbase := cluster.RunHBase(t, cluster.HBaseOptions{
		JVM:      cluster.JVM{Flags: []string{"-Dlog4j.configuration=file:" + logging}},
		Settings: map[string]string{"hbase.quota.enabled": "true", "hbase.quota.refresh.period": "500"},
	})

	quotas := []struct {
		namespace string
		kind      cluster.Throttle
		perSecond uint64
		hosts     int
	}{
		{"requests", cluster.Requests, 1000, 2500},
		// HBase charges kilobytes for a new name, so 2,500 of them would take a minute.
		{"bytes", cluster.Bytes, 100_000, 50},
	}
	for _, quota := range quotas {
		t.Run(quota.namespace, func(t *testing.T) {
			t.Parallel()
			db := open(t, hbase, storage.Options{DataTable: quota.namespace + ":tsdb"})
			require.NoError(t, hbase.SetQuota(quota.namespace, quota.kind, quota.perSecond))
			time.Sleep(2 * time.Second) // The server reads its quotas anew.
			roundTrip(t, db, quota.hosts, 1)
			refusal := regexp.MustCompile(`Throttling exception .* table=` + quota.namespace +
				`:\S+ (numWrites=\d+ numReads=\d+)`)
			sizes := map[string]int{}
			for _, match := range refusal.FindAllStringSubmatch(hbase.Master.Logs(), -1) {
				sizes[match[1]]++
			}
			require.NotEmpty(t, sizes)
			if quota.kind == cluster.Requests {
				// A batch that is only sent again keeps its size. The other quota refuses too few to tell.
				require.Greater(t, len(sizes), 10, "the throttled requests: %v", sizes)
			}
		})
	}

	t.Run("busy region", func(t *testing.T) {
		t.Parallel()
		db := open(t, hbase, storage.Options{DataTable: "busy"})
		// The region then takes no write while it holds more than 64 KB in memory.
		require.NoError(t, hbase.Alter("busy", "hbase.table.sanity.checks", "false"))
		require.NoError(t, hbase.Alter("busy", "MEMSTORE_FLUSHSIZE", "16384"))
		roundTrip(t, db, 50, 6)
		refusals := strings.Count(hbase.Master.Logs(), "RegionTooBusyException")
		require.NotZero(t, refusals)
		t.Logf("%d requests found the region busy", refusals)
	})
}

// roundTrip writes 2,500 new series with a sample in each hour, flushes them and reads them back.
func roundTrip(t *testing.T, db *storage.DB, hosts int, hours int64) {
	t.Helper()
	var all []labels.Labels
	for i := range 2500 {
		name, core := fmt.Sprint("host", i%hosts), fmt.Sprint(i/hosts)
		all = append(all, labels.FromStrings("__name__", "cpu", "host", name, "core", core))
	}
	resolved, err := storagetest.Resolve(t.Context(), db, all...)
	require.NoError(t, err)
	var batch journal.Batch
	want := storagetest.Contents{}
	for i, series := range resolved {
		name := all[i].String()
		for hour := range hours {
			point := format.FloatPoint(epoch+hour*time.Hour.Milliseconds(), float64(i)+0.5)
			batch.Add(series, point, nil)
			want[name] = append(want[name], storagetest.EntryOf(point, nil))
		}
	}
	require.NoError(t, db.Append(&batch))
	flush(t, db)
	got, err := storagetest.Read(t.Context(), db, everything)
	require.NoError(t, err)
	require.Equal(t, want, got)
	require.NoError(t, db.Status().NotReady)
}
