//go:build integration

package memory

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/prometheus/prompb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/promtsd/promtsd/internal/wire"
)

const hourMillis = 3_600_000

func oneSample(at int64, labels ...string) prompb.TimeSeries {
	return prompb.TimeSeries{Labels: labelsOf(labels...), Samples: []prompb.Sample{{Timestamp: at, Value: 1}}}
}

func TestSeriesWithLongLabels(t *testing.T) {
	data := "--storage.path=" + t.TempDir()
	var values []string
	for digit := range 10 {
		values = append(values, strings.Repeat(strconv.Itoa(digit), 4000))
	}
	write := func(s *site, from, to int) {
		var batch []prompb.TimeSeries
		for n := from; n < to; n++ {
			labels := []string{"__name__", "long"}
			digits := n
			for tag := range 64 {
				labels = append(labels, fmt.Sprintf("t%02d", tag), values[digits%10])
				digits /= 10
			}
			batch = append(batch, oneSample(epoch, labels...))
			if len(batch) == 50 {
				s.mustWrite(batch)
				batch = nil
			}
		}
	}
	t.Run("written", func(t *testing.T) { write(start(t, data), 0, 12_000) })
	t.Run("after a restart", func(t *testing.T) {
		s := start(t, data)
		write(s, 12_000, 12_050)
		s.atOnce(1, fmt.Sprintf("/api/v1/series?match[]=long&start=%d&end=%d", epoch/1000, epoch/1000+1), nil)
	})
}

func TestNewSeriesInEachOfManyHours(t *testing.T) {
	limits := filepath.Join(t.TempDir(), "limits.yml")
	require.NoError(t, os.WriteFile(limits, []byte("max_series: 10000"), 0o600))
	s := start(t, "--limits.file="+limits)
	hourOf := func(hour, count int) (batch []prompb.TimeSeries) {
		for n := range count {
			at := epoch + int64(2*hour)*hourMillis
			batch = append(batch, oneSample(at, "__name__", "m", "hour", strconv.Itoa(hour), "id", strconv.Itoa(n)))
		}
		return batch
	}
	const hours = 150
	for hour := range hours {
		s.mustWrite(hourOf(hour, 10_000))
	}
	var oneMore []prompb.TimeSeries
	for hour := range hours {
		oneMore = append(oneMore, oneSample(epoch+int64(2*hour)*hourMillis, "__name__", "m", "id", "more"))
	}
	status, reply := s.write(oneMore)
	require.Equal(t, http.StatusBadRequest, status)
	require.Contains(t, reply, "150 of 150 entries were refused")
	require.Contains(t, reply, "max_series")
}

// metric returns one of the server's own metrics.
func (s *site) metric(name string) float64 {
	request, err := http.NewRequestWithContext(s.t.Context(), http.MethodGet, s.URL+"/metrics", nil)
	require.NoError(s.t, err)
	response, err := s.client.Do(request)
	require.NoError(s.t, err)
	defer response.Body.Close()
	page, err := io.ReadAll(response.Body)
	require.NoError(s.t, err)
	_, rest, _ := strings.Cut(string(page), "\n"+name+" ")
	text, _, _ := strings.Cut(rest, "\n")
	value, err := strconv.ParseFloat(text, 64)
	require.NoError(s.t, err)
	return value
}

// The work is counted in bytes allocated, which a busy machine does not change.
func TestBackfillBesideLiveSeries(t *testing.T) {
	const allocated, cpu = "go_memstats_alloc_bytes_total", "process_cpu_seconds_total"
	backfill := func(live int) float64 {
		s, now := start(t), time.Now().UnixMilli()
		var batch []prompb.TimeSeries
		for n := range live {
			batch = append(batch, oneSample(now, "__name__", "m", "a", strconv.Itoa(n/500), "b", strconv.Itoa(n%500)))
			if len(batch) == 10_000 {
				s.mustWrite(batch)
				batch = nil
			}
		}
		bytesBefore, cpuBefore := s.metric(allocated), s.metric(cpu)
		for hour := range int64(200) {
			s.mustWrite([]prompb.TimeSeries{oneSample(epoch+hour*hourMillis, "__name__", "m", "a", "old")})
		}
		work := s.metric(allocated) - bytesBefore
		t.Logf("beside %d series: %.2f CPU seconds, and %.1f MiB allocated", live, s.metric(cpu)-cpuBefore, work/(1<<20))
		return work
	}
	alone := backfill(0)
	// The slack is for one flush of the live series.
	require.Less(t, backfill(200_000), 3*alone+(100<<20))
}

