package query

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestCheckSizeCountsTokens(t *testing.T) {
	const huge = 1 << 20
	for name, text := range map[string]string{
		"at the limit":     strings.Repeat("- ", maxTokens-1) + "1",
		"a long string":    `up{host=~"` + strings.Repeat(`web-1\\.a|`, huge/10) + `"}`,
		"a raw string":     "up{host=~`" + strings.Repeat("(a)|", huge/4) + "`}",
		"a long comment":   "up # " + strings.Repeat("- ", huge/2),
		"many comments":    strings.Repeat("# a\n", huge/4) + "up",
		"an early mistake": "up $ " + strings.Repeat("(", huge), // The parser stops there too.
	} {
		require.NoError(t, checkSize(text), name)
	}
	for name, text := range map[string]string{
		"past the limit":         strings.Repeat("-", maxTokens) + "1",
		"open parentheses":       strings.Repeat("(", huge),
		"many matchers":          "up{" + strings.Repeat(`a="b",`, huge/6) + "}",
		"a sum in a range":       "up[" + strings.Repeat("1+", huge/2) + "1]",
		"after an escaped quote": `"\"" ` + strings.Repeat("-", huge),
		"after a comment":        "# \" \r" + strings.Repeat("-", huge),
	} {
		require.EqualError(t, checkSize(text), "the expression has more than 5000 tokens", name)
	}
}
