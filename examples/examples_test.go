// Package examples holds configurations to copy, and the tests that run them.
package examples

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"github.com/promtsd/promtsd/adapter"
	"github.com/promtsd/promtsd/adapter/adaptertest"
	"github.com/promtsd/promtsd/storage"
	"github.com/promtsd/promtsd/storage/catalog"
	"github.com/promtsd/promtsd/storage/storagetest"
)

// load decodes YAML, or JSON, which is a part of it.
func load[T any](t *testing.T, path string) (value T) {
	content, err := os.ReadFile(path)
	require.NoError(t, err)
	require.NoError(t, yaml.Unmarshal(content, &value))
	return value
}

func query(t *testing.T, s *adaptertest.Server, expression string) model.Vector {
	var reply struct{ Data struct{ Result model.Vector } }
	require.NoError(t, json.Unmarshal([]byte(s.Get(t, "/api/v1/query?query="+url.QueryEscape(expression))), &reply))
	return reply.Data.Result
}

// scrape stores the target's /metrics in the monitor, as Prometheus would.
func scrape(t *testing.T, target, monitor *adaptertest.Server, at time.Time) {
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(strings.NewReader(target.Get(t, "/metrics") + "up 1\n"))
	require.NoError(t, err)
	var points []adaptertest.Point
	for name, family := range families {
		for _, m := range family.GetMetric() {
			tags := map[string]string{"job": "promtsd", "instance": target.Address}
			for _, label := range m.GetLabel() {
				tags[label.GetName()] = label.GetValue()
			}
			value := m.GetCounter().GetValue() + m.GetGauge().GetValue() + m.GetUntyped().GetValue()
			points = append(points, adaptertest.Point{Metric: name, Tags: tags, Timestamp: at.Unix(), Value: value})
		}
	}
	monitor.MustPut(t, points...)
}

func TestAlertsAndDashboard(t *testing.T) {
	narrow := storage.Options{Settings: catalog.Settings{TagValueWidth: new(1)}}
	target := adaptertest.StartOn(t, storagetest.Store(t), narrow, func(o *adapter.Options) { o.Limits.MaxSeriesPerMetric = 100 })
	monitor := adaptertest.Start(t)

	alerts := load[struct {
		Groups []struct {
			Rules []struct{ Alert, Expr string }
		}
	}](t, "alerts.yml").Groups[0].Rules
	firing := func() (names []string) {
		for _, rule := range alerts {
			if len(query(t, monitor, rule.Expr)) > 0 {
				names = append(names, rule.Alert)
			}
		}
		return names
	}

	scrape(t, target, monitor, time.Now().Add(-3*time.Minute))
	require.Empty(t, firing())

	for _, ago := range []time.Duration{2 * time.Minute, time.Minute} {
		status, _ := target.Put(t, adaptertest.Explosion("requests", "id", 0, 150)...)
		require.Equal(t, http.StatusBadRequest, status)
		status, _ = target.Do(t, http.MethodPost, "/api/put", "", "Sec-Fetch-Site: cross-site")
		require.Equal(t, http.StatusForbidden, status)
		require.NoError(t, target.DB.Flush(t.Context()))
		scrape(t, target, monitor, time.Now().Add(-ago))
	}
	require.Equal(t, []string{"PromtsdRefusingSamples", "PromtsdRejectingClients", "PromtsdUIDsRunningOut"}, firing())

	// An alert on a metric that does not exist would be as quiet as a sound one.
	manual, err := os.ReadFile("../docs/operations.md")
	require.NoError(t, err)
	for _, rule := range alerts {
		require.Contains(t, string(manual), "`"+rule.Alert+"`")
		for _, metric := range regexp.MustCompile(`promtsd_\w+`).FindAllString(rule.Expr, -1) {
			require.NotEmpty(t, query(t, monitor, metric), rule.Alert)
		}
	}
	for _, sample := range query(t, monitor, `{__name__=~"promtsd_.*"}`) {
		require.Contains(t, string(manual), "`"+string(sample.Metric[model.MetricNameLabel]))
	}

	panels := load[struct {
		Panels []struct {
			Title   string
			Targets []struct{ Expr string }
		}
	}](t, "grafana/dashboard.json").Panels
	require.NotEmpty(t, panels)
	for _, panel := range panels {
		for _, target := range panel.Targets {
			require.NotEmpty(t, query(t, monitor, strings.ReplaceAll(target.Expr, "$__rate_interval", "5m")), panel.Title)
		}
	}
}

func TestGrafanaDataSources(t *testing.T) {
	s := adaptertest.Start(t)
	s.MustPut(t, adaptertest.Point{Metric: "cpu", Timestamp: time.Now().Unix() - 5, Value: 42})
	// What Grafana asks of each type: its health check, and then a panel's query.
	calls := map[string][][3]string{
		"prometheus": {
			{"/api/v1/query", "query=1%2B1&time=4", `"2"`},
			{
				"/api/v1/query_range",
				fmt.Sprintf("query=cpu&start=%d&end=%d&step=15", time.Now().Unix()-60, time.Now().Unix()+60), `"42"`,
			},
		},
		"opentsdb": {
			{"/api/suggest?type=metrics&q=cpu&max=1000", "", `["cpu"]`},
			{
				"/api/query?arrays=true",
				`{"start":"1h-ago","msResolution":true,"queries":[{"metric":"cpu","aggregator":"sum"}]}`, ",42",
			},
		},
	}
	tried := map[string]bool{}
	for _, source := range load[struct{ Datasources []struct{ Type, URL string } }](t, "grafana/datasources.yml").Datasources {
		if source.URL != "http://"+adapter.DefaultOptions().Listen {
			continue
		}
		tried[source.Type] = true
		for _, call := range calls[source.Type] {
			method, kind := http.MethodPost, "Content-Type: application/x-www-form-urlencoded"
			if call[1] == "" {
				method = http.MethodGet
			} else if source.Type == "opentsdb" {
				kind = "Content-Type: application/json"
			}
			status, reply := s.Do(t, method, call[0], call[1], kind, "Sec-Fetch-Site: same-origin")
			require.Equal(t, http.StatusOK, status, reply)
			require.Contains(t, reply, call[2])
		}
	}
	require.Len(t, tried, len(calls))
}

func TestKubernetesLimits(t *testing.T) {
	s := adaptertest.Start(t, func(o *adapter.Options) { o.LimitsFile = "limits-kubernetes.yml" })
	now := time.Now().Unix()
	s.MustPut(t,
		adaptertest.Point{
			Metric: "container_cpu_usage_seconds_total", Timestamp: now, Tags: map[string]string{"container": "POD"},
		},
		adaptertest.Point{
			Metric: "container_cpu_usage_seconds_total", Timestamp: now, Tags: map[string]string{"container": "web"},
		},
		adaptertest.Point{
			Metric: "container_network_receive_bytes_total", Timestamp: now, Tags: map[string]string{"container": "POD"},
		},
		adaptertest.Point{Metric: "container_tasks_state", Timestamp: now})
	require.Len(t, query(t, s, `{__name__=~"container_.*"}`), 2)

	s.MustPut(t, adaptertest.Explosion("kube_pod_info", "pod", 0, 20_001)...)
	status, reply := s.Put(t, adaptertest.Explosion("http_requests_total", "path", 0, 20_001)...)
	require.Equal(t, http.StatusBadRequest, status)
	require.Contains(t, reply, "max_values_per_tag")
}
