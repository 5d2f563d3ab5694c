//go:build integration

package prometheus

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/prometheus/prompb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/tests/cluster"
)

// scraper runs examples/prometheus.yml, faster, and on this test's addresses.
func scraper(t *testing.T, to, node *cluster.Server, debian bool, remoteWrite string) *cluster.Server {
	other := receiver(t) // A Prometheus cannot be told its own port beforehand.
	return cluster.RunPrometheus(t, cluster.PrometheusOptions{Debian: debian, Config: example(t, "prometheus.yml",
		"scrape_interval: 15s", "scrape_interval: 1s",
		"/api/v1/write",
		"/api/v1/write\n    queue_config: {batch_send_deadline: 200ms}\n    metadata_config: {send_interval: 1s}\n"+remoteWrite,
		"127.0.0.1:4242", to.Addr, "127.0.0.1:9090", other.Addr, "127.0.0.1:9100", node.Addr)})
}

func TestEveryScrapedSampleIsReadBack(t *testing.T) {
	node := cluster.RunNodeExporter(t)
	for _, writer := range []struct {
		name, remoteWrite string
		debian            bool
	}{
		{name: "1.0"},
		{name: "2.0", remoteWrite: "    protobuf_message: io.prometheus.write.v2.Request\n"},
		{name: "Prometheus 2.42", debian: true},
	} {
		t.Run(writer.name, func(t *testing.T) {
			t.Parallel()
			for name, server := range backEnds(t) {
				t.Run(name, func(t *testing.T) {
					t.Parallel()
					requireReadBack(t, scraper(t, server, node, writer.debian, writer.remoteWrite), server,
						reader(t, server, writer.debian))
				})
			}
		})
	}
}

func requireReadBack(t *testing.T, first, server, second *cluster.Server) {
	// Each target's samples arrive in order, so its later scrapes vouch for the earlier.
	scrapedAfter := func(query string) {
		require.EventuallyWithT(t, func(t *assert.CollectT) {
			require.Contains(t, string(ask(t, server, "query", "query", "count("+query+")").Data), `"3"]`)
		}, 2*time.Minute, 200*time.Millisecond)
	}
	scrapedAfter("sum_over_time(up[5m]) >= 3")
	until := seconds(time.Now().UnixMilli())
	scrapedAfter("timestamp(up) > 1 + " + until)

	everything := []string{"query", `{__name__=~".+"}[1h]`, "time", until}
	want := normal(t, ask(t, first, "query", everything...))
	require.Greater(t, len(want), 500, "series")
	t.Logf("%d series", len(want)-1)
	for range 2 {
		got := ask(t, second, "query", everything...)
		require.Empty(t, got.Warnings)
		require.Equal(t, want, normal(t, got))
		require.Equal(t, want, normal(t, ask(t, server, "query", everything...)))
		first.Kill()
		flush(t, server)
	}
}

func TestDottedNamesReachOldAndNewReaders(t *testing.T) {
	server := cluster.RunPromtsd(t)
	var data []prompb.TimeSeries
	for i, host := range []string{"a", "b"} {
		data = append(data, prompb.TimeSeries{
			Labels:  []prompb.Label{{Name: "__name__", Value: "sys.load"}, {Name: "host.name", Value: host}},
			Samples: []prompb.Sample{{Timestamp: dataStart, Value: float64(i)}},
		})
	}
	write(t, server, data)
	for debian, names := range map[bool][2]string{true: {"U__sys_2e_load", "U__host_2e_name"}, false: {"sys.load", "host.name"}} {
		label, second := names[1], reader(t, server, debian)
		if strings.Contains(label, ".") {
			label = `"` + label + `"`
		}
		for _, name := range []string{fmt.Sprintf("=%q", names[0]), fmt.Sprintf(`=~"%.5s.*"`, names[0])} {
			got := ask(t, second, "query", "query", fmt.Sprintf(`{__name__%s,%s="b"}`, name, label), "time", seconds(dataStart))
			const vector = `{"resultType":"vector","result":[{"metric":{"__name__":%q,%q:"b"},"value":[%d,"1"]}]}`
			require.JSONEq(t, fmt.Sprintf(vector, names[0], names[1], dataStart/1000), string(got.Data))
		}
	}
}
