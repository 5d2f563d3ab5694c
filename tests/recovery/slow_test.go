//go:build integration

package recovery

import (
	"context"
	"flag"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/tests/cluster"
)

// queueLength is how long each call waits for the server's only handler.
const queueLength = 5 * time.Second

var slowThroughout = flag.Bool("slow-throughout", false,
	"keeps the server slow for the whole of a start and of a new series' write, which takes minutes")

func TestASlowServerIsWaitedForAndAPausedOneIsNoticed(t *testing.T) {
	t.Parallel()
	hbase := cluster.RunHBase(t, cluster.HBaseOptions{Settings: map[string]string{
		"hbase.regionserver.handler.count":      "1",
		"hbase.ipc.server.max.callqueue.length": "300",
	}})
	flags := hbase.Flags("tsdb")
	adapter := cluster.RunPromtsd(t, flags...)
	require.NoError(t, put(t.Context(), adapter, "a", 0))
	hog, err := hbase.NewHog("tsdb")
	require.NoError(t, err)

	stopHog := repeat(t, func(ctx context.Context) error { return hog.Occupy(ctx, queueLength) })
	stopProbe := repeat(t, func(ctx context.Context) error {
		time.Sleep(100 * time.Millisecond)
		return ready(ctx, adapter)
	})
	var late *cluster.Server
	var lateErr error
	var starting sync.WaitGroup
	starting.Go(func() { late, lateErr = cluster.StartPromtsd(flags...) })
	t.Cleanup(func() {
		starting.Wait()
		if late != nil {
			late.Close()
		}
	})

	require.NoError(t, put(t.Context(), adapter, "a", 1))
	answer, err := request(t.Context(), http.MethodGet, adapter.URL+"/api/query?start=1699999100&m=sum:cpu", "")
	require.NoError(t, err)
	require.Contains(t, answer, `"dps":{"1699999200":0,"1699999201":1}`)
	if *slowThroughout {
		require.NoError(t, put(t.Context(), adapter, "new", 2))
		starting.Wait()
	}
	stopHog()
	starting.Wait()
	stopProbe()
	require.NoError(t, lateErr)

	for _, server := range []*cluster.Server{adapter, late} {
		require.NotContains(t, server.Logs(), "Dropped a connection")
		require.NotContains(t, server.Logs(), "Storage is failing")
	}
	require.NoError(t, hbase.Master.Pause())
	paused := time.Now()
	for _, server := range []*cluster.Server{adapter, late} {
		noticed := func() bool { return ready(t.Context(), server) != nil }
		require.Eventually(t, noticed, patience, 100*time.Millisecond)
		require.Contains(t, server.Logs(), "the server has been mute")
		t.Logf("not ready after %s", time.Since(paused))
	}
}

// repeat does work in the background, and fails the test at its first error.
func repeat(t *testing.T, work func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var worker sync.WaitGroup
	worker.Go(func() {
		var err error
		for err == nil && ctx.Err() == nil {
			err = work(ctx)
		}
		if ctx.Err() == nil {
			t.Error(err)
		}
	})
	t.Cleanup(worker.Wait)
	return func() {
		cancel()
		worker.Wait()
	}
}

func ready(ctx context.Context, adapter *cluster.Server) error {
	_, err := request(ctx, http.MethodGet, adapter.URL+"/-/ready", "")
	return err
}

func put(ctx context.Context, adapter *cluster.Server, name string, second int) error {
	const point = `{"metric":"cpu","timestamp":%d,"value":%d,"tags":{"host":%q}}`
	body := fmt.Sprintf(point, epoch/1000+second, second, name)
	_, err := request(ctx, http.MethodPost, adapter.URL+"/api/put", body)
	return err
}

// request returns the body of an answer that means success.
func request(ctx context.Context, method, url, body string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	r, err := http.NewRequestWithContext(ctx, method, url, strings.NewReader(body))
	if err != nil {
		return "", err
	}
	response, err := http.DefaultClient.Do(r)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if response.StatusCode >= http.StatusMultipleChoices {
		return "", fmt.Errorf("%s: %s: %s", url, response.Status, answer)
	}
	return string(answer), err
}
