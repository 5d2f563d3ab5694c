package config

import (
	"reflect"
	"strings"
	"testing"
	"time"

	promconfig "github.com/prometheus/prometheus/config"
	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/adapter/ha"
)

func TestFilesWithNoSettings(t *testing.T) {
	for _, file := range []string{"", "# later\n", "---\n", "{}", "otlp:\nlookback:\n", "otlp: {}\nlookback: []\n---\n"} {
		got, err := Parse([]byte(file))
		require.NoError(t, err, file)
		require.Equal(t, Default(), got, file)
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	const file = "otlp:\n\n  promote_resource_attributes: [a]  \nlookback:\n  - &a {match: 'a.b{c=\"d\"}', delta: 1d}\n" +
		"  - {<<: *a, delta: 90s}"
	for _, saved := range []string{file, "\ufeff" + strings.ReplaceAll(file, "\n", "\r\n"), "\n\n" + file + "\n\n"} {
		got, err := Parse([]byte(saved))
		require.NoError(t, err)
		want := promconfig.DefaultOTLPConfig
		want.PromoteResourceAttributes = []string{"a"}
		require.Equal(t, want, got.OTLP)
		require.Equal(t, 24*time.Hour, got.Lookback[0].Delta)
		require.Equal(t, 90*time.Second, got.Lookback[1].Delta)
		require.Len(t, got.Lookback[1].Matchers, 2)
	}
}

func TestFaultsNameTheirLine(t *testing.T) {
	for file, want := range map[string]string{
		"otlp:\nscrape_configs: []":                      "line 2: unknown key scrape_configs",
		"otlp:\notlp:":                                   "line 2: ",
		"otlp:\n---\nlookback:":                          "line 2: a second YAML document",
		"- otlp":                                         "line 1: the file must hold blocks",
		"otlp: 3":                                        "line 1: otlp: keys with values",
		"otlp:\n  promote: []":                           "line 2: otlp: unknown key promote",
		"otlp:\n  <<: {promote: []}":                     "line 2: otlp: unknown key promote",
		"otlp:\n  translation_strategy: Dots":            `line 2: translation_strategy: "Dots" is not one of`,
		"otlp:\n  promote_scope_metadata: maybe":         `line 2: promote_scope_metadata: "maybe" must be true or false`,
		"otlp:\n  promote_resource_attributes: a":        "line 2: promote_resource_attributes: it must be a list",
		"otlp:\n  ignore_resource_attributes: [a]":       "line 2: otlp: 'ignore_resource_attributes'",
		"lookback: 5m":                                   "line 1: lookback: it must be a list",
		"lookback:\n-":                                   "line 2: lookback: keys with values",
		"lookback:\n- match: a":                          "line 2: lookback: an entry needs both",
		"lookback:\n- match: a\n  keep: 1h":              "line 3: lookback: unknown key keep",
		"lookback:\n- match: a\n  delta: 60":             `line 3: delta: "60" must be a duration`,
		"lookback:\n- match: a\n  delta: 0s":             `line 3: delta: "0s" must be a duration`,
		"lookback:\n- match: {a=\"b\"}\n  delta: 1h":     "line 2: match: it must be a selector in quotes",
		"lookback:\n- delta: 1h\n  match: 'rate(a[1m])'": "line 3: match: ",
	} {
		_, err := Parse([]byte(file))
		require.ErrorContains(t, err, want, file)
	}
}

func TestEveryKeyOfPrometheusIsKnown(t *testing.T) {
	var keys []string
	for field := range reflect.TypeFor[promconfig.OTLPConfig]().Fields() {
		key, _, _ := strings.Cut(field.Tag.Get("yaml"), ",")
		keys = append(keys, key)
	}
	require.ElementsMatch(t, keys, otlpKeys)
}

func TestTheHABlock(t *testing.T) {
	text := "ha:\r\n  cluster_label: prometheus \r\n  replica_label: prometheus_replica\r\n  failover_timeout: 1m"
	got, err := Parse([]byte(text))
	require.NoError(t, err)
	want := ha.Config{
		ClusterLabel: "prometheus", ReplicaLabel: "prometheus_replica", FailoverTimeout: time.Minute, MaxClusters: 1000,
	}
	require.Equal(t, want, got.HA)

	for file, fault := range map[string]string{
		"ha: on":                         "line 1: ha: keys with values",
		"ha:\n  replica: r":              "line 2: ha: unknown key replica",
		"ha:\n  replica_label:":          "line 2: replica_label: it needs one value",
		"ha:\n  replica_label: [a, b]":   "line 2: replica_label: it needs one value",
		"ha:\n  replica_label: cluster":  "cluster_label and replica_label must differ",
		"ha:\n  replica_label: __name__": "line 2: replica_label: it cannot be the metric's name",
		"ha:\n  cluster_label: ''":       "line 2: cluster_label: it must name a label",
		"ha:\n  failover_timeout: 30":    `line 2: failover_timeout: "30" must be a duration`,
		"ha:\n  max_clusters: 0":         `line 2: max_clusters: "0" must be a whole number above 0`,
	} {
		_, err := Parse([]byte(file))
		require.ErrorContains(t, err, fault, file)
	}
}
