package examples

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/adapter"
	"github.com/promtsd/promtsd/adapter/adaptertest"
)

func TestConfig(t *testing.T) {
	s := adaptertest.Start(t, func(o *adapter.Options) { o.ConfigFile = "config.yml" })
	yesterday := time.Now().Add(-24 * time.Hour).Unix()
	for _, metric := range []string{"backup.bytes", "other.bytes"} {
		s.MustPut(t, adaptertest.Point{Metric: metric, Tags: map[string]string{"db": "a"}, Timestamp: yesterday, Value: 1})
	}
	require.Len(t, query(t, s, "backup.bytes"), 1)
	require.Empty(t, query(t, s, "other.bytes"))

	body := fmt.Sprintf(`{"resourceMetrics":[{
		"resource":{"attributes":[{"key":"k8s.namespace.name","value":{"stringValue":"shop"}}]},
		"scopeMetrics":[{"metrics":[{"name":"queue","gauge":{"dataPoints":[{"timeUnixNano":"%d","asInt":"1"}]}}]}]}]}`,
		time.Now().Add(-time.Second).UnixNano())
	status, reply := s.Do(t, http.MethodPost, "/api/v1/otlp/v1/metrics", body, "Content-Type: application/json")
	require.Equal(t, http.StatusOK, status, reply)
	require.Len(t, query(t, s, `queue{k8s_namespace_name="shop"}`), 1)
}
