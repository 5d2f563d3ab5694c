package access

import (
	"testing"

	"github.com/stretchr/testify/require"
)

const (
	dashboard = "Origin: https://dash.example"
	elsewhere = "Sec-Fetch-Site: cross-site"
)

func allowing(t *testing.T, pattern string) Options {
	var options Options
	require.NoError(t, options.CORSOrigin.Set(pattern))
	return options
}

func TestNoOriginIsAllowedByDefault(t *testing.T) {
	for _, request := range []string{"POST http://localhost/api/v1/query", "OPTIONS http://localhost/api/query"} {
		denial, header := check(New(Options{}), request, dashboard)
		require.NotNil(t, denial, request)
		require.Contains(t, denial.Message, "--web.cors.origin")
		require.Contains(t, denial.Message, "https://dash.example")
		require.Empty(t, header)
	}
}

func TestANamedOriginMayDoEverything(t *testing.T) {
	for _, options := range []Options{
		allowing(t, `https://dash\.example|null`),
		{CORSDomains: []string{"http://a.example", "HTTPS://Dash.Example"}},
	} {
		g := New(options)
		denial, header := check(g, "POST http://localhost/api/put", dashboard, elsewhere)
		require.Nil(t, denial)
		require.Equal(t, "https://dash.example", header.Get("Access-Control-Allow-Origin"))
		require.Equal(t, "Origin", header.Get("Vary"))
		require.Empty(t, header.Get("Access-Control-Allow-Credentials"))
		require.Empty(t, verdict(g, "POST http://tsdb.example/api/v1/query", dashboard, "Connection: keep-alive"),
			"a proxy that rewrites Host and keeps Origin")

		for _, origin := range []string{
			"https://dash.example.other.example", "http://dash.example", "xhttps://dash.example", "null",
		} {
			denial, header = check(g, "POST http://localhost/api/put", "Origin: "+origin, elsewhere)
			require.NotNil(t, denial, origin)
			require.Empty(t, header.Get("Access-Control-Allow-Origin"), origin)
		}
	}
}

func TestAWildcardOnlyQueries(t *testing.T) {
	for _, options := range []Options{allowing(t, ".*"), allowing(t, "https://.+"), {CORSDomains: []string{"*"}}} {
		g := New(options)
		for request, want := range map[string]string{
			"POST http://localhost/api/v1/query_range":                      "",
			"GET http://localhost/api/v1/label/job/values":                  "",
			"POST http://localhost/api/query":                               "",
			"GET http://localhost/api/annotation":                           "",
			"POST http://localhost/api/annotation":                          "cross_site",
			"GET http://localhost/api/annotation?method_override=delete":    "cross_site",
			"DELETE http://localhost/api/query":                             "cross_site",
			"POST http://localhost/api/put":                                 "cross_site",
			"POST http://localhost/api/v1/write":                            "cross_site",
			"GET http://localhost/api/uid/assign?metric=m":                  "cross_site",
			"POST http://localhost/api/v1/admin/tsdb/delete_series?match=m": "cross_site",
			"POST http://localhost/-/reload":                                "cross_site",
			"GET http://localhost/debug/pprof/":                             "cross_site",
		} {
			require.Equal(t, want, verdict(g, request, dashboard, elsewhere), request)
		}
		require.Equal(t, "cross_site",
			verdict(g, "OPTIONS http://localhost/api/put", dashboard, "Access-Control-Request-Method: POST"))
		require.Equal(t, "unknown_host", verdict(g, "POST http://dash.example/api/query", dashboard, "Connection: keep-alive"))

		options.AdminAPI = true
		g = New(options)
		require.Empty(t, verdict(g, "GET http://localhost/api/query", dashboard, elsewhere))
		for _, path := range []string{"/api/query", "/api/v1/query/", "/api/query/x", "/API/query"} {
			denial, _ := check(g, "POST http://localhost"+path, dashboard, elsewhere)
			require.NotNil(t, denial, "the body of %s may ask for deletion", path)
			require.Contains(t, denial.Message, "wildcard")
		}
	}
}

func TestOnlyThePreflightNeedsNoPassword(t *testing.T) {
	g := New(allowing(t, `https://dash\.example`))
	require.NoError(t, g.Load(usersFile(t, "secret"), ""))
	denial, header := check(g, "OPTIONS http://localhost/api/query", dashboard,
		"Access-Control-Request-Method: POST", "Access-Control-Request-Headers: authorization,content-type")
	require.Nil(t, denial)
	require.Equal(t, "authorization,content-type", header.Get("Access-Control-Allow-Headers"))
	require.Contains(t, header.Get("Access-Control-Allow-Methods"), "POST")

	denial, header = check(g, "POST http://localhost/api/query", dashboard)
	require.Equal(t, "password", denial.Reason)
	require.NotEmpty(t, header.Get("Access-Control-Allow-Origin"), "the page can read why")
	require.Equal(t, "password", verdict(g, "OPTIONS http://localhost/api/query"))
}

func TestBadOriginPatterns(t *testing.T) {
	for _, pattern := range []string{"*", "a)|(b", `\Qa`} {
		require.ErrorContains(t, new(OriginPattern).Set(pattern), "--web.cors.origin", pattern)
	}
}
