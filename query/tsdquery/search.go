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
			start = max(start, earliest)
			if !yield(start, latest) {
				return
			}
			latest = start - 1
			start -= span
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
		selector := read.Selector{Start: start, End: end, Matchers: matchers, LabelsOnly: true}
		selector.Charge = chargeBeyond(budget, len(found))
		selection, err := e.db.Select(ctx, selector)
		if err != nil {
			return nil, err
		}
		slices.SortFunc(selection.Series, byID)
		for _, match := range selection.Series {
			wantsMore := limit == 0 || len(found) < limit
			if wantsMore && hasValues(match.Labels, anyKeyValues) {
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
		unpaid := int(seen.Add(int64(series))) - paid
		return budget.Charge(max(0, min(series, unpaid)), 0)
	}
}

func byID(x, y read.Match) int { return cmp.Compare(x.ID, y.ID) }

// lookupMatchers also returns the values that may be under any key, which no matcher can ask for.
func (e *Engine) lookupMatchers(
	ctx context.Context, metric string, pairs []Pair,
) (matchers []*labels.Matcher, anyKeyValues []string, err error) {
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
		metrics = []string{metric}
		matchers[0] = labels.MustNewMatcher(labels.MatchEqual, model.MetricNameLabel, metric)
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
		series.Range(func(l labels.Label) {
			if l.Value == value && l.Name != model.MetricNameLabel {
				has = true
			}
		})
		if !has {
			return false
		}
	}
	return true
}
