//go:build integration

package prometheus

import (
	"fmt"
	"math/rand/v2"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/tests/cluster"
)

// TestCopyRoundTrip takes history from a Prometheus to the embedded store, from
// there to HBase, and out to another Prometheus.
func TestCopyRoundTrip(t *testing.T) {
	data, samples := generator{rand.New(rand.NewPCG(*seed, 0))}.data(), 0
	for _, s := range data {
		samples += len(s.Samples) + len(s.Histograms)
	}
	servers := backEnds(t)
	chain := []*cluster.Server{receiver(t), servers["embedded"], servers["hbase"], receiver(t)}
	write(t, chain[0], data)
	everything := []string{"query", `{__name__=~".+"}[2h]`, "time", seconds(dataEnd)}
	want := normal(t, ask(t, chain[0], "query", everything...))
	require.Len(t, want, 1+len(data))

	binary, err := cluster.PromtsdBinary()
	require.NoError(t, err)
	for i, to := range chain[1:] {
		command := exec.CommandContext(t.Context(), binary, "copy", "--from", chain[i].URL, "--to", to.URL)
		command.Dir = t.TempDir()
		output, err := command.CombinedOutput()
		require.NoError(t, err, "%s", output)
		require.Contains(t, string(output), fmt.Sprintf("Copied %d samples", samples))
		require.Contains(t, string(output), "counts and checksums match")
		betweenPromtsds := to == servers["hbase"]
		require.Equal(t, !betweenPromtsds, strings.Contains(string(output), "NOT copied"), "%s", output)
		require.Equal(t, want, normal(t, ask(t, to, "query", everything...)))
	}
}
