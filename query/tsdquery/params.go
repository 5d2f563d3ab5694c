package tsdquery

import (
	"cmp"
	"math"
	"net/url"
	"strconv"
	"strings"
)

// Last returns the last value of a parameter, which is the one that counts.
func Last(params url.Values, name string) string {
	if values := params[name]; len(values) > 0 {
		return values[len(values)-1]
	}
	return ""
}

// Switch reads a flag that is on by its presence, unless its value says false.
func Switch(params url.Values, name string) Flag {
	on, err := strconv.ParseBool(Last(params, name))
	return Flag(params.Has(name) && (on || err != nil))
}

// ParseParams reads the GET form of a request. Here a metric's name may hold
// colons, so a word that is no option begins the name, where stock would skip it.
// Of a word that only begins like an option, isMetric decides.
func ParseParams(params url.Values, isMetric func(name string) bool) (*Request, error) {
	flag := func(name string) Flag { return Flag(params.Has(name)) }
	r := &Request{
		Start: Text(Last(params, "start")), End: Text(Last(params, "end")),
		Millis: flag("ms"), ShowTSUIDs: flag("show_tsuids"), ShowQuery: flag("show_query"),
		ShowStats: flag("show_stats"), ShowSummary: flag("show_summary"),
		NoAnnotations: flag("no_annotations"), GlobalAnnotations: flag("global_annotations"),
		Arrays:      params.Has("arrays"),
		Timezone:    cmp.Or(Last(params, "timezone"), Last(params, "tz")),
		UseCalendar: Switch(params, "use_calendar") || Switch(params, "useCalendar"),
	}
	if r.Start == "" {
		return nil, invalid("Missing parameter <code>start</code>")
	}
	for _, name := range []string{"tsuid", "m"} {
		for _, text := range params[name] {
			q, target, err := parseOptions(text, isMetric)
			if err != nil {
				return nil, err
			}
			if name == "m" {
				q.Metric, q.Filters, err = parseSeries(target)
			} else {
				q.TSUIDs = strings.Split(target, ",")
			}
			if err != nil {
				return nil, err
			}
			r.Queries = append(r.Queries, q)
		}
	}
	if len(r.Queries) == 0 {
		return nil, invalid("Missing sub queries")
	}
	return r, nil
}

// splitOutside cuts text at each separator that is outside any parentheses or braces.
func splitOutside(text string, separator byte) []string {
	var parts []string
	start, depth := 0, 0
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '\\':
			i++
		case c == '(' || c == '{':
			depth++
		case c == ')' || c == '}':
			depth--
		case c == separator && depth <= 0:
			parts = append(parts, text[start:i])
			start = i + 1
		}
	}
	return append(parts, text[start:])
}

// maxQueryParts bounds the look-ups that one sub-query can ask of isMetric.
const maxQueryParts = 16

// parseOptions reads "aggregator:option:...:target", and returns the target unread.
func parseOptions(text string, isMetric func(string) bool) (q SubQuery, target string, err error) {
	parts := splitOutside(text, ':')
	if len(parts) < 2 {
		return q, "", invalid("Invalid parameter m=%s (not enough :-separated parts)", text)
	}
	if len(parts) > maxQueryParts {
		return q, "", invalid("Invalid parameter m=%s (too many :-separated parts)", text)
	}
	q.Aggregator = parts[0]
	parts = parts[1:]
	for ; len(parts) > 1 && err == nil; parts = parts[1:] {
		option := strings.ToLower(parts[0])
		rest := strings.Join(parts, ":")
		name, _, _ := strings.Cut(rest, "{")
		switch {
		case startsWithDigit(option):
			q.Downsample = parts[0]
		case option == "explicit_tags":
			q.ExplicitTags = true
		case strings.HasPrefix(option, "rate{"):
			q.Rate = true
			q.RateOptions, err = parseRateOptions(option)
		case option != "rate" && isMetric(name):
			return q, rest, nil
		case strings.HasPrefix(option, "rate"):
			q.Rate = true
		case strings.HasPrefix(option, "percentiles"), strings.HasPrefix(option, "show-histogram-buckets"):
			err = invalid("The option %s is not supported: promtsd does not read OpenTSDB's histograms", parts[0])
		case strings.HasPrefix(option, "pre-agg"):
			q.PreAggregate = true
		case strings.HasPrefix(option, "rollup_"):
			q.RollupUsage = parts[0]
		case option != "":
			return q, rest, nil
		}
	}
	return q, parts[0], err
}

func startsWithDigit(text string) bool { return text != "" && '0' <= text[0] && text[0] <= '9' }

// parseRateOptions reads "rate{counter[,max[,reset]]}", where any slot may be empty.
func parseRateOptions(text string) (*RateOptions, error) {
	inner, closed := strings.CutSuffix(strings.TrimPrefix(text, "rate{"), "}")
	slots := strings.Split(inner, ",")
	if !closed || len(slots) > 3 {
		return nil, invalid("Invalid rate options specification: %s: want rate{counter[,max[,reset]]}", text)
	}
	slots = append(slots, "", "")
	counterMax, err := parseCounterValue("Max", slots[1], math.MaxInt64)
	if err != nil {
		return nil, err
	}
	resetValue, err := parseCounterValue("Reset", slots[2], 0)
	if err != nil {
		return nil, err
	}
	return &RateOptions{
		Counter:    Flag(strings.HasSuffix(slots[0], "counter")),
		DropResets: slots[0] == "dropcounter",
		CounterMax: counterMax,
		ResetValue: resetValue,
	}, nil
}

func parseCounterValue(name, text string, fallback Integer) (Integer, error) {
	if text == "" {
		return fallback, nil
	}
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		return 0, invalid("%s value of counter was not a number, received '%s'", name, text)
	}
	return Integer(n), nil
}

// Pair is a tag key with a value or a pattern.
type Pair struct {
	Key   string `json:"key"`
	Value string `json:"value"`
}

// SplitSeries reads "metric{k=v,...}{k=v,...}" into the pairs of each set of braces.
func SplitSeries(text string) (metric string, sets [][]Pair, err error) {
	metric, rest, braced := strings.Cut(text, "{")
	if !braced {
		return metric, nil, nil
	}
	inner, closed := strings.CutSuffix(rest, "}")
	if !closed {
		return "", nil, invalid("Missing '}' at the end of: %s", text)
	}
	for _, set := range strings.SplitN(inner, "}{", 2) {
		var pairs []Pair
		for _, pair := range splitOutside(set, ',') {
			if key, value, ok := strings.Cut(pair, "="); ok {
				pairs = append(pairs, Pair{Key: key, Value: value})
			} else if pair != "" {
				return "", nil, invalid("When parsing tag '%s': invalid tag: want key=value", pair)
			}
		}
		sets = append(sets, pairs)
	}
	return metric, sets, nil
}

// parseSeries reads a metric and its filters. Those in the first braces also group.
func parseSeries(text string) (string, []Filter, error) {
	metric, sets, err := SplitSeries(text)
	var filters []Filter
	for i, pairs := range sets {
		for _, pair := range pairs {
			filter, err := shorthandFilter(pair.Key, pair.Value, i == 0)
			if err != nil {
				return "", nil, err
			}
			filters = append(filters, filter)
		}
	}
	return metric, filters, err
}
