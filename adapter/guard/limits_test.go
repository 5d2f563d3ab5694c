package guard_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/adapter/guard"
)

const limitsFile = `max_tags: 5
overrides:
  - metric: http_.*
    max_tags: 12
  - metric: .*_total
    max_series_per_metric: 0
relabel:
  - action: drop
    source_labels: [__name__]
    regex: debug_.*
`

func TestParseLimits(t *testing.T) {
	for _, file := range []string{limitsFile, "\ufeff---\n\n" + strings.ReplaceAll(limitsFile, "\n", "  \r\n") + "\n---\n"} {
		limits, err := guard.ParseLimits([]byte(file), guard.DefaultLimits())
		require.NoError(t, err)
		require.Len(t, limits.Relabel, 1)
		require.Equal(t, 5, limits.For("a_http_x").MaxTags, "expressions are anchored")
		require.Equal(t, 12, limits.For("http_total").MaxTags)
		require.Equal(t, 1_000_000, limits.For("http_total").MaxSeriesPerMetric, "only the first match applies")
		require.Zero(t, limits.For("a_total").MaxSeriesPerMetric)
	}
	limits, err := guard.ParseLimits([]byte("# nothing\n"), guard.DefaultLimits())
	require.NoError(t, err)
	require.Equal(t, guard.DefaultLimits(), limits)
}

func TestBadLimitsNameTheLine(t *testing.T) {
	for file, want := range map[string]string{
		"dry_run: true\nmax_serie: 1":                         "line 2: unknown key max_serie",
		"\nmax_series: -1":                                    "line 2: max_series",
		"max_series: 1.5":                                     "line 1: max_series",
		"max_series: 5,000":                                   "line 1: max_series",
		"max_tags: 1\nmax_tags: 2":                            "line 2",
		"max_tags: 1\n---\nmax_tags: 2":                       "line 2: a second",
		"dry_run: maybe":                                      "line 1",
		"overrides:\n- metric: a\n  max_series: 1":            "line 3: unknown key max_series",
		"overrides:\n- metric: a\n  max_tags: -2":             "line 3: max_tags",
		"overrides:\n- max_tags: 1\n  metric: (":              "line 3: metric",
		"overrides:\n- max_tags: 1":                           "line 2: overrides: an entry has no metric",
		"relabel:\n- action: drop\n  regex: '['":              "line 3: regex",
		"relabel:\n- action: drop\n  regexp: a":               "line 3: unknown key regexp",
		"relabel:\n- action: drop\n- action: explode":         "line 3: relabel",
		"relabel:\n- action: replace\n  source_labels: [a]\n": "line 2: relabel",
		"relabel:\n-\n":                                       "line 2: relabel: an entry is empty",
		"max_tags: 1\n\tmax_series: 1":                        "line 2",
	} {
		_, err := guard.ParseLimits([]byte(file), guard.DefaultLimits())
		require.ErrorContains(t, err, want, file)
	}
}

func FuzzParseLimits(f *testing.F) {
	f.Add([]byte(limitsFile))
	f.Add([]byte("relabel: [{action: drop, source_labels: &a [~]}]\noverrides: *a"))
	f.Add([]byte("overrides: &a [{metric: a}]\nrelabel: *a"))
	f.Add([]byte("overrides: [{metric: a, max_tags: &a 1}]\nmax_tags: *a"))
	f.Fuzz(func(t *testing.T, file []byte) {
		if limits, err := guard.ParseLimits(file, guard.DefaultLimits()); err == nil {
			require.GreaterOrEqual(t, limits.For("metric").MaxTags, 0)
		}
	})
}
