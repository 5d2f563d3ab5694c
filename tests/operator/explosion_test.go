//go:build integration

package operator

import (
	"encoding/json"
	"net/http"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/adapter/adaptertest"
	"github.com/promtsd/promtsd/adapter/admin"
	"github.com/promtsd/promtsd/adapter/guard"
	"github.com/promtsd/promtsd/tests/cluster"
)

var hbase cluster.SharedHBase

func TestMain(m *testing.M) { os.Exit(hbase.Run(m)) }

func TestDefaultLimitsStopAMillionFreshValues(t *testing.T) {
	t.Run("embedded", func(t *testing.T) { explode(t) })
	t.Run("hbase", func(t *testing.T) { explode(t, hbase.Get(t).Flags(cluster.TableName())...) })
}

func explode(t *testing.T, flags ...string) {
	const total, batch = 1_000_000, 10_000
	process := cluster.RunPromtsd(t, append(flags, "--web.enable-admin-api")...)
	s := adaptertest.At(process.URL)
	started := time.Now()

	var (
		stoppedAt  int
		uidsAtStop [3]uint64
		heapAtStop int
	)
	for sent := 0; sent < total; sent += batch {
		status, reply := s.Put(t, adaptertest.Explosion("requests", "request_id", sent, batch)...)
		s.MustPut(t, adaptertest.Point{
			Metric: "steady", Timestamp: started.Unix() - int64(sent/batch), Tags: map[string]string{"host": "a"},
		})
		if stoppedAt == 0 && status == http.StatusNoContent {
			continue
		}
		require.Equal(t, http.StatusBadRequest, status, reply)
		require.Contains(t, reply, "max_new_uids_per_metric_per_day")
		if stoppedAt == 0 {
			stoppedAt, uidsAtStop, heapAtStop = sent+batch, usedUIDs(t, s), liveHeap(t, s)
		}
	}
	limit := guard.DefaultLimits().MaxNewUIDsPerMetricPerDay
	require.InDelta(t, limit, stoppedAt, batch)
	require.Equal(t, uidsAtStop, usedUIDs(t, s))
	heap := liveHeap(t, s)
	t.Logf("stopped after %d samples with %d tag values and %d MB live; %d MB at the end",
		stoppedAt, uidsAtStop[2], heapAtStop>>20, heap>>20)
	require.Less(t, heap, heapAtStop+48<<20, "750,000 refused series must not stay in memory")
	require.Less(t, strings.Count(process.Logs(), "\n"), 50)

	require.Contains(t, s.Get(t, "/api/v1/query?query=count_over_time(steady[1h])"), `"100"`)
	s.MustPut(t, adaptertest.Explosion("newcomer", "pod", total, 10)...)

	b := openBrowser(t)
	b.do(chromedp.Navigate(s.URL))
	b.awaitText("#by-uids a", "requests {request_id}")
	b.awaitText("#by-values a", "requests {request_id}")
	b.awaitText("#refusals", "max_new_uids_per_metric_per_day")
}

func usedUIDs(t *testing.T, s *adaptertest.Server) [3]uint64 {
	var reply admin.Reply[[3]admin.UIDSpace]
	require.NoError(t, json.Unmarshal([]byte(s.Get(t, "/api/admin/uids")), &reply))
	return [3]uint64{reply.Data[0].Used, reply.Data[1].Used, reply.Data[2].Used}
}

// liveHeap collects twice, since pools let go of their content only then.
func liveHeap(t *testing.T, s *adaptertest.Server) int {
	s.Get(t, "/debug/pprof/heap?gc=1")
	match := regexp.MustCompile(`# HeapAlloc = (\d+)`).FindStringSubmatch(s.Get(t, "/debug/pprof/heap?gc=1&debug=1"))
	bytes, err := strconv.Atoi(match[1])
	require.NoError(t, err)
	return bytes
}
