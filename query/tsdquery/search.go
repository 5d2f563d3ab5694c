package tsdquery

import (
	"cmp"
	"context"
	"iter"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/labels"

	"github.com/promtsd/promtsd/query"
	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/read"
)

// backwards yields ranges that cover the time from earliest to latest, newest
// first and ever longer. What is recent is then found without reading history.
func backwards(earliest, latest int64, now time.Time) iter.Seq2[int64, int64] {
	return func(yield func(start, end int64) bool) {
		start := now.UnixMilli() / hour * hour
		for span := 2 * hour; latest >= earliest; span *= 8 {
			if start = max(start, earliest); !yield(start, latest) {
				return
			}
			start, latest = start-span, start-1
		}
	}
}

// Lookup returns, in TSUID order, up to limit series (0 is any number), and
// prefers those written lately. Pairs on one key are alternatives. An empty or
// "*" metric, key or value stands for any.
func (e *Engine) Lookup(ctx context.Context, budget *query.Budget, metric string, pairs []Pair, limit int) ([]read.Match, error) {
	matchers, anyKeyValues, err := e.lookupMatchers(ctx, metric, pairs)
	if err != nil {
		return nil, err
	}
	found := map[format.TSUID]read.Match{}
	for start, end := range backwards(0, format.MaxTime, time.Now()) {
		if limit == 0 {
			start = 0
		}
		selection, err := e.db.Select(ctx, read.Selector{Start: start, End: end, Matchers: matchers, LabelsOnly: true, Charge: chargeBeyond(budget, len(found))})
		if err != nil {
			return nil, err
		}
		slices.SortFunc(selection.Series, byID)
		for _, match := range selection.Series {
			if (limit == 0 || len(found) < limit) && hasValues(match.Labels, anyKeyValues) {
				found[match.ID] = match
			}
		}
		if len(found) >= limit {
			break
		}
	}
	return slices.SortedFunc(maps.Values(found), byID), nil
}

// chargeBeyond charges for series past those paid for, since each range finds mostly the same ones.
func chargeBeyond(budget *query.Budget, paid int) func(series, samples int) error {
	var seen atomic.Int64
	return func(series, _ int) error {
		return budget.Charge(max(0, min(series, int(seen.Add(int64(series)))-paid)), 0)
	}
}

func byID(x, y read.Match) int { return cmp.Compare(x.ID, y.ID) }

func (e *Engine) lookupMatchers(ctx context.Context, metric string, pairs []Pair) (matchers []*labels.Matcher, anyKeyValues []string, err error) {
	isAny := func(text string) bool { return text == "" || text == "*" }
	var metrics, values []string
	allowed := map[string][]string{}
	for _, pair := range pairs {
		if !isAny(pair.Value) {
			values = append(values, pair.Value)
		}
		if !isAny(pair.Key) {
			allowed[pair.Key] = append(allowed[pair.Key], pair.Value)
		} else if !isAny(pair.Value) {
			anyKeyValues = append(anyKeyValues, pair.Value)
		}
	}
	matchers = []*labels.Matcher{labels.MustNewMatcher(labels.MatchNotEqual, model.MetricNameLabel, "")}
	if !isAny(metric) {
		metrics, matchers[0] = []string{metric}, labels.MustNewMatcher(labels.MatchEqual, model.MetricNameLabel, metric)
	}
	if err := e.requireNames(ctx, metrics, slices.Sorted(maps.Keys(allowed)), values); err != nil {
		return nil, nil, err
	}
	for key, values := range allowed {
		pattern := ".+"
		if !slices.ContainsFunc(values, isAny) {
			pattern = joinQuoted(values, "|")
		}
		matcher, err := labels.NewMatcher(labels.MatchRegexp, key, pattern)
		if err != nil {
			return nil, nil, invalid("Invalid values for %s: %v", key, err)
		}
		matchers = append(matchers, matcher)
	}
	return matchers, anyKeyValues, nil
}

// hasValues reports whether each of values is that of some tag.
func hasValues(series labels.Labels, values []string) bool {
	for _, value := range values {
		has := false
		series.Range(func(l labels.Label) { has = has || l.Value == value && l.Name != model.MetricNameLabel })
		if !has {
			return false
		}
	}
	return true
}

// LastQuery names series by TSUID, or by metric and tags.
type LastQuery struct {
	Metric string          `json:"metric"`
	Tags   map[string]Text `json:"tags"`
	TSUIDs []string        `json:"tsuids"`
}

// LastPoint is the newest point of a series.
type LastPoint struct {
	read.Match
	Point format.Point
}

// LastPoints returns the newest point of each series that has one. With
// backScan above 0 it reads this hour and that many before it, and the tags must
// be all of a series' tags. With 0 it reads all time, and any further tags match.
func (e *Engine) LastPoints(ctx context.Context, budget *query.Budget, q LastQuery, backScan int) ([]LastPoint, error) {
	now := time.Now()
	earliest, latest := int64(0), format.MaxTime
	if backScan > 0 {
		thisHour := now.UnixMilli() / hour
		earliest, latest = max(0, thisHour-int64(backScan))*hour, (thisHour+1)*hour-1
	}
	ids, err := e.lastSeries(ctx, budget, q, read.Selector{Start: earliest, End: latest}, backScan > 0)
	if err != nil {
		return nil, err
	}
	found := map[format.TSUID]LastPoint{}
	for start, end := range backwards(earliest, latest, now) {
		if ids = slices.DeleteFunc(ids, func(id format.TSUID) bool { return found[id].ID == id }); len(ids) == 0 {
			break
		}
		selection, err := e.db.Select(ctx, read.Selector{Start: start, End: end, TSUIDs: ids})
		if err != nil {
			return nil, err
		}
		err = selection.Each(ctx, func(match read.Match, run *format.Run) error {
			if points := slices.DeleteFunc(run.Points, isNotNumber); len(points) > 0 {
				found[match.ID] = LastPoint{Match: match, Point: points[len(points)-1]}
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	return slices.SortedFunc(maps.Values(found), func(x, y LastPoint) int { return byID(x.Match, y.Match) }), nil
}

func (e *Engine) lastSeries(ctx context.Context, budget *query.Budget, q LastQuery, selector read.Selector, exact bool) ([]format.TSUID, error) {
	if len(q.TSUIDs) > 0 {
		if err := budget.Charge(len(q.TSUIDs), 0); err != nil {
			return nil, err
		}
		return ParseTSUIDs(e.db.Layout(), q.TSUIDs)
	}
	if q.Metric == "" {
		return nil, invalid("Missing the metric or tsuids, provide at least one")
	}
	var pairs []Pair
	for key, value := range q.Tags {
		if key == "" || key == "*" || value == "" {
			return nil, invalid("Invalid tag '%s=%s': want a key and a value", key, value)
		}
		pairs = append(pairs, Pair{Key: key, Value: string(value)})
	}
	var err error
	if selector.Matchers, _, err = e.lookupMatchers(ctx, q.Metric, pairs); err != nil {
		return nil, err
	}
	selector.LabelsOnly, selector.Charge = true, budget.Charge
	selection, err := e.db.Select(ctx, selector)
	if err != nil {
		return nil, err
	}
	var ids []format.TSUID
	for _, match := range selection.Series {
		if !exact || match.Labels.Len()-1 == len(pairs) {
			ids = append(ids, match.ID)
		}
	}
	return ids, nil
}
