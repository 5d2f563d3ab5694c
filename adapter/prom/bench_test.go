package prom

import (
	"bytes"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/prometheus/prometheus/prompb"
	"github.com/stretchr/testify/require"
)

// BenchmarkReads answers from an hour of 10,000 flushed counters, with no network.
func BenchmarkReads(b *testing.B) {
	s := start(b)
	for first := 0; first < 240; first += 40 { // Ten minutes to a flush.
		var batch []prompb.TimeSeries
		for i := range 10_000 {
			counter := series(fmt.Sprintf("m_total host=h%d x=%d", i/8, i%8))
			for j := first; j < first+40; j++ {
				sample := prompb.Sample{Timestamp: base + int64(j)*15_000, Value: float64(i*j + j*j%7)}
				counter.Samples = append(counter.Samples, sample)
			}
			batch = append(batch, counter)
		}
		s.write(batch...)
		require.NoError(b, s.db.Flush(b.Context()))
	}
	mux := http.NewServeMux()
	s.api.Register(mux)
	const hour = "&start=1800000000&end=1800003600&step=60"
	million := s.selectAll(`m_total{x=~"0|1|2"}`)
	for _, c := range []struct {
		name, path string
		body       []byte
	}{
		{"one series", "query_range?query=m_total{host='h7',x='1'}" + hour, nil},
		{"fleet-wide", "query_range?query=sum+by(x)(rate(m_total[5m]))" + hour, nil},
		{"streamed", "read", s.readBody(streamed, million)},
		{"sampled", "read", s.readBody(sampled, million)},
	} {
		b.Run(c.name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				response := &httptest.ResponseRecorder{}
				body := bytes.NewReader(c.body)
				request := httptest.NewRequestWithContext(b.Context(), http.MethodPost, "/api/v1/"+c.path, body)
				mux.ServeHTTP(response, request)
				require.Equal(b, http.StatusOK, response.Code)
			}
		})
	}
}
