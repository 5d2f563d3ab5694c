package admin_test

import (
	"encoding/json"
	"net/http"
	"net/url"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/adapter"
	"github.com/promtsd/promtsd/adapter/adaptertest"
	"github.com/promtsd/promtsd/adapter/admin"
	"github.com/promtsd/promtsd/adapter/guard"
)

func ask[T any](t *testing.T, s *adaptertest.Server, route string) T {
	t.Helper()
	var reply admin.Reply[T]
	require.NoError(t, json.Unmarshal([]byte(s.Get(t, "/api/admin/"+route)), &reply))
	return reply.Data
}

// exploded holds 30 series of "requests", which lost 20 more, and two of "load".
func exploded(t *testing.T) *adaptertest.Server {
	s := adaptertest.Start(t, func(o *adapter.Options) { o.Limits.MaxSeriesPerMetric, o.Query.MaxSeries = 30, 5 })
	now := time.Now().Unix()
	s.MustPut(t,
		adaptertest.Point{Metric: "load", Timestamp: now, Value: 1, Tags: map[string]string{"host": "a", "zone": "z"}},
		adaptertest.Point{Metric: "load", Timestamp: now, Value: 2, Tags: map[string]string{"host": "b", "zone": "z"}})
	status, _ := s.Put(t, adaptertest.Explosion("requests", "id", 0, 50)...)
	require.Equal(t, http.StatusBadRequest, status)
	return s
}

func TestFindingTheCulprit(t *testing.T) {
	s := exploded(t)
	culprit := admin.Metric{Name: "requests", Series: 30, NewSeries: 30}
	require.Equal(t, admin.Cardinality{
		Series: 32, Metrics: 2, BySeries: []admin.Metric{culprit}, ByGrowth: []admin.Metric{culprit},
		ByUIDs: []admin.Tag{{Metric: "requests", Name: "id", NewUIDs: 31}},
	}, ask[admin.Cardinality](t, s, "cardinality?limit=1"))
	require.Equal(t, []admin.Metric{{Name: "load", Series: 2, NewSeries: 2}},
		ask[admin.Cardinality](t, s, "cardinality?search=oa").BySeries)

	require.Equal(t, []admin.Tag{{Metric: "requests", Name: "id", Values: 30, NewUIDs: 31},
		{Metric: "load", Name: "host", Values: 2, NewUIDs: 3}},
		ask[admin.Tags](t, s, "tags?limit=2").Tags)
	require.Equal(t, admin.Values{Distinct: 1, Values: []admin.Count{{Name: "z", Value: 2}}},
		ask[admin.Values](t, s, "values?metric=load&tag=zone"))

	refusal := ask[[]admin.Refusal](t, s, "refusals")[0]
	require.Equal(t, admin.Refusal{Reason: "max_series_per_metric", Metric: "requests", Sender: "127.0.0.1", Samples: 20,
		Example: refusal.Example, Last: refusal.Last}, refusal)
	require.Contains(t, refusal.Example, "id")

	values := ask[[]admin.UIDSpace](t, s, "uids")[2]
	require.EqualValues(t, 33, values.Used)
	require.EqualValues(t, 33, values.PerDay)
	require.Equal(t, float64(values.Capacity-33)/33, *values.DaysLeft)
}

func TestTSDBStatusHasPrometheusShape(t *testing.T) {
	var reply admin.Reply[map[string]json.RawMessage]
	require.NoError(t, json.Unmarshal([]byte(exploded(t).Get(t, "/api/v1/status/tsdb?limit=2")), &reply))
	require.Contains(t, string(reply.Data["headStats"]), `"numSeries":32,"numLabelPairs":35`)
	for field, want := range map[string]string{
		"seriesCountByMetricName":     `[{"name":"requests","value":30},{"name":"load","value":2}]`,
		"labelValueCountByLabelName":  `[{"name":"id","value":30},{"name":"__name__","value":2}]`,
		"memoryInBytesByLabelName":    `[{"name":"__name__","value":504},{"name":"id","value":140}]`,
		"seriesCountByLabelValuePair": `[{"name":"__name__=requests","value":30},{"name":"__name__=load","value":2}]`,
	} {
		require.JSONEq(t, want, string(reply.Data[field]), field)
	}
}

