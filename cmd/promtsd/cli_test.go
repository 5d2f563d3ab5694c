package main

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// runCLI runs the program in this process.
func runCLI(t *testing.T, stdin string, args ...string) (stdout, stderr string, err error) {
	t.Helper()
	var out, faults strings.Builder
	err = newCLI(strings.NewReader(stdin), &out, &faults).run(t.Context(), args)
	return out.String(), faults.String(), err
}

func TestCompletionScripts(t *testing.T) {
	for _, shell := range []string{"bash", "zsh"} {
		script, _, err := runCLI(t, "", "completion", shell)
		require.NoError(t, err)
		require.Contains(t, script, "--completion-bash")
	}
	_, _, err := runCLI(t, "", "completion", "--nonsense")
	require.ErrorContains(t, err, "see promtsd completion --help")
}

func TestParseTime(t *testing.T) {
	now := time.UnixMilli(1_772_366_400_000)
	for text, want := range map[string]int64{
		"now":                           1_772_366_400_000,
		"1d-ago":                        1_772_280_000_000,
		"2026-03-01":                    1_772_323_200_000,
		"2026-03-01T13:00:00.001+01:00": 1_772_366_400_001,
		"1772366400":                    1_772_366_400_000,
		"1772366400.123":                1_772_366_400_123,
		"20260301.0":                    20_260_301_000,
		"1000":                          1_000_000,
		"1772366400123":                 1_772_366_400_123,
	} {
		got, err := parseTime(text, now)
		require.NoError(t, err)
		require.Equal(t, want, got, text)
	}
	for _, text := range []string{"", "yesterday", "NaN", "-1", "1772366400123456", "03/01/2026", "2026-03-01 12:00"} {
		_, err := parseTime(text, now)
		require.ErrorContains(t, err, "6h-ago", text)
	}
	for _, text := range []string{"2026", "202601", "20260101", "202601010000"} {
		_, err := parseTime(text, now)
		require.ErrorContains(t, err, "write 2026-01-01T00:00:00Z", text)
	}
}
