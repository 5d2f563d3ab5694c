package tsdquery

import (
	"encoding/json"
	"math"
	"net/url"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestParamsAndJSONAgree(t *testing.T) {
	for m, body := range map[string]string{
		"sum:1m-avg:rate{counter,,9}:explicit_tags:cpu{host=web*}{dc=a|b}": `{"aggregator":"sum","metric":"cpu","downsample":"1m-avg","rate":"true",
			"rateOptions":{"counter":true,"resetValue":"9","counterMax":null},"explicitTags":true,"refId":"A",
			"filters":[{"type":"iwildcard","tagk":"host","filter":"web*","groupBy":true},{"type":"literal_or","tagk":"dc","filter":"a|b"}]}`,
		"sum:job:up:sum{at=host:9090}":        `{"aggregator":"sum","metric":"job:up:sum","tags":{"at":"host:9090"},"filters":[]}`,
		"sum:pre-agg:cpu{}":                   `{"aggregator":"sum","metric":"cpu","preAggregate":true,"tags":{},"filters":null}`,
		`max:cpu{}{a=regexp(^(?:x=\)){1,2})}`: `{"aggregator":"max","metric":"cpu","filters":[{"type":"regexp","tagk":"a","filter":"^(?:x=\\)){1,2}"}]}`,
	} {
		request, err := ParseParams(url.Values{"start": {"1"}, "m": {m}}, func(name string) bool { return name == "job:up:sum" })
		require.NoError(t, err, m)
		var want SubQuery
		require.NoError(t, json.Unmarshal([]byte(body), &want), body)
		require.Equal(t, []SubQuery{want}, request.Queries, m)
	}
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
			if request = new(Request); json.Unmarshal([]byte(text), request) != nil {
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
