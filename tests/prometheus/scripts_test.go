package prometheus

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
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

// scripts returns Prometheus's PromQL tests by name, less the exclusions.
func scripts(t *testing.T) map[string]string {
	module, err := exec.CommandContext(t.Context(), "go", "list", "-m", "-f", "{{.Dir}}", "github.com/prometheus/prometheus").Output()
	require.NoError(t, err)
	paths, err := filepath.Glob(filepath.Join(strings.TrimSpace(string(module)), "promql", "promqltest", "testdata", "*.test"))
	require.NoError(t, err)

	texts, checks, excluded := map[string]string{}, 0, 0
	for _, path := range paths {
		content, err := os.ReadFile(path)
		require.NoError(t, err)
		name, lines := filepath.Base(path), strings.Split(string(content), "\n")
		isCheck := func(line string) bool { return strings.HasPrefix(strings.TrimSpace(line), "eval") }
		checks += len(slices.DeleteFunc(slices.Clone(lines), func(line string) bool { return !isCheck(line) }))
		for _, e := range exclusions() {
			for _, number := range e.lines[name] {
				require.True(t, isCheck(lines[number-1]), "%s:%d, excluded because %s", name, number, e.reason)
				excluded++
				for i := number - 1; i == number-1 || i < len(lines) && lines[i] != strings.TrimSpace(lines[i]); i++ { // Its expectations are indented.
					lines[i] = ""
				}
			}
		}
		texts[name] = strings.Join(lines, "\n")
	}
	require.Equal(t, scriptChecks, checks)
	t.Logf("%d checks, %d of them excluded", checks, excluded)
	return texts
}

// scriptRun is one way to run the scripts.
type scriptRun struct {
	flush     bool
	shardCost int
}

func (r scriptRun) String() string {
	return fmt.Sprintf("flushed=%t,split=%t", r.flush, r.shardCost != query.DefaultShardCost)
}

func (r scriptRun) run(t *testing.T, store table.Store, options storage.Options) {
	options.FlushInterval = 100 * 365 * 24 * time.Hour // Only when told.
	db := storagetest.OpenOn(t, store, options)
	guards := guard.New(db, guard.DefaultLimits(), nil, nil)
	t.Cleanup(guards.Close)
	stores := &shiftedStores{db: db, dialect: ingest.New(db, guards, nil).LabelsDialect("test"), flush: r.flush}

	// The scripts are written for these two experimental settings.
	settings := query.EngineOptions(query.DefaultLimits(), nil)
	settings.EnableDelayedNameRemoval, settings.Parser = true, parser.NewParser(promqltest.TestParserOpts)
	engine := query.NewEngine(settings, r.shardCost)
	for name, text := range scripts(t) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			promqltest.RunTestWithStorage(t, text, engine, func(testing.TB) promstorage.Storage { return stores.next() })
		})
	}
}

func TestPromQLScriptsEmbedded(t *testing.T) {
	for _, run := range []scriptRun{{false, query.DefaultShardCost}, {true, query.DefaultShardCost}, {false, 1}} {
		t.Run(run.String(), func(t *testing.T) {
			run.run(t, storagetest.Store(t), storage.Options{})
		})
	}
}