func (s *site) post(path, contentType string, body []byte) (status int, reply string) {
	request, err := http.NewRequestWithContext(context.Background(), http.MethodPost, s.URL+path, bytes.NewReader(body))
	if err != nil {
		return 0, err.Error()
	}
	request.Header.Set("Content-Type", contentType)
	response, err := s.client.Do(request)
	if err != nil {
		return 0, err.Error()
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(io.LimitReader(response.Body, 4096)) // The status is enough to fail on.
	return response.StatusCode, string(text)
}

// flood sends a body from many clients, and then from one, who must get a final answer.
func (s *site) flood(what, path, contentType string, body []byte) (status int) {
	var clients sync.WaitGroup
	for range 12 {
		clients.Go(func() {
			status, reply := s.post(path, contentType, body)
			// A client that is refused while it sends may see only the closed connection.
			if status != 0 && status/100 != 2 {
				assert.Contains(s.t, reply, "--memory.limit", what)
			}
		})
	}
	clients.Wait()
	status, reply := s.post(path, contentType, body)
	for tries := 0; status == http.StatusServiceUnavailable && tries < 100; tries++ {
		time.Sleep(100 * time.Millisecond)
		status, reply = s.post(path, contentType, body)
	}
	if status/100 != 2 {
		require.Equal(s.t, http.StatusRequestEntityTooLarge, status, reply)
		require.Contains(s.t, reply, "--memory.limit")
	}
	s.t.Logf("%s, in %d KiB: %d", what, len(body)>>10, status)
	return status
}

func otlpGauge(points int) []byte {
	point := wire.Append(nil, 1, []byte{3<<3 | 1, 0, 0, 0, 0, 0, 0, 0, 0x17, 4<<3 | 1, 0, 0, 0, 0, 0, 0, 0, 0})
	metric := wire.Append(wire.Append(nil, 1, []byte("otlp")), 5, bytes.Repeat(point, points))
	return wire.Append(nil, 1, wire.Append(nil, 2, wire.Append(nil, 2, metric)))
}

func TestLargeRequests(t *testing.T) {
	const protobuf, write = "application/x-protobuf", "/api/v1/write"
	s := start(t)
	tiny := func(count int) []byte {
		series := prompb.TimeSeries{Labels: labelsOf("__name__", "tiny"), Samples: make([]prompb.Sample, count)}
		for i := range series.Samples {
			series.Samples[i].Timestamp = epoch + int64(i)
		}
		return s.pack(&prompb.WriteRequest{Timeseries: []prompb.TimeSeries{series}})
	}
	many := func(count int) []byte {
		var request prompb.WriteRequest
		for n := range count {
			request.Timeseries = append(request.Timeseries,
				oneSample(epoch, "__name__", "many", "a", strconv.Itoa(n/1000), "b", strconv.Itoa(n%1000)))
		}
		return s.pack(&request)
	}
	puts := func(point string, count int) []byte {
		return []byte("[" + strings.Repeat(point+",", count-1) + point + "]")
	}
	const point = `{"metric":"p","timestamp":1700002800,"value":1,"tags":{"a":"b"}}`
	const otlp = "/api/v1/otlp/v1/metrics"

	s.flood("3,600,000 samples", write, protobuf, tiny(3_600_000))
	require.Equal(t, http.StatusNoContent, s.flood("600,000 samples", write, protobuf, tiny(600_000)))
	s.flood("500,000 series", write, protobuf, many(500_000))
	s.flood("1,600,000 OTLP points", otlp, protobuf, otlpGauge(1_600_000))
	require.Equal(t, http.StatusOK, s.flood("250,000 OTLP points", otlp, protobuf, otlpGauge(250_000)))
	s.flood("500,000 puts", "/api/put", "application/json", puts(point, 500_000))
	s.flood("11,000,000 empty puts", "/api/put", "application/json", puts("{}", 11_000_000))
	lines := bytes.Repeat([]byte("imported 1700002800 1 a="+strings.Repeat("b", 100)+"\n"), 250_000)
	require.Equal(t, http.StatusOK, s.flood("250,000 lines", "/api/promtsd/import", "text/plain", lines))
}

func TestManyBusyTelnetConnections(t *testing.T) {
	s := start(t)
	lines := bytes.Repeat([]byte("put telnet 1700002800 1 a=b\n"), 30_000)
	var clients errgroup.Group
	for range 200 {
		clients.Go(func() error { return sendLines(t.Context(), strings.TrimPrefix(s.URL, "http://"), lines) })
	}
	require.NoError(t, clients.Wait())
	require.EqualValues(t, 200*30_000, s.metric(`promtsd_samples_written_total{protocol="opentsdb_telnet"}`))
}

// sendLines sends telnet commands on one connection. The server replies to a put only to refuse it.
func sendLines(ctx context.Context, address string, lines []byte) error {
	dialer := net.Dialer{Timeout: time.Minute}
	conn, err := dialer.DialContext(ctx, "tcp", address)
	if err != nil {
		return err
	}
	defer conn.Close()
	err = conn.SetDeadline(time.Now().Add(5 * time.Minute))
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(conn, "%sexit\n", lines)
	if err != nil {
		return err
	}
	replies, err := io.ReadAll(conn)
	if len(replies) > 0 {
		return fmt.Errorf("the server refused lines: %.200s", replies)
	}
	return err
}
