package tsdquery

import (
	"context"
	"encoding/json"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
	"time"

	"github.com/dlclark/regexp2/v2"
	"github.com/prometheus/prometheus/model/labels"
)

// Filter is a condition on one tag. Every filter requires its key on a series.
type Filter struct {
	Type    string `json:"type"`
	Key     string `json:"tagk"`
	Filter  Text   `json:"filter"`
	GroupBy Flag   `json:"group_by"`
}

// UnmarshalJSON takes both spellings of groupBy.
func (f *Filter) UnmarshalJSON(data []byte) error {
	type plain Filter
	return json.Unmarshal(data, &struct {
		*plain
		CamelCase *Flag `json:"groupBy"`
	}{(*plain)(f), &f.GroupBy})
}

// FilterHelp is what /api/config/filters says of one type.
type FilterHelp struct {
	Description string `json:"description"`
	Examples    string `json:"examples"`
}

// FilterTypes returns every type of filter.
func FilterTypes() map[string]FilterHelp {
	return map[string]FilterHelp{
		"literal_or":      {"The value is one of those listed.", "host=literal_or(web01|web02)"},
		"iliteral_or":     {"The value is one of those listed, in any case.", "host=iliteral_or(WEB01|web02)"},
		"not_literal_or":  {"The value is none of those listed.", "host=not_literal_or(web01|web02)"},
		"not_iliteral_or": {"The value is none of those listed, in any case.", "host=not_iliteral_or(WEB01|web02)"},
		"wildcard":        {"The whole value fits a pattern in which * is any text.", "host=wildcard(web*)"},
		"iwildcard":       {"The whole value fits a pattern in which * is any text, in any case.", "host=iwildcard(WEB*)"},
		"regexp":          {"Some part of the value matches a regular expression.", "host=regexp(^web[0-9]+$)"},
	}
}

// shorthandFilter reads the value of an entry in tags, or in braces.
func shorthandFilter(key, text string, groupBy bool) (Filter, error) {
	f := Filter{Type: "literal_or", Key: key, Filter: Text(text), GroupBy: Flag(groupBy)}
	if name, rest, named := strings.Cut(text, "("); named {
		inner, closed := strings.CutSuffix(rest, ")")
		if !closed {
			return f, invalid("Filter must end with a ')': %s", text)
		}
		f.Type, f.Filter = strings.ToLower(name), Text(inner)
	} else if strings.Contains(text, "*") {
		f.Type = "iwildcard"
	}
	return f, nil
}

func (f Filter) ignoresCase() bool {
	return f.Type == "iliteral_or" || f.Type == "not_iliteral_or" || f.Type == "iwildcard"
}

func (f Filter) literals() []string {
	return slices.DeleteFunc(strings.Split(string(f.Filter), "|"), func(value string) bool { return value == "" })
}

// conditions is what a series must satisfy: matchers, which storage can look
// up, and then what matchers cannot say.
type conditions struct {
	matchers []*labels.Matcher
	// patterns are the expressions that need backtracking, by tag key.
	patterns []keyPattern
	// labelCount, if not 0, is how many labels a series must have, its name included.
	labelCount int
	// checks are matchers for series that storage finds by TSUID.
	checks []*labels.Matcher
}

type keyPattern struct {
	key     string
	pattern *regexp2.Regexp
}

const (
	backtrackTimeout     = time.Second
	maxBacktrackingBytes = 16 << 10
	maxFilterBytes       = 1 << 20
)

func (c *conditions) needsMoreThanMatchers() bool {
	return c.labelCount != 0 || len(c.patterns) > 0 || len(c.checks) > 0
}

func (c *conditions) add(f Filter) error {
	text := string(f.Filter)
	switch {
	case f.Key == "":
		return invalid("Filter must have a tagk")
	case strings.Trim(text, "|") == "":
		return invalid("Filter cannot be null or empty: tagk %s", f.Key)
	case len(text) > maxFilterBytes:
		return invalid("The filter on %s is longer than %d bytes", f.Key, maxFilterBytes)
	}
	kind, pattern := labels.MatchRegexp, ""
	switch f.Type {
	case "not_literal_or", "not_iliteral_or":
		kind, pattern = labels.MatchNotRegexp, joinQuoted(f.literals(), "|")
	case "literal_or", "iliteral_or":
		if values := f.literals(); len(values) == 1 && !f.ignoresCase() {
			kind, pattern = labels.MatchEqual, values[0]
		} else {
			pattern = joinQuoted(values, "|")
		}
	case "wildcard", "iwildcard":
		if !strings.Contains(text, "*") {
			return invalid("Filter must contain an asterisk: %s", text)
		}
		if strings.Trim(text, "*") != "" {
			pattern = joinQuoted(strings.Split(text, "*"), ".*")
		}
	case "regexp":
		if parsed, err := syntax.Parse(text, syntax.Perl); err == nil {
			pattern = ".*(?:" + parsed.String() + ").*"
		} else if err := c.addBacktracking(f.Key, text); err != nil {
			return err
		}
	default:
		return invalid("Could not find a tag value filter of the type: %s", f.Type)
	}
	if pattern == "" {
		c.requireKey(f.Key)
		return nil
	}
	if f.ignoresCase() {
		pattern = "(?i:" + pattern + ")"
	}
	matcher, err := labels.NewMatcher(kind, f.Key, pattern)
	if err != nil {
		return invalid("Invalid filter on %s: %v", f.Key, err)
	}
	c.matchers = append(c.matchers, matcher)
	// A matcher that takes the empty value would also take a series that lacks the key.
	if matcher.Matches("") {
		c.requireKey(f.Key)
	}
	return nil
}

func (c *conditions) requireKey(key string) {
	c.matchers = append(c.matchers, labels.MustNewMatcher(labels.MatchNotEqual, key, ""))
}

// addBacktracking takes Java's look-arounds and back-references, which Go's regexp lacks.
func (c *conditions) addBacktracking(key, text string) error {
	if len(text) > maxBacktrackingBytes {
		return invalid("The regular expression on %s is not in Go's syntax, and is over the limit of %d bytes for any other",
			key, maxBacktrackingBytes)
	}
	pattern, err := regexp2.Compile(text)
	if err != nil {
		return invalid("Invalid regular expression on %s: %v", key, err)
	}
	pattern.MatchTimeout = backtrackTimeout
	c.patterns = append(c.patterns, keyPattern{key, pattern})
	return nil
}

func joinQuoted(texts []string, separator string) string {
	for i, text := range texts {
		texts[i] = regexp.QuoteMeta(text)
	}
	return strings.Join(texts, separator)
}

// keeps checks a series that has passed the matchers.
func (c *conditions) keeps(ctx context.Context, series labels.Labels) (bool, error) {
	if c.labelCount != 0 && series.Len() != c.labelCount {
		return false, nil
	}
	for _, check := range c.checks {
		if !check.Matches(series.Get(check.Name)) {
			return false, nil
		}
	}
	for _, p := range c.patterns {
		matches, err := p.pattern.MatchString(series.Get(p.key))
		if err != nil {
			return false, invalid("The regular expression on %s needs too much backtracking: the limit is %s a value",
				p.key, backtrackTimeout)
		}
		if !matches {
			return false, ctx.Err()
		}
	}
	return true, ctx.Err()
}
