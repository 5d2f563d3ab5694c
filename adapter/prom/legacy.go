package prom

import (
	"context"
	"fmt"
	"regexp"
	"strings"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/labels"

	"github.com/promtsd/promtsd/adapter/httpio"
	"github.com/promtsd/promtsd/query"
	"github.com/promtsd/promtsd/storage/read"
)

// Prometheus 2.54 and older throw away a whole reply that holds one name with a
// dot. They get such names in Prometheus's own escaping, U__sys_2e_load for
// sys.load, and select by that.

func isLegacyClient(userAgent string) bool {
	var major, minor int
	_, err := fmt.Sscanf(userAgent, "Prometheus/%d.%d", &major, &minor)
	if err != nil {
		return false
	}
	if major == 2 {
		return minor <= 54
	}
	return major < 2
}

// nameKind tells the two alphabets apart: only a metric's name may have colons.
type nameKind bool

const (
	metricName nameKind = true
	labelName  nameKind = false
)

func (k nameKind) allows(r rune, position int) bool {
	switch {
	case r == '_', r >= 'a' && r <= 'z', r >= 'A' && r <= 'Z':
		return true
	case r >= '0' && r <= '9':
		return position > 0
	case r == ':':
		return k == metricName
	}
	return false
}

// needsEscape also holds for a name that looks escaped, so that no two names
// are shown alike.
func (k nameKind) needsEscape(name string) bool {
	for i, r := range name {
		if !k.allows(r, i) {
			return true
		}
	}
	return k.unescape(name) != name
}

func (k nameKind) encode(name string) string {
	escaped := []byte("U__")
	for i, r := range name {
		switch {
		case r == '_':
			escaped = append(escaped, "__"...)
		case k.allows(r, i):
			escaped = append(escaped, byte(r))
		default:
			escaped = fmt.Appendf(escaped, "_%x_", r)
		}
	}
	return string(escaped)
}

func (k nameKind) escape(name string) string {
	if k.needsEscape(name) {
		return k.encode(name)
	}
	return name
}

func (k nameKind) unescape(shown string) string {
	name := model.UnescapeName(shown, model.ValueEncodingEscaping)
	if name != shown && k.encode(name) == shown && k.needsEscape(name) {
		return name
	}
	return shown
}

func legacyLabels(set labels.Labels, b *labels.ScratchBuilder) labels.Labels {
	b.Reset()
	set.Range(func(l labels.Label) {
		if l.Name == model.MetricNameLabel {
			l.Value = metricName.escape(l.Value)
		}
		b.Add(labelName.escape(l.Name), l.Value)
	})
	b.Sort()
	return b.Labels()
}

// realMatchers rewrites an old client's selector to be about real names.
func realMatchers(ctx context.Context, db Storage, selector read.Selector) ([]*labels.Matcher, error) {
	matchers := make([]*labels.Matcher, len(selector.Matchers))
	for i, m := range selector.Matchers {
		kind := m.Type
		value := m.Value
		switch {
		case m.Name != model.MetricNameLabel:
		case kind == labels.MatchEqual, kind == labels.MatchNotEqual:
			value = metricName.unescape(value)
		default:
			// The expression is about the names as shown: list those that it accepts.
			names, err := db.LabelValues(ctx, model.MetricNameLabel, read.Selector{Start: selector.Start, End: selector.End})
			if err != nil {
				return nil, query.StorageError(ctx, err)
			}
			var accepted []string
			for _, name := range names {
				if m.Matches(metricName.escape(name)) {
					accepted = append(accepted, regexp.QuoteMeta(name))
				}
			}
			kind = labels.MatchRegexp
			value = strings.Join(accepted, "|")
		}
		matcher, err := labels.NewMatcher(kind, labelName.unescape(m.Name), value)
		if err != nil {
			return nil, httpio.BadRequest("invalid matcher: %.200v", err)
		}
		matchers[i] = matcher
	}
	return matchers, nil
}
