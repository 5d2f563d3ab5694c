package examples

import (
	"maps"
	"net/http"
	"testing"
	"time"

	"github.com/golang/snappy"
	"github.com/prometheus/common/model"
	"github.com/prometheus/common/promslog"
	"github.com/prometheus/prometheus/config"
	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/prompb"
	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/adapter"
	"github.com/promtsd/promtsd/adapter/adaptertest"
)

func TestPrometheusPair(t *testing.T) {
	prometheus, err := config.LoadFile("prometheus-ha.yml", false, promslog.NewNopLogger())
	require.NoError(t, err)
	require.Equal(t, "http://"+adapter.DefaultOptions().Listen+"/api/v1/write", prometheus.RemoteWriteConfigs[0].URL.String())
	requireOneCopy(t, adaptertest.Start(t), prometheus.GlobalConfig.ExternalLabels.Map(), "__replica__")
}

func TestOperatorsPair(t *testing.T) {
	s := adaptertest.Start(t, func(o *adapter.Options) { o.ConfigFile = "config-operator.yml" })
	external := map[string]string{"prometheus": "monitoring/k8s", "prometheus_replica": "prometheus-k8s-0"}
	requireOneCopy(t, s, external, "prometheus_replica")
}

// requireOneCopy sends a scrape with some external labels, and one from another replica.
func requireOneCopy(t *testing.T, s *adaptertest.Server, external map[string]string, replicaLabel string) {
	other := maps.Clone(external)
	other[replicaLabel] = "other"
	at := time.Now().Add(-10 * time.Second)
	for i, replica := range []map[string]string{external, other} {
		series := labels.NewBuilder(labels.FromMap(replica)).Set(model.MetricNameLabel, "up").Labels()
		request := prompb.WriteRequest{Timeseries: []prompb.TimeSeries{{
			Labels:  prompb.FromLabels(series, nil),
			Samples: []prompb.Sample{{Timestamp: at.Add(time.Duration(i) * time.Second).UnixMilli(), Value: 1}},
		}}}
		body, err := request.Marshal()
		require.NoError(t, err)
		status, reply := s.Do(t, http.MethodPost, "/api/v1/write", string(snappy.Encode(nil, body)),
			"Content-Type: application/x-protobuf")
		require.Equal(t, http.StatusNoContent, status, reply)
	}
	stored := query(t, s, "count_over_time(up[1m])")
	require.Len(t, stored, 1)
	require.EqualValues(t, 1, stored[0].Value)
	require.NotContains(t, stored[0].Metric, model.LabelName(replicaLabel))
}
