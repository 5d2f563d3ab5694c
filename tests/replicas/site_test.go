//go:build integration

package replicas

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/prometheus/common/model"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/tests/cluster"
)

const (
	// The exporter has a gauge of this value, and so many counters.
	gaugeValue = 110
	counters   = 4
)

// runExporter returns the address of a target. Its counters rise with every
// microsecond, so two samples that are stored out of order show as a reset.
func runExporter(t *testing.T) string {
	began := time.Now()
	exporter := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/plain; version=0.0.4")
		fmt.Fprintf(w, "# TYPE shop_workers gauge\nshop_workers %d\n# TYPE shop_orders_total counter\n", gaugeValue)
		for till := range int64(counters) {
			fmt.Fprintf(w, "shop_orders_total{till=\"%d\"} %d\n", till, (till+1)*time.Since(began).Microseconds())
		}
	}))
	t.Cleanup(exporter.Close)
	return exporter.Listener.Addr().String()
}

// replica is one Prometheus of the pair.
type replica struct {
	*cluster.Server
	name     string
	balancer *cluster.Balancer
}

const replicaConfig = `
global:
  scrape_interval: %[1]s
  external_labels: {cluster: shop, __replica__: %[2]s}
scrape_configs:
  - job_name: shop
    static_configs: [{targets: [%[3]q]}]
remote_write:
  - url: %[4]s/api/v1/write
    protobuf_message: %[5]s
    %[6]s
remote_read:
  - url: %[4]s/api/v1/read
    read_recent: true
`

// counted returns one of the replica's metrics of remote write.
func (r *replica) counted(t *testing.T, name string) float64 {
	series, err := r.OwnMetric(t.Context(), "prometheus_remote_storage_"+name)
	require.NoError(t, err)
	require.Len(t, series, 1, name)
	return float64(series[0].Value)
}

func (r *replica) hasSentUpTo(t *testing.T, at time.Time) bool {
	return r.counted(t, "queue_highest_sent_timestamp_seconds") > float64(at.Unix())
}

// site is a pair of Prometheus that scrape one exporter, and the adapters that they write to.
type site struct {
	pace     pace
	adapters []*cluster.Server
	replicas []*replica
}

func runSite(t *testing.T, p pace, adapters int, flags ...string) *site {
	config := filepath.Join(t.TempDir(), "config.yml")
	require.NoError(t, os.WriteFile(config, []byte(p.adapterConfig), 0o600))
	s := &site{pace: p}
	for range adapters {
		s.adapters = append(s.adapters, cluster.RunPromtsd(t, append(flags, "--config.file="+config)...))
	}
	exporter := runExporter(t)
	s.addReplica(t, "first", exporter, "prometheus.WriteRequest")
	s.addReplica(t, "second", exporter, "io.prometheus.write.v2.Request")
	return s
}

func (s *site) addReplica(t *testing.T, name, exporter, message string) {
	r := &replica{name: name, balancer: cluster.RunBalancer(t, s.adapters...)}
	r.Server = cluster.RunPrometheus(t, cluster.PrometheusOptions{
		Config: fmt.Sprintf(replicaConfig, s.pace.interval, name, exporter, r.balancer.URL, message, s.pace.queueConfig),
		Flags:  s.pace.prometheusFlags,
	})
	s.replicas = append(s.replicas, r)
}

// election is what an adapter's metrics say of the cluster.
type election struct {
	leader string
	since  model.SampleValue
}

// election returns what all the adapters say, or nothing if they have yet to agree.
func (s *site) election(t *testing.T) (agreed election) {
	for i, adapter := range s.adapters {
		series, err := adapter.OwnMetric(t.Context(), "promtsd_ha_elected_timestamp_seconds")
		require.NoError(t, err)
		if len(series) == 0 {
			return election{}
		}
		require.Len(t, series, 1)
		said := election{leader: string(series[0].Metric["replica"]), since: series[0].Value}
		if i > 0 && said != agreed {
			return election{}
		}
		agreed = said
	}
	return agreed
}

// roles waits until the adapters agree on a leader.
func (s *site) roles(t *testing.T) (leader, standby *replica) {
	var elected election
	s.await(t, "an election", func() bool {
		elected = s.election(t)
		return elected.leader != ""
	})
	if elected.leader == s.replicas[0].name {
		return s.replicas[0], s.replicas[1]
	}
	return s.replicas[1], s.replicas[0]
}

// await waits for a condition, and meanwhile looks at the sum as a dashboard would.
func (s *site) await(t *testing.T, what string, happened func() bool) {
	deadline := time.Now().Add(s.pace.outage + 2*time.Minute)
	for !happened() {
		require.True(t, time.Now().Before(deadline), "waited in vain for %s", what)
		for _, adapter := range s.adapters {
			for _, sum := range query[model.Vector](t, adapter, "sum(shop_workers)", time.Now()) {
				assert.EqualValues(t, gaugeValue, sum.Value, "while waiting for %s", what)
			}
		}
		time.Sleep(s.pace.interval / 4)
	}
}

// awaitScrapes waits until the replicas have sent so many scrapes more.
func (s *site) awaitScrapes(t *testing.T, scrapes int, senders ...*replica) {
	until := time.Now().Add(time.Duration(scrapes) * s.pace.interval)
	for _, r := range senders {
		s.await(t, "the scrapes of "+r.name, func() bool { return r.hasSentUpTo(t, until) })
	}
}

// awaitLeader waits until the adapters agree that a replica leads.
func (s *site) awaitLeader(t *testing.T, r *replica) (elected election) {
	s.await(t, "the election of "+r.name, func() bool {
		elected = s.election(t)
		return elected.leader == r.name
	})
	return elected
}

func query[Result model.Value](t *testing.T, server *cluster.Server, expression string, at time.Time) Result {
	result, err := cluster.Query[Result](t.Context(), server, expression, at)
	require.NoError(t, err)
	return result
}
