//go:build integration

package memory

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"net/url"
	"testing"
	"time"

	"github.com/prometheus/prometheus/prompb"
	"github.com/stretchr/testify/require"
)

func rangeQuery(expression string, steps, stepSeconds int) string {
	return fmt.Sprintf("/api/v1/query_range?query=%s&start=%d&end=%d&step=%d",
		url.QueryEscape(expression), epoch/1000, epoch/1000+steps*stepSeconds, stepSeconds)
}

func (s *site) readAll(metric string, form prompb.ReadRequest_ResponseType) []byte {
	return s.pack(&prompb.ReadRequest{AcceptedResponseTypes: []prompb.ReadRequest_ResponseType{form}, Queries: []*prompb.Query{{
		EndTimestampMs: 2 * epoch, Matchers: []*prompb.LabelMatcher{{Name: "__name__", Value: metric}},
	}}})
}

// writeFloats stores random values of the metric m, 15 s apart.
func (s *site) writeFloats(seriesCount, samples int) {
	random := rand.New(rand.NewPCG(1, 1))
	var batch []prompb.TimeSeries
	for n := range seriesCount {
		series := prompb.TimeSeries{Labels: labelsOf("__name__", "m", "id", fmt.Sprint(n))}
		for i := range int64(samples) {
			series.Samples = append(series.Samples, prompb.Sample{Timestamp: epoch + 15_000*i, Value: random.Float64()})
		}
		batch = append(batch, series)
		if len(batch)*samples >= 100_000 || n+1 == seriesCount {
			s.mustWrite(batch)
			batch = nil
		}
	}
}

func TestFillingMillisecondsBetweenTwoSamples(t *testing.T) {
	s := start(t)
	s.writeFloats(1, 2)
	fill := func(seconds int) string {
		return fmt.Sprintf("/api/query?ms=true&start=%d&end=%d&m=sum:1ms-avg-zero:m", epoch/1000, epoch/1000+seconds)
	}
	require.Zero(t, s.atOnce(2, fill(13*3600), nil))
	s.atOnce(10, fill(2400), nil)
	require.Equal(t, 1, s.atOnce(1, fill(600), nil))
}

func TestSixMillionSamples(t *testing.T) {
	s := start(t)
	s.writeFloats(50_000, 120)
	everyValue := rangeQuery(`count_values("v", {__name__=~".+"})`, 120, 15)
	require.Zero(t, s.atOnce(1, everyValue, nil))
	require.Zero(t, s.atOnce(20, everyValue, nil))
	s.atOnce(20, "/api/v1/read", s.readAll("m", prompb.ReadRequest_SAMPLES))
	s.atOnce(20, rangeQuery("m * 2", 120, 15), nil)
	require.Equal(t, 1, s.atOnce(1, rangeQuery("sum(rate(m[5m]))", 120, 15), nil))
}

func TestTwoMillionLargeHistograms(t *testing.T) {
	s := start(t)
	const buckets = 160
	for n := range 2000 {
		series := prompb.TimeSeries{Labels: labelsOf("__name__", "h", "id", fmt.Sprint(n))}
		for i := range int64(1000) {
			deltas := make([]int64, buckets)
			deltas[0] = i
			series.Histograms = append(series.Histograms, prompb.Histogram{
				Timestamp:     epoch + 15_000*i,
				Schema:        3,
				Sum:           float64(i),
				Count:         &prompb.Histogram_CountInt{CountInt: uint64(i * buckets)},
				PositiveSpans: []prompb.BucketSpan{{Length: buckets}}, PositiveDeltas: deltas,
			})
		}
		s.mustWrite([]prompb.TimeSeries{series})
	}
	s.atOnce(1, rangeQuery("histogram_quantile(0.9, sum(rate(h[5m])))", 250, 60), nil)
	require.Equal(t, 1, s.atOnce(1, "/api/v1/read", s.readAll("h", prompb.ReadRequest_SAMPLES)))
	require.Equal(t, 1, s.atOnce(1, "/api/v1/read", s.readAll("h", prompb.ReadRequest_STREAMED_XOR_CHUNKS)))
}

func TestClientsThatStopReading(t *testing.T) {
	s := start(t)
	s.writeFloats(1000, 1000)
	for _, path := range []string{rangeQuery("m", 1000, 15), "/api/promtsd/export?match=m", "/api/query?start=1&m=none:m"} {
		for range 20 {
			stalled, err := net.DialTimeout("tcp", s.Addr, time.Minute)
			require.NoError(t, err)
			t.Cleanup(func() { _ = stalled.Close() })
			_, err = fmt.Fprintf(stalled, "GET %s HTTP/1.1\r\nHost: localhost\r\n\r\n", path)
			require.NoError(t, err)
		}
		// A stalled client would keep its turn for a minute.
		status, reply := s.do("/api/v1/query?query=1%2B1&timeout=30s", nil)
		require.Equal(t, http.StatusOK, status, reply)
	}
}

func TestATimeoutStopsALongWindow(t *testing.T) {
	s := start(t)
	s.writeFloats(1, 500_000)
	// Each step sorts all the samples, so the whole would take minutes.
	path := fmt.Sprintf("/api/v1/query_range?query=quantile_over_time(0.5,m[1y])&start=%d&end=%d&step=1&timeout=1s",
		epoch/1000+10_000_000, epoch/1000+10_000_000+10_000)
	began := time.Now()
	status, reply := s.do(path, nil)
	t.Logf("it stopped after %v", time.Since(began))
	require.Equal(t, http.StatusServiceUnavailable, status, reply)
}

func TestManyMetricsAndManyDays(t *testing.T) {
	s := start(t, "--web.enable-admin-api", "--storage.flush-interval=1s")
	var metrics []prompb.TimeSeries
	for n := range 5000 {
		metrics = append(metrics, prompb.TimeSeries{
			Labels: labelsOf("__name__", fmt.Sprint("m", n), "job", "big"), Samples: []prompb.Sample{{Timestamp: epoch}},
		})
	}
	s.mustWrite(metrics)
	// OpenTSDB's senders may write forecasts, so these can run on for decades.
	var daily bytes.Buffer
	for day := range 30_000 {
		fmt.Fprintf(&daily, `,{"metric":"daily","timestamp":%d,"value":1,"tags":{"job":"tiny"}}`, 86400*(day+100))
	}
	status, reply := s.do("/api/put", []byte("["+daily.String()[1:]+"]"))
	require.Equal(t, http.StatusNoContent, status, reply)
	for range 2 { // The second time, it is all flushed.
		status, reply = s.do("/api/v1/series?match[]="+url.QueryEscape(`{job="tiny"}`), nil)
		require.Equal(t, http.StatusOK, status, reply)
		require.Contains(t, reply, `"daily"`)
		time.Sleep(3 * time.Second)
	}
	status, reply = s.do("/api/v1/admin/tsdb/delete_series?match[]="+url.QueryEscape(`{job="tiny"}`), []byte{})
	require.Equal(t, http.StatusNoContent, status, reply)
}
