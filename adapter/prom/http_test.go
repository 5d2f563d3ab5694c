package prom

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/prometheus/prometheus/model/histogram"
	"github.com/prometheus/prometheus/prompb"
	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/adapter/httpio"
)

func startWithData(t *testing.T) *server {
	s := start(t)
	traced := series("up job=b", 0, 0, 0)
	trace := []prompb.Label{{Name: "trace_id", Value: "abc"}}
	traced.Exemplars = []prompb.Exemplar{{Labels: trace, Value: 2, Timestamp: base + 1}}
	native := series("latency")
	native.Histograms = []prompb.Histogram{prompb.FromIntHistogram(base, &histogram.Histogram{
		Count: 2, Sum: 3.5, PositiveSpans: []histogram.Span{{Offset: 1, Length: 1}}, PositiveBuckets: []int64{2},
	})}
	s.write(series("up job=a", 1, 1.5, 1e21), traced, native, series(`sys.cpu.user host.name=<b>"`, 7))
	got := s.send(&prompb.WriteRequest{Metadata: []prompb.MetricMetadata{
		{MetricFamilyName: "up", Type: prompb.MetricMetadata_GAUGE, Help: "Is it?"},
		{MetricFamilyName: "latency", Type: prompb.MetricMetadata_HISTOGRAM, Unit: "seconds"},
	}}, httpio.ProtobufType)
	require.Equal(t, http.StatusNoContent, got.status)
	return s
}

// TestGrafanaRequests sends each request of Grafana's data source, as a form and as a URL.
func TestGrafanaRequests(t *testing.T) {
	const (
		span      = "start=1800000000&end=1800000030.5"
		a, b      = `{"__name__":"up","job":"a"}`, `{"__name__":"up","job":"b"}`
		dotted    = `{"__name__":"sys.cpu.user","host.name":"<b>\""}`
		buckets   = `[1800000000,{"count":"2","sum":"3.5","buckets":[[0,"1","2","2"]]}]`
		described = `"up":[{"type":"gauge","help":"Is it?","unit":""}]`
	)
	vector := func(result string) string { return `{"resultType":"vector","result":[` + result + `]}` }
	matrix := func(result string) string { return `{"resultType":"matrix","result":[` + result + `]}` }
	s := startWithData(t)
	for range 2 {
		for request, want := range map[string]string{
			"query?query=1%2B1&time=4":                       `{"resultType":"scalar","result":[4,"2"]}`,
			"query?query='a'&time=4.25":                      `{"resultType":"string","result":[4.25,"a"]}`,
			"query?query=sum(up)&time=1800000015&timeout=1m": vector(`{"metric":{},"value":[1800000015,"1.5"]}`),
			"query?query=sys.cpu.user&time=1800000000":       vector(`{"metric":` + dotted + `,"value":[1800000000,"7"]}`),
			"query?query={'sys.cpu.user'}&time=1800000000":   vector(`{"metric":` + dotted + `,"value":[1800000000,"7"]}`),
			"query?query=latency&time=2027-01-15T08:00:00Z": vector(
				`{"metric":{"__name__":"latency"},"histogram":` + buckets + `}`),
			"query?query=never_written": vector(``),

			"query_range?query=up{job='a'}&step=15&" + span: matrix(
				`{"metric":` + a + `,"values":[[1800000000,"1"],[1800000015,"1.5"],[1800000030,"1e+21"]]}`),
			"query_range?query=latency&step=1m&" + span: matrix(
				`{"metric":{"__name__":"latency"},"histograms":[` + buckets + `]}`),
			"query_range?query=never&step=15&" + span: matrix(``),

			"labels?limit=40000&" + span:                    `["__name__","host.name","job"]`,
			"labels?match[]=up&match[]=latency&" + span:     `["__name__","job"]`,
			"labels?start=1&end=2":                          `[]`,
			"label/__name__/values?limit=40000":             `["latency","sys.cpu.user","up"]`,
			"label/__name__/values?limit=1":                 `["latency"]`,
			"label/job/values?match[]=up{job!='a'}&" + span: `["b"]`,
			"label/U__host_2e_name/values?" + span:          `["<b>\""]`,
			"label/never/values?" + span:                    `[]`,

			"series?match[]=up&match[]={job='a'}&" + span:   `[` + a + `,` + b + `]`,
			"series?match[]={__name__!=''}&limit=2&" + span: `[{"__name__":"latency"},` + dotted + `]`,

			"metadata?limit=40000": `{"latency":[{"type":"histogram","help":"","unit":"seconds"}],` + described + `}`,
			"metadata?metric=up":   `{` + described + `}`,
			"metadata?metric=no":   `{}`,

			"query_exemplars?query=test&start=1800000000000&end=1800000030000": `[]`,
			"query_exemplars?query=rate(up[5m])&" + span: `[{"seriesLabels":` + b +
				`,"exemplars":[{"labels":{"trace_id":"abc"},"value":"2","timestamp":1800000000.001}]}]`,

			"rules?": `{"groups":[]}`,
		} {
			path, form, _ := strings.Cut(request, "?")
			posted := s.do(http.MethodPost, "/api/v1/"+path, []byte(form), "Content-Type", "application/x-www-form-urlencoded")
			require.Equal(t, http.StatusOK, posted.status, "%s: %s", request, posted.body)
			require.Equal(t, "application/json", posted.header.Get("Content-Type"))
			require.JSONEq(t, `{"status":"success","data":`+want+`}`,
				strings.Replace(posted.body, `,"warnings":["results truncated due to limit"]`, "", 1), request)
			require.Equal(t, posted.body, s.do(http.MethodGet, "/api/v1/"+request, nil).body)
		}
		require.NoError(t, s.db.Flush(t.Context()))
	}
	require.Contains(t, s.data("status/buildinfo"), `"version":"3.`)
	require.NotContains(t, s.data("status/buildinfo"), "features")
	require.Contains(t, s.form("series", "match[]", "up", "limit", "1").body, `"warnings":["results truncated due to limit"]`)
	require.Contains(t, s.form("query", "query", "rate(up[1m])", "time", "1800000030").body,
		`"infos":["PromQL info: metric might not be a counter`)
}

