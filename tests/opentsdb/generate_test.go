//go:build integration

package opentsdb

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/promtsd/promtsd/query/tsdquery"
)

// generator makes random data and random queries. It avoids only what
// docs/opentsdb-differences.md lists.
type generator struct {
	*rand.Rand
	tsuids map[string][]string
}

func pick[T any](g generator, choices ...T) T { return choices[g.IntN(len(choices))] }

func (g generator) chance(percent int) bool { return g.IntN(100) < percent }

// metricSpan is how many seconds each metric's points cover.
func metricSpan(metric string) int {
	if metric == "seasons" {
		return 100 * 86400
	}
	return 5 * 3600
}

func metrics() []string { return []string{"integers", "floats", "mixed", "counters", "seasons"} }

// lines returns series that start, stop and pause at random, and whose tags vary.
func (g generator) lines(metric string) (lines []string) {
	span := metricSpan(metric)
	for _, tags := range []string{
		"host=web01 dc=east", "host=web02 dc=east", "host=WEB03 dc=west", "host=db01 dc=west rack=r1",
		"host=db02 dc=west rack=r2", "host=web01 dc=west rack=r1", "host=db01", "dc=east rack=r2",
	} {
		from, to := 0, span
		if g.chance(40) {
			from, to = g.IntN(span/2), span/2+g.IntN(span/2)
		}
		regular, counter := g.chance(50), g.IntN(1000)
		for at := from; at < to; {
			timestamp := strconv.Itoa(epoch + at)
			if (metric == "floats" || metric == "mixed") && !regular && g.chance(60) {
				timestamp += fmt.Sprintf("%03d", g.IntN(1000))
			}
			value := strconv.Itoa(g.IntN(2000) - 500)
			switch {
			case metric == "counters":
				counter = (counter + g.IntN(3000)) % 65536
				value = strconv.Itoa(counter)
			case metric == "floats", metric == "seasons", metric == "mixed" && g.chance(5):
				value = strconv.FormatFloat(g.NormFloat64()*100, 'f', 1+g.IntN(12), 64)
			}
			lines = append(lines, strings.Join([]string{metric, timestamp, value, tags}, " "))
			switch {
			case g.chance(2):
				at += span / 4
			case regular:
				at += span / 60
			default:
				at += 1 + g.IntN(span/30)
			}
		}
	}
	return lines
}

func (g generator) filter(key string) tsdquery.Filter {
	values := map[string][]string{
		"host": {"web01", "web02", "WEB03", "db01", "db02"}, "dc": {"east", "west"}, "rack": {"r1", "r2"},
	}[key]
	value := pick(g, values...)
	f := tsdquery.Filter{Key: key, GroupBy: tsdquery.Flag(g.chance(50))}
	f.Type = pick(g, "literal_or", "literal_or", "iliteral_or", "not_literal_or", "not_iliteral_or", "wildcard",
		"wildcard", "iwildcard", "regexp")
	switch {
	case f.Type == "regexp":
		value = pick(g, "^"+value[:1], value[1:]+"$", "[0-9]", "e.*t", "^(?!"+value+")", "(?i)^w", "1|east")
	case strings.HasSuffix(f.Type, "wildcard"):
		value = pick(g, "*", "*", value[:1]+"*", "*"+value[len(value)-1:], "*"+value[1:2]+"*")
	case g.chance(50):
		value += "|" + pick(g, values...)
	}
	if f.Type != "literal_or" && f.Type != "regexp" && g.chance(30) {
		value = strings.ToUpper(value)
	}
	f.Filter = tsdquery.Text(value)
	return f
}

// function picks an aggregator. work in stock only on integers.
func (g generator) function(integers bool) string {
	for {
		name := pick(g, tsdquery.Aggregators()...)
		percentile := strings.HasPrefix(name, "ep") || name[0] == 'p' && name != "pfsum"
		if name != "none" && (integers || !strings.HasPrefix(name, "ep")) && (!percentile || g.chance(50)) {
			return name
		}
	}
}

