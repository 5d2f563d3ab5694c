package main

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/adapter"
	"github.com/promtsd/promtsd/adapter/adaptertest"
)

func TestCardinalityAndUIDStatus(t *testing.T) {
	s := adaptertest.Start(t, func(o *adapter.Options) { o.Limits.MaxSeriesPerMetric = 30 })
	s.Put(t, adaptertest.Explosion("requests", "id", 0, 50)...)
	s.MustPut(t, adaptertest.Explosion("clears\x1b[2J", "k", 0, 1)...)
	show := func(args ...string) string {
		out, _, err := runCLI(t, "", append(args, "--url", s.URL)...)
		require.NoError(t, err)
		return out
	}

	all := show("cardinality")
	require.Contains(t, all, "31 active series in 2 metrics")
	require.Regexp(t, `20 +max_series_per_metric +requests +127.0.0.1`, all)
	require.Regexp(t, `VALUES.*\n30 +31 +requests +id\n`, all)
	require.Contains(t, all, `"clears\x1b[2J"`)
	require.NotContains(t, all, "\x1b")

	require.Contains(t, show("cardinality", "requests"), "- metric: requests\n    max_series_per_metric: 40\n")
	require.Equal(t, "30 recent values\n\nValues by series:\nSERIES  VALUE\n1       v0\n",
		show("cardinality", "requests", "id", "--limit=1"))
	require.Regexp(t, `tagv +\d +30 +\d+ +0.00% +30 +\d+\n`, show("uid", "status"))
}

func TestCheckLimits(t *testing.T) {
	out, _, err := runCLI(t, "", "check-limits", tempFile(t, "\ufeffoverrides:\r\n\r\n  - metric: a.*  \r\n    max_tags: 3\r\n"))
	require.NoError(t, err)
	require.Contains(t, out, "is valid (overrides: 1,")

	_, _, err = runCLI(t, "", "check-limits", tempFile(t, "overrides:\n  - metric: (\n"))
	require.ErrorContains(t, err, "line 2")
}