func TestBadCallsNameTheirFault(t *testing.T) {
	s := startWithData(t)
	for request, want := range map[string]string{
		"query?query=sum(":                                   `parameter \"query\"`,
		"query?query=1&time=NaN":                             `parameter \"time\"`,
		"query?query=1&timeout=soon":                         `parameter \"timeout\"`,
		"query?query=1&limit=-1":                             `parameter \"limit\"`,
		"query?query=" + strings.Repeat("-", 6000) + "1":     "more than 5000 tokens",
		"query?query=%zz":                                    "form is not valid",
		"query_range?query=1&start=1&end=2":                  `\"step\": it is missing`,
		"query_range?query=1&start=1&end=2&step=0.0001":      "at least a millisecond",
		"query_range?query=1&start=2&end=1&step=1":           "before the start",
		"query_range?query=1&start=-1e300&end=1e300&step=1d": "11000 points",
		"series":                    `match[]`,
		"series?match[]={job=''}":   "at least one matcher",
		"labels?match[]=rate(":      `match[]`,
		"query_exemplars?query=up{": `parameter \"query\"`,
	} {
		got := s.do(http.MethodGet, "/api/v1/"+request, nil)
		require.Equal(t, http.StatusBadRequest, got.status, request)
		require.Contains(t, got.body, `"errorType":"bad_data"`)
		require.Contains(t, got.body, want)
	}
	got := s.form("query", "query", "up + on() up", "time", "1800000000")
	require.Equal(t, http.StatusUnprocessableEntity, got.status)
	require.Equal(t, http.StatusRequestEntityTooLarge, s.form("query", "query", strings.Repeat(" ", maxFormBytes)).status)
	longSelector := `up{job=~"a|` + strings.Repeat("web-1|", 3000) + `"}`
	require.Contains(t, s.data("query", "query", longSelector, "time", "1800000000"), `"job":"a"`)
}

func TestLongRepliesAreWhole(t *testing.T) {
	s := start(t)
	var batch []prompb.TimeSeries
	for i := range 100 {
		batch = append(batch, series(fmt.Sprint("m i=", i), make([]float64, 200)...))
	}
	s.write(batch...)
	require.Equal(t, 100*200, strings.Count(s.data("query", "query", "m[1h]", "time", "1800003000"), `"0"]`))
}

func TestDeleteSeries(t *testing.T) {
	const path = "admin/tsdb/delete_series"
	s := startWithData(t)
	samples := func() string { return s.data("query", "query", "sum(count_over_time(up[1h]))", "time", "1800000030") }

	require.JSONEq(t, `{"series":1,"samples":2,"some":[{"__name__":"up","job":"a"}]}`,
		s.data(path, "match[]", `up{job="a"}`, "start", "1800000015", "dry_run", "true"))
	require.Equal(t, http.StatusBadRequest, s.form(path, "match[]", "up", "dry_run", "maybe").status)
	require.Equal(t, http.StatusBadRequest, s.form(path).status)
	require.Equal(t, http.StatusMethodNotAllowed, s.do(http.MethodGet, "/api/v1/"+path+"?match[]=up", nil).status)
	require.Contains(t, samples(), `"6"`)

	require.Equal(t, http.StatusNoContent, s.form(path, "match[]", `up{job="a"}`, "start", "1800000015").status)
	require.Contains(t, samples(), `"4"`)

	s.api.options.AdminAPI = false
	got := s.form(path, "match[]", "up")
	require.Equal(t, http.StatusForbidden, got.status)
	require.Contains(t, got.body, "--web.enable-admin-api")
	require.Contains(t, samples(), `"4"`)
}