func (g generator) subQuery(metric string) tsdquery.SubQuery {
	q := tsdquery.SubQuery{Metric: metric}
	if g.chance(55) {
		interval := pick(g, "0all", "45s", "1m", "5m", "7m", "30m", "1h", "2h", "90000ms", "5mc", "7mc", "1hc", "2hc",
			"30sc", "1d")
		if metric == "seasons" {
			interval = pick(g, "0all", "6h", "1d", "1w", "1n", "1dc", "3dc", "1wc", "2wc", "1nc", "2nc", "1yc", "12hc")
		}
		q.Downsample = interval + "-" + g.function(false) + pick(g, "", "", "", "-", "-none", "-zero", "-nan", "-null")
	}
	q.Rate = tsdquery.Flag(g.chance(30))
	if bool(q.Rate) && g.chance(70) {
		q.RateOptions = &tsdquery.RateOptions{
			Counter: true, DropResets: tsdquery.Flag(g.chance(30)),
			CounterMax: pick[tsdquery.Integer](g, 65535, 1<<63-1), ResetValue: pick[tsdquery.Integer](g, 0, 0, 10),
		}
	}
	q.Aggregator = g.function((metric == "integers" || metric == "counters") && q.Downsample == "" && !bool(q.Rate))
	if g.chance(10) {
		q.Aggregator = "none"
	}
	if g.chance(8) {
		q.Metric, q.TSUIDs = "", []string{pick(g, g.tsuids[metric]...), pick(g, g.tsuids[metric]...)}
		return q
	}
	for _, key := range []string{"host", "dc", "rack"} {
		if g.chance(35) {
			q.Filters = append(q.Filters, g.filter(key))
		}
	}
	// With no filter, stock takes no notice of explicitTags.
	q.ExplicitTags = tsdquery.Flag(g.chance(12) && len(q.Filters) > 0)
	return q
}

func (g generator) request() tsdquery.Request {
	metric := pick(g, metrics()...)
	span := metricSpan(metric)
	start := epoch - span/10 + g.IntN(span)
	end := start + 1 + g.IntN(span)
	if g.chance(25) { // The edges of rows.
		start, end = start/3600*3600, (end/3600+1)*3600-g.IntN(3)
	}
	spell := func(t int) tsdquery.Text {
		return tsdquery.Text(strconv.Itoa(t) + pick(g, "", "", fmt.Sprintf("%03d", g.IntN(1000))))
	}
	flag := func(percent int) tsdquery.Flag { return tsdquery.Flag(g.chance(percent)) }
	r := tsdquery.Request{
		Start: spell(start), End: spell(end), Queries: []tsdquery.SubQuery{g.subQuery(metric)},
		Millis:            flag(50),
		ShowTSUIDs:        flag(30),
		ShowQuery:         flag(30),
		NoAnnotations:     flag(10),
		GlobalAnnotations: flag(30),
		Arrays:            g.chance(30),
	}
	if g.chance(40) {
		r.Timezone, r.UseCalendar = pick(g, "UTC", "America/Sao_Paulo", "Asia/Kolkata", "Pacific/Auckland"), flag(20)
		if metric == "seasons" && g.chance(50) { // Only long buckets cross a change of the clocks.
			r.Timezone = "America/New_York"
		}
	}
	second := g.subQuery(metric)
	hasRate := bool(second.Rate || r.Queries[0].Rate)
	if g.chance(15) && !hasRate && second.Aggregator != r.Queries[0].Aggregator {
		r.Queries = append(r.Queries, second)
	}
	return r
}

// call is a request as it goes over HTTP.
type call struct{ method, path, body string }

func asPost(r tsdquery.Request) call {
	body, _ := json.Marshal(r)
	if r.Arrays {
		return call{http.MethodPost, "/api/query?arrays", string(body)}
	}
	return call{http.MethodPost, "/api/query", string(body)}
}

// asGet spells a request in the URL, where stock can read it there.
func asGet(r tsdquery.Request) call {
	if r.Timezone != "" {
		return asPost(r)
	}
	params := url.Values{"start": {string(r.Start)}, "end": {string(r.End)}}
	for name, set := range map[string]tsdquery.Flag{
		"ms": r.Millis, "show_tsuids": r.ShowTSUIDs, "show_query": r.ShowQuery, "arrays": tsdquery.Flag(r.Arrays),
		"no_annotations": r.NoAnnotations, "global_annotations": r.GlobalAnnotations,
	} {
		if set {
			params.Set(name, "")
		}
	}
	for _, q := range r.Queries {
		parts := []string{q.Aggregator, q.Downsample}
		if o := q.RateOptions; o != nil {
			parts = append(parts, fmt.Sprintf("rate{%s,%d,%d}",
				map[tsdquery.Flag]string{false: "counter", true: "dropcounter"}[o.DropResets], o.CounterMax, o.ResetValue))
		} else if q.Rate {
			parts = append(parts, "rate")
		}
		if q.ExplicitTags {
			parts = append(parts, "explicit_tags")
		}
		sets := map[tsdquery.Flag][]string{}
		for _, f := range q.Filters {
			sets[f.GroupBy] = append(sets[f.GroupBy], fmt.Sprintf("%s=%s(%s)", f.Key, f.Type, f.Filter))
		}
		options := strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), ":")
		if len(q.TSUIDs) > 0 {
			params.Add("tsuid", options+":"+strings.Join(q.TSUIDs, ","))
		} else {
			params.Add("m", fmt.Sprintf("%s:%s{%s}{%s}",
				options, q.Metric, strings.Join(sets[true], ","), strings.Join(sets[false], ",")))
		}
	}
	return call{http.MethodGet, "/api/query?" + params.Encode(), ""}
}
