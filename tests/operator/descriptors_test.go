//go:build integration

package operator

import (
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/adapter/adaptertest"
	"github.com/promtsd/promtsd/tests/cluster"
)

func TestIdleConnectionsLeaveStorageItsDescriptors(t *testing.T) {
	process := cluster.RunPromtsd(t)
	process.Args = append([]string{"sh", "-c", `ulimit -n 256 && exec "$@"`, "sh"}, process.Args...)
	require.NoError(t, process.Restart())
	s := adaptertest.At(process.URL)
	s.MustPut(t, adaptertest.Explosion("m", "id", 0, 1)...) // Its connection stays open.

	var last net.Conn
	for range 300 {
		idle, err := net.DialTimeout("tcp", process.Addr, time.Minute)
		require.NoError(t, err)
		t.Cleanup(func() { _ = idle.Close() })
		last = idle
	}
	// So many long names outgrow the store's memory, and need new files.
	for batch := range 20 {
		points := adaptertest.Explosion("m", "id", batch*1000, 1000)
		for _, point := range points {
			point.Tags["id"] += strings.Repeat("x", 1000)
		}
		s.MustPut(t, points...)
	}
	require.Contains(t, s.Get(t, "/api/v1/query?query=count(m)"), `"20001"`)

	require.NoError(t, last.SetDeadline(time.Now().Add(time.Minute)))
	refusal, err := io.ReadAll(last)
	require.NoError(t, err)
	require.Contains(t, string(refusal), "limit of 96 connections (--web.max-connections, lowered to fit ulimit -n 256)")
	require.Contains(t, process.Logs(), "Lowered --web.max-connections")
}

// breakStore takes the data folder away, and writes until the store needs a new file.
func breakStore(t *testing.T, process *cluster.Server) {
	require.NoError(t, os.RemoveAll(process.DataDir))
	s := adaptertest.At(process.URL)
	for batch := range 10 {
		status, reply := s.Put(t, adaptertest.Explosion("m", "id", batch*2000, 2000)...)
		if status != http.StatusNoContent {
			require.Equal(t, http.StatusServiceUnavailable, status, reply)
			return
		}
	}
	t.Fatal("the store has not missed its folder")
}

func TestAStoppedStoreFailsTheHealthCheck(t *testing.T) {
	process := cluster.RunPromtsd(t, "--storage.exit-delay=1h")
	breakStore(t, process)
	status, _ := adaptertest.At(process.URL).Do(t, http.MethodGet, "/-/healthy", "")
	require.Equal(t, http.StatusServiceUnavailable, status)
	require.ErrorContains(t, process.Terminate(), "exit status 1")
}

func TestAStoppedStoreEndsTheProcess(t *testing.T) {
	process := cluster.RunPromtsd(t, "--storage.exit-delay=2s")
	breakStore(t, process)
	require.Eventually(t, func() bool { return !process.Running() }, time.Minute, 10*time.Millisecond)
	require.Contains(t, process.Logs(), "promtsd: storage has stopped")
}
