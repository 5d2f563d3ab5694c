//go:build integration

package opentsdb

import (
	"context"
	"net"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/tests/cluster"
)

func TestExampleSender(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 2*patience)
	defer cancel()
	ours := cluster.RunPromtsd(t)
	out, err := exec.CommandContext(ctx, "../../examples/legacy-sender.sh", ours.Addr).CombinedOutput()
	require.NoError(t, err, string(out))
	require.Regexp(t, `^\{"success":1,"failed":0\}\n.*"web01".*:42\}.*\n.*"60.5"`, string(out))
	require.Contains(t, string(out), ":18.5}")
}

func TestCollectd(t *testing.T) {
	ours := newSite(t, nil).attach(t)
	example, err := os.ReadFile("../../examples/collectd.conf")
	require.NoError(t, err)
	_, port, err := net.SplitHostPort(ours.Addr)
	require.NoError(t, err)
	config := "Hostname \"node1\"\nBaseDir \"" + t.TempDir() + "\"\n" +
		strings.NewReplacer(`"4242"`, `"`+port+`"`, "Interval 10", "Interval 0.5").Replace(string(example))
	binary, err := exec.LookPath("collectd")
	if err != nil {
		binary = "/usr/sbin/collectd" // Not on an ordinary user's path.
	}
	collectd := exec.CommandContext(t.Context(), binary, "-f", "-C", writeFile(t, "collectd.conf", config))
	require.NoError(t, collectd.Start(), "install collectd-core")
	t.Cleanup(func() { _ = collectd.Wait() }) // The test's context has ended it.

	for _, metric := range []string{"load.load.shortterm", "memory.used.memory"} {
		eventually(t, func(c *assert.CollectT) {
			series := raw(c, ours, metric)
			require.Len(c, series, 1)
			require.Equal(c, map[string]string{"fqdn": "node1", "env": "demo"}, series[0].Tags)
			require.GreaterOrEqual(c, len(series[0].Points), 2)
		})
	}
	require.NotRegexp(t, `(?m)^promtsd_samples_refused_total.* [1-9]\d*$`, get(t, ours, "/metrics"))
}
