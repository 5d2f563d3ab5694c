//go:build integration

package durability

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"net/http"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	promvalue "github.com/prometheus/prometheus/model/value"
	"github.com/prometheus/prometheus/prompb"
	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/storage/hbase"
	"github.com/promtsd/promtsd/storage/table"
	"github.com/promtsd/promtsd/tests/cluster"
)

var shared cluster.SharedHBase

func TestMain(m *testing.M) { os.Exit(shared.Run(m)) }

// requireCleanFsck checks the metrics, or else the whole table.
func requireCleanFsck(t *testing.T, stock cluster.Stock, points int, metrics ...string) {
	t.Helper()
	fsck := stock.Fsck
	if len(metrics) > 0 {
		fsck = stock.FsckMetrics
	}
	report, err := fsck(metrics...)
	require.NoError(t, err)
	require.Zero(t, report.Errors, report.Output)
	require.Equal(t, points, report.Datapoints, report.Output)
	require.NoError(t, stock.UIDFsck())
}

func TestKillOnHBase(t *testing.T) {
	for name, test := range killTests() {
		t.Run(name, func(t *testing.T) {
			stock := cluster.Stock{HBase: shared.Get(t), Table: cluster.TableName()}
			requireCleanFsck(t, stock, test(t, stock.HBase.Flags(stock.Table)))
		})
	}
}

const hour = 1699999200000

// points are values by Unix millisecond.
type points map[int64]float64

func (p points) write(t *testing.T, url, metric string, more ...prompb.Histogram) {
	t.Helper()
	series := prompb.TimeSeries{
		Labels:     []prompb.Label{{Name: "__name__", Value: metric}, {Name: "instance", Value: "localhost:9090"}},
		Histograms: more,
	}
	for at, v := range p {
		series.Samples = append(series.Samples, prompb.Sample{Timestamp: at, Value: v})
	}
	require.NoError(t, remoteWrite(t.Context(), url, series))
}

// requireInPromtsd compares all 64 bits of each value.
func (p points) requireInPromtsd(t *testing.T, url, metric string) []*prompb.TimeSeries {
	t.Helper()
	found, err := remoteRead(t.Context(), url, metric, hour, hour+4*3600000)
	require.NoError(t, err)
	require.Len(t, found, 1)
	want, got := map[int64]uint64{}, map[int64]uint64{}
	for at, v := range p {
		want[at] = math.Float64bits(v)
	}
	for _, sample := range found[0].Samples {
		got[sample.Timestamp] = math.Float64bits(sample.Value)
	}
	require.Equal(t, want, got)
	require.Len(t, found[0].Samples, len(p))
	return found
}

func (p points) finite() points {
	finite := maps.Clone(p)
	maps.DeleteFunc(finite, func(_ int64, v float64) bool { return math.IsNaN(v) || math.IsInf(v, 0) })
	return finite
}

func postJSON(t *testing.T, url, body string, want int) []byte {
	t.Helper()
	reply, err := post(t.Context(), url, http.Header{"Content-Type": {"application/json"}}, []byte(body), want)
	require.NoError(t, err)
	return reply
}

func (p points) requireInTSD(t *testing.T, url, metric string) {
	t.Helper()
	query := fmt.Sprintf(`{"start":%d,"end":%d,"msResolution":true,"queries":[{"aggregator":"none","metric":%q}]}`,
		hour, hour+4*3600000, metric)
	var results []struct {
		Tags map[string]string
		Dps  points
	}
	require.NoError(t, json.Unmarshal(postJSON(t, url+"/api/query", query, http.StatusOK), &results))
	require.Len(t, results, 1)
	require.Equal(t, map[string]string{"instance": "localhost_x003A_9090"}, results[0].Tags)
	require.Equal(t, p, results[0].Dps)
}

