package query

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/model/value"
	"github.com/prometheus/prometheus/promql/parser"

	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/translate"
)

const (
	// DefaultLookback is Prometheus's.
	DefaultLookback = 5 * time.Minute
	// heldBackLookback covers OpenTSDB's collectors, which send no stale marker
	// and repeat an unchanged value only every 5 to 10 minutes.
	heldBackLookback = 15 * time.Minute
	// openTSDBPunctuation may stand in OpenTSDB's names, but not in Prometheus's classic ones.
	openTSDBPunctuation = ".-/"
)

// Lookback says for how long a sample stays the value of its series.
//
// The engine has one such time for a whole query. So it is given the longest that
// may apply, and a series with a shorter one gets a stale marker where that ends.
type Lookback struct {
	// Delta is for Prometheus's series. It defaults to DefaultLookback.
	Delta time.Duration
	// Of the rules that match a series, the first decides.
	Rules []LookbackRule
}

// LookbackRule sets the lookback of the series that it matches.
type LookbackRule struct {
	Matchers []*labels.Matcher
	Delta    time.Duration
}

func (l *Lookback) usual() time.Duration { return cmp.Or(l.Delta, DefaultLookback) }

func (l *Lookback) heldBack() time.Duration { return max(l.usual(), heldBackLookback) }

// longest returns the longest lookback that an expression may need, or 0 if it looks back nowhere.
func (l *Lookback) longest(expr parser.Expr) (longest time.Duration) {
	parser.Inspect(expr, func(node parser.Node, path []parser.Node) error {
		selector, ok := node.(*parser.VectorSelector)
		isInRange := len(path) > 0 && isRangeSelector(path[len(path)-1])
		if !ok || isInRange {
			return nil
		}
		longest = max(longest, l.heldBack())
		for _, rule := range l.Rules {
			if mayBothMatch(selector.LabelMatchers, rule.Matchers) {
				longest = max(longest, rule.Delta)
			}
		}
		return nil
	})
	return longest
}

func isRangeSelector(node parser.Node) bool {
	_, ok := node.(*parser.MatrixSelector)
	return ok
}

// mayBothMatch is false where one list names a value that the other refuses.
func mayBothMatch(a, b []*labels.Matcher) bool {
	refuses := func(m, other *labels.Matcher) bool { return other.Type == labels.MatchEqual && !m.Matches(other.Value) }
	for _, x := range a {
		for _, y := range b {
			if x.Name == y.Name && (refuses(x, y) || refuses(y, x)) {
				return false
			}
		}
	}
	return true
}

// markStale returns a series' points with a stale marker wherever a sample's
// lookback ends before the engine's, and no other sample has come.
func (l *Lookback) markStale(series labels.Labels, points []format.Point, engine time.Duration) []format.Point {
	usual, heldBack := l.usual().Milliseconds(), l.heldBack().Milliseconds()
	matchesSeries := func(rule LookbackRule) bool { return translate.Matches(rule.Matchers, series) }
	if i := slices.IndexFunc(l.Rules, matchesSeries); i >= 0 {
		usual = l.Rules[i].Delta.Milliseconds()
		heldBack = usual
	}
	count := len(points)
	for i := range count {
		next := int64(math.MaxInt64)
		if i+1 < count {
			next = points[i+1].T
		}
		p := points[i]
		delta := usual
		if next-p.T <= delta {
			continue
		}
		if mayBeHeldBack(series, p) {
			delta = heldBack
		}
		if next-p.T > delta && delta < engine.Milliseconds() {
			points = append(points, format.Point{T: p.T + delta, Bits: value.StaleNaN})
		}
	}
	markersAreOutOfOrder := len(points) > count && points[count].T < points[count-1].T
	if markersAreOutOfOrder {
		slices.SortFunc(points, func(a, b format.Point) int { return cmp.Compare(a.T, b.T) })
	}
	return points
}

// mayBeHeldBack reports a point that came by one of OpenTSDB's protocols. A stock
// cell cannot say that of a double in milliseconds, so there the labels decide.
func mayBeHeldBack(series labels.Labels, p format.Point) bool {
	switch {
	case p.Origin == format.Prometheus || p.HasBlob():
		return false
	case p.Origin == format.Seconds || p.Kind != format.Double:
		return true
	}
	scraped := series.Has(model.JobLabel) || series.Has(model.InstanceLabel)
	return !scraped && strings.ContainsAny(series.Get(model.MetricNameLabel), openTSDBPunctuation)
}
