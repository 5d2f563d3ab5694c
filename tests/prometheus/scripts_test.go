package prometheus

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/prometheus/promql/parser"
	"github.com/prometheus/prometheus/promql/promqltest"
	promstorage "github.com/prometheus/prometheus/storage"
	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/adapter/guard"
	"github.com/promtsd/promtsd/adapter/ingest"
	"github.com/promtsd/promtsd/query"
	"github.com/promtsd/promtsd/storage"
	"github.com/promtsd/promtsd/storage/storagetest"
	"github.com/promtsd/promtsd/storage/table"
)

// scriptChecks is how many checks the pinned Prometheus's scripts hold.
const scriptChecks = 2434

// readScripts returns the lines of Prometheus's PromQL tests, by the name of their file.
func readScripts(t *testing.T) map[string][]string {
	list := exec.CommandContext(t.Context(), "go", "list", "-m", "-f", "{{.Dir}}", "github.com/prometheus/prometheus")
	module, err := list.Output()
	require.NoError(t, err)
	paths, err := filepath.Glob(filepath.Join(strings.TrimSpace(string(module)), "promql", "promqltest", "testdata", "*.test"))
	require.NoError(t, err)
	scripts := map[string][]string{}
	for _, path := range paths {
		content, err := os.ReadFile(path)
		require.NoError(t, err)
		scripts[filepath.Base(path)] = strings.Split(string(content), "\n")
	}
	return scripts
}

func isCheck(line string) bool { return strings.HasPrefix(strings.TrimSpace(line), "eval") }

// eraseCheck blanks the check that lines begin with, and its expectations. Later lines keep their numbers.
func eraseCheck(lines []string) {
	lines[0] = ""
	for i := 1; i < len(lines); i++ {
		line := strings.TrimSpace(lines[i])
		if line == "" || line == "clear" || isCheck(line) || strings.HasPrefix(line, "#") {
			return
		}
		lines[i] = ""
	}
}

// scriptRun is one way to run the scripts.
type scriptRun struct {
	flush     bool
	shardCost int
	// experimental turns on the options that the scripts are written for, which production has off.
	experimental bool
	// onlyExcluded runs the checks that are otherwise left out, and no others.
	onlyExcluded bool
}

func (r scriptRun) String() string {
	return fmt.Sprintf("flushed=%t,split=%t,experimental=%t", r.flush, r.shardCost != query.DefaultShardCost, r.experimental)
}

// scripts returns the text of each script, with only the checks of this run.
func (r scriptRun) scripts(t *testing.T) map[string]string {
	exclusions := readExclusions(t, excludedByStorage, excludedByOptions)
	if r.experimental {
		exclusions = readExclusions(t, excludedByStorage)
	}
	texts := map[string]string{}
	var checks, excluded int
	for name, lines := range readScripts(t) {
		for i, line := range lines {
			if !isCheck(line) {
				continue
			}
			checks++
			checkName := fmt.Sprintf("%s:%d", name, i+1)
			listed, isExcluded := exclusions[checkName]
			if isExcluded {
				require.Equal(t, listed.command, strings.TrimSpace(line), checkName)
				excluded++
			}
			if isExcluded != r.onlyExcluded {
				eraseCheck(lines[i:])
			}
		}
		texts[name] = strings.Join(lines, "\n")
	}
	require.Equal(t, scriptChecks, checks)
	require.Len(t, exclusions, excluded, "an exclusion names no check")
	t.Logf("%d checks, %d of them excluded", checks, excluded)
	return texts
}

func (r scriptRun) engine() *query.Engine {
	options := query.EngineOptions(query.DefaultLimits(), nil)
	if r.experimental {
		options.EnableDelayedNameRemoval = true
		options.Parser = parser.NewParser(promqltest.TestParserOpts)
	}
	return query.NewEngine(options, r.shardCost)
}

func (r scriptRun) run(t *testing.T, store table.Store, options storage.Options) {
	options.FlushInterval = 100 * 365 * 24 * time.Hour // Only when told.
	db := storagetest.OpenOn(t, store, options)
	guards := guard.New(db, guard.DefaultLimits(), nil, nil)
	t.Cleanup(guards.Close)
	stores := &shiftedStores{db: db, protocol: ingest.New(db, guards, nil).LabelsProtocol("test"), flush: r.flush}

	engine := r.engine()
	for name, text := range r.scripts(t) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			promqltest.RunTestWithStorage(t, text, engine, func(testing.TB) promstorage.Storage { return stores.next() })
		})
	}
}

func TestPromQLScriptsEmbedded(t *testing.T) {
	for _, run := range []scriptRun{
		{shardCost: query.DefaultShardCost},
		{shardCost: query.DefaultShardCost, flush: true},
		{shardCost: 1},
		// This shows that the checks excluded by options fail for no other reason.
		{shardCost: 1, experimental: true},
	} {
		t.Run(run.String(), func(t *testing.T) {
			run.run(t, storagetest.Store(t), storage.Options{})
		})
	}
}
