package translate

import (
	"slices"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/labels"
)

// Condition is what a selector asks of one label.
type Condition struct {
	Key      string
	Matchers []*labels.Matcher
}

// Conditions groups matchers by label: those on the metric name, and those on
// each tag that a series must have. Matchers that accept a missing tag cannot
// narrow a search, so callers check what they find with Matches.
func Conditions(matchers []*labels.Matcher) (metric Condition, required []Condition) {
	metric.Key = model.MetricNameLabel
	for _, m := range matchers {
		if m.Name == metric.Key {
			metric.Matchers = append(metric.Matchers, m)
			continue
		}
		i := slices.IndexFunc(required, func(c Condition) bool { return c.Key == m.Name })
		if i < 0 {
			i = len(required)
			required = append(required, Condition{Key: m.Name})
		}
		required[i].Matchers = append(required[i].Matchers, m)
	}
	return metric, slices.DeleteFunc(required, func(c Condition) bool { return c.Accepts("") })
}

// Accepts reports whether a value meets the condition.
func (c Condition) Accepts(value string) bool {
	for _, m := range c.Matchers {
		if !m.Matches(value) {
			return false
		}
	}
	return true
}

// Values lists the values that meet the condition, if a matcher spells them out.
func (c Condition) Values() (values []string, listed bool) {
	for _, m := range c.Matchers {
		switch m.Type {
		case labels.MatchEqual:
			values = []string{m.Value}
		case labels.MatchRegexp:
			values = slices.Clone(m.SetMatches())
		case labels.MatchNotEqual, labels.MatchNotRegexp:
		}
		if len(values) > 0 {
			return slices.DeleteFunc(values, func(v string) bool { return v == "" || !c.Accepts(v) }), true
		}
	}
	return nil, false
}

// Matches reports whether a series meets every matcher. A missing label is "".
func Matches(matchers []*labels.Matcher, ls labels.Labels) bool {
	for _, m := range matchers {
		if !m.Matches(ls.Get(m.Name)) {
			return false
		}
	}
	return true
}
