package rows

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/promtsd/promtsd/storage/format"
)

// MaxPatternValues bounds the alternatives that a region server tries on each row.
const MaxPatternValues = 4096

// RequiredTag is a tag that a row's key must have.
type RequiredTag struct {
	Key uint64
	// Values is nil if any value will do.
	Values []uint64
}

// SeriesPattern returns a table.Filter's KeyPattern for the rows that have the tags of one of the series.
func SeriesPattern(layout format.Layout, ids []format.TSUID) string {
	tags := make([]string, len(ids))
	for i, id := range ids {
		tags[i] = literal([]byte(id[layout.MetricWidth:]))
	}
	return upToTags(layout) + anyOf(tags) + `\z`
}

// TagsPattern returns a table.Filter's KeyPattern for the rows that have all of the tags.
func TagsPattern(layout format.Layout, tags []RequiredTag) string {
	if len(tags) == 0 {
		return ""
	}
	var pattern strings.Builder
	pattern.WriteString(upToTags(layout))
	byKey := func(a, b RequiredTag) int { return cmp.Compare(a.Key, b.Key) }
	for _, tag := range slices.SortedFunc(slices.Values(tags), byKey) {
		// Other tags may come first.
		fmt.Fprintf(&pattern, `(?:.{%d})*?`, layout.TagWidth())
		pattern.WriteString(literal(format.AppendUID(nil, tag.Key, layout.TagKeyWidth)))
		pattern.WriteString(valuesPattern(tag.Values, layout.TagValueWidth))
	}
	return pattern.String()
}

func valuesPattern(values []uint64, width int) string {
	if values == nil || len(values) > MaxPatternValues {
		return fmt.Sprintf(`.{%d}`, width)
	}
	literals := make([]string, len(values))
	for i, value := range values {
		literals[i] = literal(format.AppendUID(nil, value, width))
	}
	return anyOf(literals)
}

func upToTags(layout format.Layout) string { return fmt.Sprintf(`(?s)^.{%d}`, layout.TagsOffset()) }

func anyOf(patterns []string) string { return "(?:" + strings.Join(patterns, "|") + ")" }

func literal(text []byte) string {
	var pattern []byte
	for _, c := range text {
		pattern = fmt.Appendf(pattern, `\x%02X`, c)
	}
	return string(pattern)
}
