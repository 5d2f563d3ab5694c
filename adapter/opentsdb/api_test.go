package opentsdb_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/adapter"
	"github.com/promtsd/promtsd/adapter/adaptertest"
)

func withAdminAPI(o *adapter.Options) { o.AdminAPI = true }

// requireLike matches text against a pattern in which ... is anything.
func requireLike(t *testing.T, pattern, text string, about ...any) {
	t.Helper()
	require.Regexp(t, "(?s)^"+strings.ReplaceAll(regexp.QuoteMeta(pattern), `\.\.\.`, ".*")+"$", text, about...)
}

func TestScript(t *testing.T) {
	script, err := os.ReadFile("testdata/api.txt")
	require.NoError(t, err)
	for _, section := range strings.Split(string(script), "\n== ")[1:] {
		lines := strings.Split(strings.TrimSpace(section), "\n")
		t.Run(lines[0], func(t *testing.T) {
			s := adaptertest.Start(t, withAdminAPI)
			for i := 1; i < len(lines); i++ {
				if strings.HasPrefix(lines[i], "put ") {
					require.Empty(t, converse(t, s, lines[i]+"\n"))
					continue
				}
				request := strings.SplitN(lines[i]+" ", " ", 3)
				status, body := s.Do(t, request[0], request[1], strings.TrimSpace(request[2]))
				i++
				requireLike(t, lines[i], strings.TrimSpace(fmt.Sprint("> ", status, " ", body)), lines[i-1])
			}
		})
	}
}

func TestDeletingNeedsTheAdminAPI(t *testing.T) {
	s := adaptertest.Start(t)
	converse(t, s, "put m 1700000000 1 a=b\n")
	for _, request := range [][3]string{
		{http.MethodDelete, "/api/query?start=1&m=sum:m"},
		{http.MethodGet, "/api/query?start=1&m=sum:m&method_override=delete"},
		{http.MethodPost, "/api/query", `{"start":1,"delete":true,"queries":[{"aggregator":"sum","metric":"m"}]}`},
		{http.MethodDelete, "/api/annotation/bulk?start_time=1&global"},
		{http.MethodPost, "/api/promtsd/take-over"},
	} {
		status, body := s.Do(t, request[0], request[1], request[2])
		require.Equal(t, http.StatusForbidden, status, request)
		require.Contains(t, body, "--web.enable-admin-api")
	}
	require.Equal(t, `{"1700000000":1}`, dps(t, s, "sum:m"))
}

// dps returns the points of a query's first result.
func dps(t require.TestingT, s *adaptertest.Server, m string) string {
	response, err := s.Client.Get(s.URL + "/api/query?start=1&m=" + m)
	require.NoError(t, err)
	defer response.Body.Close()
	var results []struct{ DPS json.RawMessage }
	require.NoError(t, json.NewDecoder(response.Body).Decode(&results))
	require.NotEmpty(t, results)
	return string(results[0].DPS)
}

func TestPutFollowsTheCharset(t *testing.T) {
	s := adaptertest.Start(t)
	point := func(name string) string { return `{"metric":"` + name + `","timestamp":1700000000,"value":1}` }
	status, _ := s.Do(t, http.MethodPost, "/api/put", point("caf\xe9"), "Content-Type: text/plain; charset=ISO-8859-1")
	require.Equal(t, http.StatusNoContent, status)
	status, _ = s.Do(t, http.MethodPost, "/api/put", "\ufeff"+point("thé"))
	require.Equal(t, http.StatusNoContent, status)
	status, body := s.Do(t, http.MethodPost, "/api/put", point("caf\xe8"), "Content-Type: application/json; charset=utf-8")
	require.Equal(t, http.StatusBadRequest, status)
	require.Contains(t, body, "UTF-8")
	require.Equal(t, `["café","thé"]`, s.Get(t, "/api/suggest?type=metrics"))
}

func TestSeriesAnnotationsSurviveAFlush(t *testing.T) {
	s := adaptertest.Start(t)
	converse(t, s, "put m 1700000000 1 a=b\n")
	tsuid := regexp.MustCompile(`"tsuids":\["(\w+)"`).FindStringSubmatch(s.Get(t, "/api/query?start=1&m=sum:m&show_tsuids"))[1]
	status, note := s.Do(t, http.MethodPost, "/api/annotation", `{"startTime":1700000001,"notes":"kept","tsuid":"`+tsuid+`"}`)
	require.Equal(t, http.StatusOK, status)
	for value := range 3 {
		require.Contains(t, s.Get(t, "/api/query?start=1&m=sum:m"), `"annotations":[`+note+`]`)
		converse(t, s, fmt.Sprint("put m 1700000000 ", value, " a=b\n"))
		require.NoError(t, s.DB.Flush(t.Context()))
	}
	require.NotContains(t, s.Get(t, "/api/query?start=1&m=sum:m&no_annotations"), "kept")
}

// TestLargeReplies crosses the sizes at which work and output are cut in pieces.
func TestLargeReplies(t *testing.T) {
	s := adaptertest.Start(t)
	const series, points = 20, 10_000
	var lines strings.Builder
	for i := range series * points {
		fmt.Fprintf(&lines, "put m %d %d n=%d\n", 1700000000+i/series, i/series, i%series)
	}
	require.Empty(t, converse(t, s, lines.String()))
	var results []struct{ DPS [][2]int }
	require.NoError(t, json.Unmarshal([]byte(s.Get(t, "/api/query?start=1&arrays&m=sum:m&m=none:m")), &results))
	require.Len(t, results, 1+series)
	for i, result := range results {
		want := make([][2]int, points)
		for j := range want {
			want[j] = [2]int{1700000000 + j, j}
			if i == 0 {
				want[j][1] *= series
			}
		}
		require.True(t, slices.Equal(want, result.DPS), "result %d", i)
	}
}

func TestAnUnknownNameWithColonsIsNotTakenForItsLastWord(t *testing.T) {
	s := adaptertest.Start(t, withAdminAPI)
	s.MustPut(t, adaptertest.Point{Metric: "up", Timestamp: 1700000000, Value: 1})
	for _, call := range [][2]string{
		{http.MethodGet, "job:up"}, {http.MethodDelete, "job:up"}, {http.MethodDelete, "rate5m:up"},
	} {
		status, reply := s.Do(t, call[0], "/api/query?start=1&m=sum:"+call[1], "")
		require.Equal(t, http.StatusBadRequest, status, reply)
		require.Contains(t, reply, call[1])
	}
	require.Contains(t, s.Get(t, "/api/query?start=1&m=sum:up"), "1700000000")
}

func TestFiltersNarrowTSUIDs(t *testing.T) {
	s := adaptertest.Start(t, withAdminAPI)
	converse(t, s, "put m 1700000000 1 host=a\nput m 1700000000 2 host=b\n")
	both := regexp.MustCompile(`"tsuids":\[.*?\]`).FindString(s.Get(t, "/api/query?start=1&m=sum:m&show_tsuids"))
	request := `{"start":1,"delete":true,"queries":[{"aggregator":"sum","tags":{"host":"a"},` + both + `}]}`
	status, body := s.Do(t, http.MethodPost, "/api/query", request)
	require.Equal(t, http.StatusOK, status, body)
	require.Equal(t, `{"1700000000":2}`, dps(t, s, "sum:m"))
}
