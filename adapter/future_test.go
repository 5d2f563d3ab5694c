package adapter_test

import (
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/golang/snappy"
	"github.com/prometheus/prometheus/prompb"
	writev2 "github.com/prometheus/prometheus/prompb/io/prometheus/write/v2"
	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/adapter/adaptertest"
	"github.com/promtsd/promtsd/adapter/guard"
	"github.com/promtsd/promtsd/storage"
	"github.com/promtsd/promtsd/storage/storagetest"
	"github.com/promtsd/promtsd/storage/table"
)

const year = 365 * 24 * time.Hour

// A datedSender sends one sample of the metric m.
type datedSender func(t *testing.T, s *adaptertest.Server, at time.Time) (status int, reply string)

func sendV1(t *testing.T, s *adaptertest.Server, times ...time.Time) (int, string) {
	series := prompb.TimeSeries{Labels: []prompb.Label{{Name: "__name__", Value: "m"}}}
	for _, at := range times {
		series.Samples = append(series.Samples, prompb.Sample{Timestamp: at.UnixMilli(), Value: 1})
	}
	body, err := (&prompb.WriteRequest{Timeseries: []prompb.TimeSeries{series}}).Marshal()
	require.NoError(t, err)
	return s.Do(t, http.MethodPost, "/api/v1/write", string(snappy.Encode(nil, body)), "Content-Encoding: snappy")
}

func sendV2(t *testing.T, s *adaptertest.Server, at time.Time) (int, string) {
	series := writev2.TimeSeries{LabelsRefs: []uint32{1, 2}, Samples: []writev2.Sample{{Timestamp: at.UnixMilli()}}}
	body, err := (&writev2.Request{Symbols: []string{"", "__name__", "m"}, Timeseries: []writev2.TimeSeries{series}}).Marshal()
	require.NoError(t, err)
	return s.Do(t, http.MethodPost, "/api/v1/write", string(snappy.Encode(nil, body)), "Content-Encoding: snappy",
		"Content-Type: application/x-protobuf;proto=io.prometheus.write.v2.Request")
}

func sendOTLP(t *testing.T, s *adaptertest.Server, at time.Time) (int, string) {
	body := fmt.Sprintf(`{"resourceMetrics":[{"scopeMetrics":[{"metrics":[{"name":"m",
		"gauge":{"dataPoints":[{"timeUnixNano":"%d","asDouble":1}]}}]}]}]}`, at.UnixNano())
	return s.Do(t, http.MethodPost, "/api/v1/otlp/v1/metrics", body, "Content-Type: application/json")
}

func sendPut(t *testing.T, s *adaptertest.Server, at time.Time) (int, string) {
	body := fmt.Sprintf(`{"metric":"m","timestamp":%d,"value":1,"tags":{"a":"b"}}`, at.Unix())
	return s.Do(t, http.MethodPost, "/api/put?details", body)
}

func setLimitsFile(t *testing.T, s *adaptertest.Server, file string) {
	limits, err := guard.ParseLimits([]byte(file), guard.DefaultLimits())
	require.NoError(t, err)
	s.Guard.SetLimits(limits)
}

func TestMaxFutureRefusesOneSampleAndStoresTheRest(t *testing.T) {
	s, now := adaptertest.Start(t), time.Now()
	status, reply := sendV1(t, s, now, now.Add(47*time.Hour), now.Add(year))
	require.Equal(t, http.StatusBadRequest, status)
	require.Contains(t, reply, "1 of 3 entries were refused and the rest stored; the first: max_future")
	require.Contains(t, s.Get(t, fmt.Sprint("/api/v1/query?query=count_over_time(m[2y])&time=", now.Add(year).Unix()+1)), `"2"`)
	require.Contains(t, s.Get(t, "/metrics"), `promtsd_samples_refused_total{reason="max_future"} 1`)
	require.Contains(t, s.Get(t, "/api/admin/refusals"), "max_future")
	require.Contains(t, s.Get(t, "/api/admin/status"), "# max_future: 2d (only remote write and OTLP")
	setLimitsFile(t, s, "max_future: 1h")
	require.Contains(t, s.Get(t, "/api/admin/status"), `\nmax_future: 1h\n`)
}

func TestWhichProtocolsMaxFutureBinds(t *testing.T) {
	s := adaptertest.Start(t)
	senders := map[string]datedSender{"2.0": sendV2, "OTLP": sendOTLP, "put": sendPut}
	for file, refused := range map[string]map[string]bool{
		"max_tags: 10":    {"2.0": true, "OTLP": true},
		"max_future: 48h": {"2.0": true, "OTLP": true, "put": true},
		"max_future: 2y":  nil,
		"max_future: 0":   nil,
	} {
		setLimitsFile(t, s, file)
		for name, send := range senders {
			status, reply := send(t, s, time.Now().Add(year))
			if !refused[name] {
				require.Less(t, status, 300, "%s, %s: %s", file, name, reply)
				continue
			}
			require.Equal(t, http.StatusBadRequest, status, "%s, %s", file, name)
			require.Contains(t, reply, "max_future")
		}
	}
}

func TestADryRunOnlyReportsMaxFuture(t *testing.T) {
	s := adaptertest.Start(t)
	setLimitsFile(t, s, "dry_run: true")
	status, reply := sendV1(t, s, time.Now().Add(year))
	require.Equal(t, http.StatusNoContent, status, reply)
	require.Contains(t, s.Get(t, "/metrics"), `promtsd_dry_run_refusals_total{reason="max_future"} 1`)
}

func TestMaxFutureMustBeADuration(t *testing.T) {
	for _, value := range []string{"48", "-1h", "soon", "[1h]"} {
		_, err := guard.ParseLimits([]byte("\nmax_future: "+value), guard.DefaultLimits())
		require.ErrorContains(t, err, "line 2: max_future", value)
		require.ErrorContains(t, err, "must be a duration", value)
	}
}

func TestASlowClockOfOursGives503AndNot400(t *testing.T) {
	anHourAgo := time.Now().Add(-time.Hour)
	for why, site := range map[string]struct {
		store   table.Store
		options storage.Options
	}{
		"the time that promtsd was installed": {storagetest.Store(t), storage.Options{NotBefore: anHourAgo}},
		"the store's last flush":              {storagetest.Store(t), storage.Options{}},
		"the time that HBase confirmed":       {storagetest.SharedStore(t), storage.Options{}},
	} {
		var offset atomic.Int64
		site.options.Clock = func() time.Time { return time.Now().Add(time.Duration(offset.Load())) }
		s := adaptertest.StartOn(t, site.store, site.options)
		status, reply := sendV1(t, s, time.Now())
		require.Equal(t, http.StatusNoContent, status, reply)
		require.NoError(t, s.DB.Flush(t.Context()))

		offset.Store(int64(-year))
		status, reply = sendV1(t, s, time.Now())
		offset.Store(0)
		require.Equal(t, http.StatusServiceUnavailable, status, reply)
		require.Contains(t, reply, "365 days behind "+why)
		require.Empty(t, s.Guard.Refusals())
	}
}
