package adapter_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/adapter"
	"github.com/promtsd/promtsd/adapter/adaptertest"
)

func TestEachAPIKeepsItsOwnVersionedPaths(t *testing.T) {
	s := adaptertest.Start(t)
	status, reply := s.Do(t, http.MethodPost, "/api/v1/put", `{"metric":"m","timestamp":1700000000,"value":1,"tags":{"a":"b"}}`)
	require.Equal(t, http.StatusNoContent, status, reply)
	const notFound, badMethod = `{"status":"error","errorType":"not_found"`, `{"status":"error","errorType":"bad_data"`
	for _, c := range []struct {
		request string
		status  int
		reply   string
	}{
		{"GET /api/v1/write", 200, "remote write"},
		{"HEAD /api/v1/write", 200, ""},
		{"GET /api/v1/no_such_path", 404, notFound},
		{"GET /api/v1/", 404, notFound},
		{"POST /api/v1/status/nothing", 404, notFound},
		{"PUT /api/v1/write", 405, "takes GET, POST, not PUT"},
		{"GET /api/v1/read", 405, badMethod},
		{"DELETE /api/v1/series", 405, badMethod},
		{"DELETE /api/v1/query", 405, badMethod},
		{"DELETE /api/v1/query?start=1&m=sum:m", 403, `{"error":{"code":403`},
		{"GET /api/v1/suggest?type=metrics", 200, `["m"]`},
		{"GET /api/v1/Aggregators", 200, `"sum"`},
		{"GET /api/v1/query/last?timeseries=m", 200, "["},
		{"GET /api/v1/put", 405, `{"error":{"code":405`},
		{"GET /api/v1/tree", 501, `{"error":{"code":501`},
		{"GET /api/no_such_path", 404, `{"error":{"code":404`},
	} {
		method, path, _ := strings.Cut(c.request, " ")
		status, reply := s.Do(t, method, path, "")
		require.Equal(t, c.status, status, c.request)
		require.Contains(t, reply, c.reply, c.request)
	}
}

func TestPreflightsAreAnsweredOnBothAPIs(t *testing.T) {
	s := adaptertest.Start(t, func(o *adapter.Options) { o.Site.CORSDomains = []string{"https://dash.example"} })
	for _, path := range []string{"/api/query", "/api/v1/query", "/debug/pprof/"} {
		status, reply := s.Do(t, http.MethodOptions, path, "", "Origin: https://dash.example",
			"Access-Control-Request-Method: POST")
		require.Equal(t, http.StatusNoContent, status, reply)
		status, _ = s.Do(t, http.MethodOptions, path, "", "Origin: https://other.example", "Access-Control-Request-Method: POST")
		require.Equal(t, http.StatusForbidden, status)
	}
}
