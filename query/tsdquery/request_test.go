package tsdquery

import (
	"encoding/json"
	"math"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/datadriven"
	"github.com/stretchr/testify/require"
)

// A case is the parameter m on one line, and then the same sub-query in JSON.
func TestParamsAndJSONAgree(t *testing.T) {
	datadriven.RunTest(t, "testdata/params", func(t *testing.T, data *datadriven.TestData) string {
		m, body, _ := strings.Cut(data.Input, "\n")
		request, err := ParseParams(url.Values{"start": {"1"}, "m": {m}}, func(name string) bool { return name == "job:up:sum" })
		if err != nil {
			return "error: " + err.Error()
		}
		var want SubQuery
		require.NoError(t, json.Unmarshal([]byte(body), &want), data.Pos)
		require.Equal(t, []SubQuery{want}, request.Queries, data.Pos)
		return "same"
	})
}

func TestRateOptionsDefault(t *testing.T) {
	var q SubQuery
	require.NoError(t, json.Unmarshal([]byte(`{"rateOptions":{}}`), &q))
	require.Equal(t, &RateOptions{CounterMax: math.MaxInt64}, q.RateOptions)
}

func FuzzRequest(f *testing.F) {
	f.Add("1h-ago", "sum:1dc-avg-nan:rate{counter,5,}:cpu{a=*}{b=regexp((?!x)y)}")
	f.Add("2023/11/14", `{"start":1,"queries":[{"aggregator":"sum","metric":"m","tags":{"a":"b"},"downsample":"0all-sum"}]}`)
	functions := aggregators()
	f.Fuzz(func(t *testing.T, start, text string) {
		request, err := ParseParams(url.Values{"start": {start}, "m": {text}}, func(string) bool { return false })
		if err != nil {
			request = new(Request)
			if json.Unmarshal([]byte(text), request) != nil {
				return
			}
		}
		plans, err := request.plan(functions, time.UnixMilli(1_700_000_000_000))
		if err != nil {
			require.ErrorAs(t, err, new(*RequestError))
		}
		for _, p := range plans {
			require.LessOrEqual(t, p.scanStart, p.start+second)
			require.Greater(t, p.scanEnd, p.end)
		}
	})
}