func TestSnippetsAndLimitsInForceCanBePasted(t *testing.T) {
	const awkward = "a.b: 'c'\n- (d #e"
	s := adaptertest.Start(t)
	s.MustPut(t, adaptertest.Explosion(awkward, "id", 0, 12)...)
	snippets := ask[admin.Tags](t, s, "tags?metric="+url.QueryEscape(awkward)).Snippets
	apply := func(file string) {
		limits, err := guard.ParseLimits([]byte(file), guard.DefaultLimits())
		require.NoError(t, err, file)
		s.Guard.SetLimits(limits)
	}

	apply(snippets.Cap + snippets.Drop)
	inForce := ask[admin.Status](t, s, "status").Limits
	apply(inForce)
	require.Equal(t, inForce, ask[admin.Status](t, s, "status").Limits)
	s.MustPut(t, adaptertest.Explosion(awkward, "id", 0, 100)...)
	require.Equal(t, 12, ask[admin.Cardinality](t, s, "cardinality").Series, "dropped")

	apply(snippets.Cap)
	s.Put(t, adaptertest.Explosion(awkward, "id", 0, 100)...)
	require.Equal(t, 20, ask[admin.Cardinality](t, s, "cardinality").Series, "capped")
}

func TestGraph(t *testing.T) {
	s := exploded(t)
	graph := func(query string) admin.Chart { return ask[admin.Chart](t, s, "graph?query="+url.QueryEscape(query)) }
	chart := graph("load")
	require.Equal(t, []string{`load{host="a", zone="z"}`, `load{host="b", zone="z"}`}, chart.Legend)
	require.NotContains(t, chart.SVG, "host")
	require.Contains(t, chart.SVG, "<circle", "a first sample shows, though it makes no line")
	for _, query := range []string{
		"0", "1", "-1e-300", "1e299", "time()", "(time() % 2) * 1e-320", "1e18 + time() % 200", "1 / (time() % 2)",
		"sin(vector(time())) * 9e299",
	} {
		require.NotRegexp(t, "NaN|Inf|^$", graph(query).SVG+graph(query).Note, query)
	}
	for _, query := range []string{"absent_metric", "NaN", "Inf"} {
		require.Contains(t, graph(query).Note, "no number", query)
	}
	for query, want := range map[string]string{"sum(": "parse error", "requests": "--query.max-series"} {
		status, reply := s.Do(t, http.MethodGet, "/api/admin/graph?query="+url.QueryEscape(query), "")
		require.GreaterOrEqual(t, status, http.StatusBadRequest)
		require.Contains(t, reply, want)
	}
}

func TestThePageIsEmbeddedUnderAStrictPolicy(t *testing.T) {
	s := adaptertest.Start(t)
	response, err := s.Client.Get(s.URL)
	require.NoError(t, err)
	defer response.Body.Close()
	require.Contains(t, response.Header.Get("Content-Security-Policy"), "default-src 'none'")
	require.Contains(t, s.Get(t, "/"), `src="page/app.js"`)
	require.NotEmpty(t, s.Get(t, "/page/app.js"))
}

func TestProfilesAndSnapshotsNeedTheAdminAPI(t *testing.T) {
	s := adaptertest.Start(t)
	for _, path := range []string{"/debug/pprof/heap", "/debug/pprof/profile", "/api/v1/admin/tsdb/snapshot"} {
		status, reply := s.Do(t, http.MethodPost, path, "")
		require.Equal(t, http.StatusForbidden, status)
		require.Contains(t, reply, "--web.enable-admin-api")
	}
	require.NotEmpty(t, adaptertest.Start(t, func(o *adapter.Options) { o.AdminAPI = true }).Get(t, "/debug/pprof/heap"))
}
