package tsdquery

import (
	"cmp"
	"encoding/json"
	"math"
	"slices"
	"time"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/labels"
)

// maxParts bounds the sub-queries of a request, and their filters in all.
const maxParts = 10_000

// window is the range that was asked for, inclusive, and the whole hours from
// scanStart up to scanEnd that stock reads for it. Points in the margin take
// part in interpolation, in rates and in the choice of tags.
type window struct {
	start, end         int64
	scanStart, scanEnd int64
}

// newWindow works in whole seconds, as stock does. interval is 0 without downsampling.
func newWindow(start, end, interval int64) window {
	const hourSeconds = hour / second
	from := start / second
	past := end/second + 1
	if interval > 0 {
		from -= from * second % interval / second
		past += (interval-past*second%interval)/second - 1
	}
	return window{start: start, end: end, scanStart: from / hourSeconds * hour, scanEnd: (past/hourSeconds + 1) * hour}
}

// plan is a checked sub-query.
type plan struct {
	SubQuery
	window
	conditions
	index       int
	aggregator  aggregator
	downsampler *downsampler // nil for none
	rate        *RateOptions // nil for none
	groupBy     []string
}

// plan checks a request, and returns a plan for each distinct sub-query.
func (r *Request) plan(functions map[string]aggregator, now time.Time) ([]*plan, error) {
	filters := 0
	for _, q := range r.Queries {
		filters += len(q.Filters)
	}
	switch {
	case r.Start == "":
		return nil, invalid("Missing start time")
	case len(r.Queries) == 0:
		return nil, invalid("Missing queries")
	case max(len(r.Queries), filters) > maxParts:
		return nil, invalid("A request may have at most %d sub queries, and as many filters in all", maxParts)
	}
	zone, err := loadZone(r.Timezone, time.UTC)
	if err != nil {
		return nil, err
	}
	if r.Timezone != "" {
		now = now.In(zone)
	}
	start, end, err := ParseRange(string(r.Start), string(r.End), now)
	if err != nil {
		return nil, err
	}
	if end <= start {
		return nil, invalid("End time [%d] must be greater than the start time [%d]", end, start)
	}
	var plans []*plan
	seen := map[string]bool{}
	for _, q := range r.Queries {
		identity, _ := json.Marshal(q)
		if seen[string(identity)] {
			continue
		}
		seen[string(identity)] = true
		if bool(r.Delete) && q.Metric != "" && len(q.TSUIDs) > 0 {
			return nil, invalid("A sub query that deletes takes metric or tsuids, not both")
		}
		p := &plan{SubQuery: q, index: len(plans), window: newWindow(start, end, 0)}
		if q.Downsample != "" {
			p.downsampler, err = parseDownsample(q.Downsample, functions, bool(r.UseCalendar), zone)
			if err != nil {
				return nil, err
			}
			p.window = newWindow(start, end, p.downsampler.millis)
		}
		if err := p.compile(functions); err != nil {
			return nil, err
		}
		plans = append(plans, p)
	}
	return plans, nil
}

// ParseRange reads a start, and an end that is now if it is empty.
func ParseRange(startText, endText string, now time.Time) (start, end int64, err error) {
	start, err = ParseTime(startText, now)
	if err != nil {
		return 0, 0, err
	}
	end, err = ParseTime(cmp.Or(endText, "now"), now)
	return start, end, err
}

// compile turns the names and filters of the sub-query into functions and matchers.
func (p *plan) compile(functions map[string]aggregator) error {
	function, known := functions[p.Aggregator]
	switch {
	case p.Aggregator == "":
		return invalid("Missing the aggregation function")
	case !known:
		return invalid("No such aggregation function: %s", p.Aggregator)
	case p.Metric == "" && len(p.TSUIDs) == 0:
		return invalid("Missing the metric or tsuids, provide at least one")
	}
	p.aggregator = function
	if p.Rate {
		p.rate = cmp.Or(p.RateOptions, &RateOptions{CounterMax: math.MaxInt64})
		p.aggregator.gap = gapPrevious // Rates are held, whatever the aggregator.
	}
	keys := map[string]bool{}
	for _, filter := range p.Filters {
		if err := p.add(filter); err != nil {
			return err
		}
		keys[filter.Key] = true
		if bool(filter.GroupBy) && !slices.Contains(p.groupBy, filter.Key) {
			p.groupBy = append(p.groupBy, filter.Key)
		}
	}
	if p.ExplicitTags {
		p.labelCount = len(keys) + 1
	}
	if len(p.TSUIDs) == 0 {
		name := labels.MustNewMatcher(labels.MatchEqual, model.MetricNameLabel, p.Metric)
		p.matchers = slices.Insert(p.matchers, 0, name)
		return nil
	}
	// Filters narrow a list of TSUIDs. As in stock, they do not group it.
	p.checks = p.matchers
	p.matchers = nil
	p.groupBy = nil
	if len(keys) == 0 {
		p.labelCount = 0 // A TSUID already names all of its tags.
	}
	return nil
}
