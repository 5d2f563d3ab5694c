//go:build integration

package memory

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gogo/protobuf/proto"
	"github.com/golang/snappy"
	"github.com/prometheus/prometheus/prompb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/tests/cluster"
)

// epoch is the start of an hour, in milliseconds.
const epoch = 1_700_002_800_000

// site is a server, and an ordinary client whose every request must succeed.
type site struct {
	*cluster.Server
	t      *testing.T
	client *http.Client
}

func start(t *testing.T, flags ...string) *site {
	t.Helper()
	s := &site{
		Server: cluster.RunPromtsd(t, append(flags, "--memory.limit=1GiB")...),
		t:      t,
		client: &http.Client{Timeout: 5 * time.Minute},
	}
	ctx, stop := context.WithCancel(context.Background())
	var ordinary sync.WaitGroup
	ordinary.Go(func() { s.beOrdinary(ctx) })
	t.Cleanup(func() {
		stop()
		ordinary.Wait()
		peak, err := s.PeakRSS()
		require.NoError(t, err)
		t.Logf("the peak resident size was %d MiB", peak>>20)
		require.Less(t, peak, int64(1280<<20))
	})
	return s
}

func (s *site) beOrdinary(ctx context.Context) {
	for n := 0; n == 0 || ctx.Err() == nil; n++ {
		at := time.Now().UnixMilli()
		status, reply := s.do("/api/put",
			fmt.Appendf(nil, `{"metric":"ordinary","timestamp":%d,"value":%d,"tags":{"host":"a"}}`, at, n))
		if !assert.Equal(s.t, http.StatusNoContent, status, reply) {
			return
		}
		_, reply = s.do(fmt.Sprintf("/api/v1/query?query=ordinary&time=%d.%03d", at/1000, at%1000), nil)
		if !assert.Contains(s.t, reply, fmt.Sprintf(`"%d"]`, n)) {
			return
		}
		time.Sleep(50 * time.Millisecond)
	}
}

// do posts a body, or without one gets the path. It returns the start of the reply, and 0 if that broke off.
func (s *site) do(path string, body []byte) (status int, reply string) {
	method := http.MethodPost
	if body == nil {
		method = http.MethodGet
	}
	request, err := http.NewRequestWithContext(context.Background(), method, s.URL+path, bytes.NewReader(body))
	if err != nil {
		return 0, err.Error()
	}
	response, err := s.client.Do(request)
	if err != nil {
		return 0, err.Error()
	}
	defer response.Body.Close()
	var head strings.Builder
	_, _ = io.CopyN(&head, response.Body, 4096) // The next read reports a fault too.
	if _, err := io.Copy(io.Discard, response.Body); err != nil {
		return 0, err.Error()
	}
	return response.StatusCode, head.String()
}

func (s *site) pack(message proto.Message) []byte {
	body, err := proto.Marshal(message)
	require.NoError(s.t, err)
	return snappy.Encode(nil, body)
}

// write sends series as Prometheus would: again after each 503.
func (s *site) write(series []prompb.TimeSeries) (status int, reply string) {
	body := s.pack(&prompb.WriteRequest{Timeseries: series})
	for range 600 {
		status, reply = s.do("/api/v1/write", body)
		if status != http.StatusServiceUnavailable {
			break
		}
		time.Sleep(100 * time.Millisecond)
	}
	return status, reply
}

func (s *site) mustWrite(series []prompb.TimeSeries) {
	status, reply := s.write(series)
	require.Equal(s.t, http.StatusNoContent, status, reply)
}

func labelsOf(pairs ...string) (labels []prompb.Label) {
	for i := 0; i < len(pairs); i += 2 {
		labels = append(labels, prompb.Label{Name: pairs[i], Value: pairs[i+1]})
	}
	return labels
}

// atOnce sends a request so many times. Each must be answered, or refused with the setting's name.
func (s *site) atOnce(count int, path string, body []byte) (answered int) {
	var mu sync.Mutex
	var clients sync.WaitGroup
	for range count {
		clients.Go(func() {
			status, reply := s.do(path, body)
			mu.Lock()
			defer mu.Unlock()
			if status == http.StatusOK {
				answered++
				return
			}
			assert.Contains(s.t, reply, "--memory.limit=1GiB")
			assert.Equal(s.t, 4, status/100)
		})
	}
	clients.Wait()
	s.t.Logf("%d of %d were answered: %.80s", answered, count, path)
	return answered
}
