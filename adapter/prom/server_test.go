package prom

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/gogo/protobuf/proto"
	"github.com/golang/snappy"
	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/prompb"
	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/adapter/guard"
	"github.com/promtsd/promtsd/adapter/httpio"
	"github.com/promtsd/promtsd/adapter/ingest"
	"github.com/promtsd/promtsd/query"
	"github.com/promtsd/promtsd/storage"
	"github.com/promtsd/promtsd/storage/storagetest"
)

// base is the start of an hour.
const base int64 = 1_800_000_000_000

const typeV2 = httpio.ProtobufType + ";proto=" + messageV2

type server struct {
	t     testing.TB
	url   string
	db    *storage.DB
	api   *API
	guard *guard.Guard
}

func start(t testing.TB) *server { return startWith(t, storagetest.Open(t), query.DefaultLimits()) }

func startWith(t testing.TB, db *storage.DB, limits query.Limits) *server {
	anyDate := guard.DefaultLimits()
	anyDate.MaxFuture.Lead = 0 // The tests' fixed times must not depend on today's date.
	guards := guard.New(db, anyDate, nil, nil)
	t.Cleanup(guards.Close)
	api := New(Options{
		DB: db, Ingester: ingest.New(db, guards, nil), Budgets: query.NewBudgets(limits), AdminAPI: true, Version: "v1",
		Engine: query.NewEngine(query.EngineOptions(limits, nil), query.DefaultShardCost),
	})
	mux := http.NewServeMux()
	api.Register(mux)
	listener := httptest.NewServer(mux)
	t.Cleanup(listener.Close)
	return &server{t: t, url: listener.URL, db: db, api: api, guard: guards}
}

type answer struct {
	status int
	header http.Header
	body   string
}

// do sends a request with headers given as names and values.
func (s *server) do(method, path string, body []byte, headers ...string) answer {
	s.t.Helper()
	ctx, cancel := context.WithTimeout(s.t.Context(), time.Minute)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, s.url+path, bytes.NewReader(body))
	require.NoError(s.t, err)
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	response, err := http.DefaultClient.Do(request)
	require.NoError(s.t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	require.NoError(s.t, err)
	return answer{response.StatusCode, response.Header, string(text)}
}

func marshal(t testing.TB, message proto.Message) []byte {
	encoded, err := proto.Marshal(message)
	require.NoError(t, err)
	return encoded
}

func (s *server) send(message proto.Message, contentType string) answer {
	s.t.Helper()
	body := snappy.Encode(nil, marshal(s.t, message))
	return s.do(http.MethodPost, "/api/v1/write", body, "Content-Type", contentType, "Content-Encoding", "snappy")
}

func (s *server) write(series ...prompb.TimeSeries) {
	s.t.Helper()
	got := s.send(&prompb.WriteRequest{Timeseries: series}, httpio.ProtobufType)
	require.Equal(s.t, http.StatusNoContent, got.status, got.body)
}

// form posts parameters, given as names and values, to the HTTP API.
func (s *server) form(path string, parameters ...string) answer {
	s.t.Helper()
	values := url.Values{}
	for i := 0; i < len(parameters); i += 2 {
		values.Add(parameters[i], parameters[i+1])
	}
	return s.do(http.MethodPost, "/api/v1/"+path, []byte(values.Encode()), "Content-Type", "application/x-www-form-urlencoded")
}

// data returns the data of a successful call.
func (s *server) data(path string, parameters ...string) string {
	s.t.Helper()
	got := s.form(path, parameters...)
	require.Equal(s.t, http.StatusOK, got.status, got.body)
	var envelope struct {
		Status string
		Data   json.RawMessage
	}
	require.NoError(s.t, json.Unmarshal([]byte(got.body), &envelope), got.body)
	require.Equal(s.t, "success", envelope.Status)
	return string(envelope.Data)
}

// series has a sample every 15 s from base. Its labels are "metric name=value ...".
func series(description string, values ...float64) prompb.TimeSeries {
	words := strings.Fields(description)
	pairs := []string{model.MetricNameLabel, words[0]}
	for _, word := range words[1:] {
		name, value, _ := strings.Cut(word, "=")
		pairs = append(pairs, name, value)
	}
	s := prompb.TimeSeries{Labels: prompb.FromLabels(labels.FromStrings(pairs...), nil)}
	for i, v := range values {
		s.Samples = append(s.Samples, prompb.Sample{Timestamp: base + int64(i)*15_000, Value: v})
	}
	return s
}
