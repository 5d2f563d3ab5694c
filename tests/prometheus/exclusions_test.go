package prometheus

import (
	"context"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/query"
	"github.com/promtsd/promtsd/storage"
	"github.com/promtsd/promtsd/storage/storagetest"
)

// The files in testdata that list the checks that cannot pass.
const (
	// excludedByStorage is the checks that need something that we do not store.
	excludedByStorage = "excluded_by_storage.txt"
	// excludedByOptions is the checks that need an experimental option of the engine.
	excludedByOptions = "excluded_by_options.txt"
)

// exclusion is a check that cannot pass.
type exclusion struct {
	command string // The check's first line, so that an upgrade cannot move another into its place.
	reason  string
}

// readExclusions returns the exclusions of some lists, by "script:line". In a list,
// each such name is followed by its command, and has the last "reason:" above it.
func readExclusions(t *testing.T, lists ...string) map[string]exclusion {
	exclusions := map[string]exclusion{}
	for _, list := range lists {
		content, err := os.ReadFile(filepath.Join("testdata", list))
		require.NoError(t, err)
		reason := ""
		for line := range strings.Lines(string(content)) {
			name, rest, _ := strings.Cut(strings.TrimSpace(line), " ")
			switch name {
			case "", "#":
			case "reason:":
				reason = rest
			default:
				require.NotEmpty(t, reason, "%s has no reason", name)
				require.NotContains(t, exclusions, name)
				exclusions[name] = exclusion{command: rest, reason: reason}
			}
		}
	}
	return exclusions
}

// Prometheus's runner reports a failed check only by failing the test. So a copy
// of this process runs the excluded checks, and this one reads its report.
func TestExcludedChecksStillFail(t *testing.T) {
	const inCopy = "PROMTSD_TEST_EXCLUDED_CHECKS"
	if os.Getenv(inCopy) != "" {
		run := scriptRun{shardCost: query.DefaultShardCost, onlyExcluded: true}
		run.run(t, storagetest.Store(t), storage.Options{})
		return
	}
	self, err := os.Executable()
	require.NoError(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	defer cancel()
	command := exec.CommandContext(ctx, self, "-test.run=^"+t.Name()+"$")
	command.Env = append(os.Environ(), inCopy+"=1")
	report, err := command.Output()
	require.EqualError(t, err, "exit status 1", "%s", report)

	failed := map[string]bool{}
	failure := regexp.MustCompile(`--- FAIL: \w+/([\w-]+\.test)/line_(\d+)/`)
	for _, match := range failure.FindAllStringSubmatch(string(report), -1) {
		failed[match[1]+":"+match[2]] = true
	}
	exclusions := readExclusions(t, excludedByStorage, excludedByOptions)
	for _, name := range slices.Sorted(maps.Keys(exclusions)) {
		assert.True(t, failed[name], "%s no longer fails, so take it off the list. It was excluded because %s",
			name, exclusions[name].reason)
	}
}
