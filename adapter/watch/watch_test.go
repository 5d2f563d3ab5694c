package watch

import (
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestOnlyWholeSettledFilesLoadByThemselves(t *testing.T) {
	path := filepath.Join(t.TempDir(), "limits.yml")
	require.NoError(t, os.WriteFile(path, []byte("a: 1\n"), 0o600))
	var loads []string
	file, err := Open(path, slog.New(slog.DiscardHandler), func(content []byte) error {
		if strings.Contains(string(content), "bad") {
			return errors.New("line 1: bad")
		}
		loads = append(loads, string(content))
		return nil
	})
	require.NoError(t, err)
	wait := func(polls int) {
		for range polls {
			file.poll()
		}
	}
	save := func(content string, polls int) {
		require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
		wait(polls)
	}

	wait(10)
	save("a: 2\n", settlePolls)
	save("a: 2\nb: 1000\n", 10)
	require.Equal(t, []string{"a: 1\n", "a: 2\nb: 1000\n"}, loads)

	for content, want := range map[string]string{
		"":                "empty",
		"# limits\n---\n": "empty",
		"a: 2\nb: 10":     "cut off",
		"bad: 1\n":        "line 1: bad",
	} {
		save(content, 10)
		require.ErrorContains(t, file.Err(), want)
	}
	require.NoError(t, os.Remove(path))
	wait(10)
	require.ErrorIs(t, file.Err(), os.ErrNotExist)
	require.Len(t, loads, 2)

	save("a: 2", 10)
	require.NoError(t, file.Err(), "a last line may be removed, and needs no line end")
	save("", 0)
	require.NoError(t, file.Reload())
	wait(10)
	require.NoError(t, file.Err())
	require.Equal(t, []string{"a: 2", ""}, loads[2:])
}