func TestStockReadsWhatWeStored(t *testing.T) {
	stock := cluster.Stock{HBase: shared.Get(t), Table: cluster.TableName()}
	server := serve(t, stock.HBase.Flags(stock.Table), "1h")
	want := points{}
	// Each step is flushed apart from the others, by the restart.
	step := func(p points, histograms ...prompb.Histogram) {
		p.write(t, server.URL, "load", histograms...)
		maps.Copy(want, p)
		require.NoError(t, server.Terminate())
		require.NoError(t, server.Restart())
		want.requireInPromtsd(t, server.URL, "load")
	}
	scrapes := func(from, to int64) points {
		p := points{}
		for n := from; n < to; n++ {
			p[hour+n*15000+n%7] = float64(n) / 3
		}
		return p
	}
	step(scrapes(0, 100))
	step(scrapes(100, 300))
	step(scrapes(90, 110)) // resent
	step(points{hour + 2*3600000: math.MaxFloat64}, prompb.Histogram{
		Timestamp: hour + 5,
		Count:     &prompb.Histogram_CountInt{CountInt: 2},
		ZeroCount: &prompb.Histogram_ZeroCountInt{ZeroCountInt: 2},
	})
	step(points{
		hour: -1, hour + 15001: math.NaN(), hour + 30002: math.Inf(1), hour + 1: math.Inf(-1),
		hour + 2: math.Float64frombits(promvalue.StaleNaN), hour + 3: 1e-300,
	})
	step(points{hour + 30002: 7})

	requireCleanFsck(t, stock, len(want.finite()))
	// This TSD compacts the rows that it reads, as it does by default.
	want.finite().requireInTSD(t, stock.RunTSD(t).URL, "load")
	require.Len(t, want.requireInPromtsd(t, server.URL, "load")[0].Histograms, 1)
}

// awaitCompaction waits until every row is one cell. A TSD compacts the rows that
// it has read seconds later, in two steps, which neither fsck nor a correction
// may come between.
func awaitCompaction(t *testing.T, stock cluster.Stock) {
	store, err := hbase.Open(t.Context(), hbase.Options{Quorum: stock.HBase.Quorum})
	require.NoError(t, err)
	defer store.Close()
	require.Eventually(t, func() bool {
		widest := 0
		err := store.Table(stock.Table).Scan(t.Context(), []table.Range{{}}, table.Filter{}, func(row table.Row) error {
			widest = max(widest, len(row.Cells))
			return nil
		})
		return err == nil && widest == 1
	}, time.Minute, 50*time.Millisecond)
}

func TestWeShareTablesWithStock(t *testing.T) {
	for name, config := range map[string]map[string]string{
		"defaults": nil,
		"salt and appends": {
			"tsd.storage.salt.width": "1", "tsd.storage.salt.buckets": "7",
			"tsd.storage.enable_appends": "true", "tsd.storage.uid.width.tagv": "4",
		},
	} {
		t.Run(name, func(t *testing.T) {
			stock := shared.Stock(t, config)
			tsd := stock.RunTSD(t)
			want := points{}
			put := func(numbers map[int64]string) {
				var body []string
				for timestamp, number := range numbers {
					const point = `{"metric":"sys.load","timestamp":%d,"value":%s,"tags":{"instance":"localhost_x003A_9090"}}`
					body = append(body, fmt.Sprintf(point, timestamp, number))
					if timestamp < 1<<32 {
						timestamp *= 1000
					}
					want[timestamp], _ = strconv.ParseFloat(number, 64)
				}
				postJSON(t, tsd.URL+"/api/put?sync", "["+strings.Join(body, ",")+"]", http.StatusNoContent)
			}
			history := map[int64]string{}
			for n, number := range []string{"0", "-129", "100000", "4294967296", "0.1", "-1.5e300"} {
				history[hour/1000+int64(n)*1000], history[hour+int64(n)*1000000+123] = number, number
			}
			put(history)
			want.requireInTSD(t, tsd.URL, "sys.load")
			awaitCompaction(t, stock)
			put(map[int64]string{hour/1000 + 1: "5"})

			conf := t.TempDir() + "/opentsdb.conf"
			require.NoError(t, os.WriteFile(conf, []byte(stock.ConfigText()), 0o600))
			server := serve(t, append(stock.HBase.Flags(stock.Table), "--opentsdb.config="+conf), "1h")
			want.requireInPromtsd(t, server.URL, `sys\.load`)

			// Correct one of stock's points, resend one of its integers, and add one.
			ours := points{hour: 0.25, hour + 1000000: -129, hour + 77: 8}
			ours.write(t, server.URL, "sys.load")
			maps.Copy(want, ours)
			require.NoError(t, server.Terminate())
			put(map[int64]string{hour/1000 + 2: "6"})
			require.NoError(t, server.Restart())
			want.requireInPromtsd(t, server.URL, `sys\.load`)
			if config == nil { // fsck does not count appended points.
				requireCleanFsck(t, stock, len(want))
			}
			want.requireInTSD(t, tsd.URL, "sys.load")
		})
	}
}
