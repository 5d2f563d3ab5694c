//go:build integration

package operator

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/adapter/adaptertest"
	"github.com/promtsd/promtsd/tests/cluster"
)

func freeAddress(t *testing.T) string {
	port, err := cluster.FreePort()
	require.NoError(t, err)
	return fmt.Sprintf("127.0.0.1:%d", port)
}

func TestDemo(t *testing.T) {
	binary, err := cluster.PromtsdBinary()
	require.NoError(t, err)
	address, scratch := freeAddress(t), t.TempDir()
	var output strings.Builder
	demo := exec.CommandContext(t.Context(), "../../examples/demo.sh")
	demo.Env = append(os.Environ(), "PROMTSD="+binary, "PROMTSD_ADDRESS="+address, "PROMETHEUS_ADDRESS="+freeAddress(t),
		"TMPDIR="+scratch)
	demo.Stdout, demo.Stderr = &output, &output
	demo.Cancel = func() error { return demo.Process.Signal(syscall.SIGTERM) }
	require.NoError(t, demo.Start())

	s := adaptertest.At("http://" + address)
	require.Eventually(t, func() bool {
		response, err := s.Client.Get(s.URL + "/-/ready")
		return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK &&
			strings.Contains(s.Get(t, "/api/v1/query?query=sum(up)"), `"2"`)
	}, 2*time.Minute, 200*time.Millisecond, "Prometheus scrapes itself and promtsd")

	require.NoError(t, demo.Cancel())
	require.NoError(t, demo.Wait(), output.String())
	require.Contains(t, output.String(), "Open "+s.URL)
	left, err := os.ReadDir(scratch)
	require.NoError(t, err)
	require.Empty(t, left)
}
