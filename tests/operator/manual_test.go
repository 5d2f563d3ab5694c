//go:build integration

package operator

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/adapter/adaptertest"
	"github.com/promtsd/promtsd/tests/cluster"
)

// TestTheManualsCommands runs each sh block that is made only of commands which
// need no more than a server. cmd/promtsd's tests check the flags of the rest.
func TestTheManualsCommands(t *testing.T) {
	const usual = "127.0.0.1:4242"
	var (
		block     = regexp.MustCompile("(?s)```sh\n(.*?)```")
		otherTool = regexp.MustCompile(
			`(?m)^(?:make|go|git|docker|systemctl|hbase|tsdb|mvn|sudo|cd|bin/)|promtsd (?:serve|copy|import [^-])`)
		address = regexp.MustCompile(`://[^/\s'"]+`)
	)
	binary, err := cluster.PromtsdBinary()
	require.NoError(t, err)
	examples, err := filepath.Abs("../../examples")
	require.NoError(t, err)
	pages, err := filepath.Glob("../../docs/*.md")
	require.NoError(t, err)
	topPages, err := filepath.Glob("../../*.md")
	require.NoError(t, err)

	ran := 0
	for _, path := range append(pages, topPages...) {
		page, err := os.ReadFile(path)
		require.NoError(t, err)
		var scripts []string
		for _, code := range block.FindAllStringSubmatch(strings.ReplaceAll(string(page), "localhost:4242", usual), -1) {
			if !otherTool.MatchString(code[1]) && !address.MatchString(strings.ReplaceAll(code[1], "://"+usual, "")) {
				scripts = append(scripts, code[1])
			}
		}
		if len(scripts) == 0 {
			continue
		}
		ran += len(scripts)
		t.Run(filepath.Base(path), func(t *testing.T) {
			server, dir := cluster.RunPromtsd(t, "--web.enable-admin-api"), t.TempDir()
			adaptertest.At(server.URL).MustPut(t, adaptertest.Explosion("http_requests_total", "path", 0, 3)...)
			require.NoError(t, os.Symlink(examples, filepath.Join(dir, "examples")))
			require.NoError(t, os.Symlink(binary, filepath.Join(dir, "promtsd")))
			_, port, _ := strings.Cut(server.Addr, ":")
			for _, script := range scripts {
				shell := exec.CommandContext(t.Context(), "timeout", "60", "bash", "-euo", "pipefail", "-c",
					strings.ReplaceAll(script, "4242", port))
				shell.Dir, shell.Env = dir, append(os.Environ(), "PATH="+dir+":"+os.Getenv("PATH"), "PROMTSD_URL="+server.URL)
				output, err := shell.CombinedOutput()
				require.NoError(t, err, "%s\n%s", script, output)
			}
		})
	}
	require.GreaterOrEqual(t, ran, 6)
}
