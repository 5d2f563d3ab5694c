package durability

import (
	"context"
	"io"
	"math/rand/v2"
	"net/http"
	"regexp"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/tests/cluster"
)

const rounds = 6

// killTests take flags that choose an empty store. Each leaves everything
// flushed and returns the number of finite samples in the store.
func killTests() map[string]func(t *testing.T, store []string) int {
	return map[string]func(*testing.T, []string) int{
		"right after a 204":           killAfterAcknowledgement,
		"amid writes and flushes":     killAmidFlushes,
		"during the flush at the end": killDuringLastFlush,
	}
}

func TestKillOnTheEmbeddedStore(t *testing.T) {
	for name, test := range killTests() {
		t.Run(name, func(t *testing.T) { require.Positive(t, test(t, nil)) })
	}
}

func serve(t *testing.T, store []string, flushInterval string) *cluster.Server {
	return cluster.RunPromtsd(t, append([]string{"--storage.lease=1s", "--storage.flush-interval=" + flushInterval}, store...)...)
}

// finish has the server flush, and checks the stream on a new one.
func finish(t *testing.T, server *cluster.Server, s *stream) int {
	require.NoError(t, server.Terminate())
	require.NoError(t, server.Restart())
	return s.requireAll(t, server.URL)
}

func killAfterAcknowledgement(t *testing.T, store []string) int {
	server, s := serve(t, store, "1h"), newStream(0, 200)
	for range rounds {
		require.NoError(t, s.send(t.Context(), server.URL))
		require.NoError(t, server.Restart())
		s.requireAll(t, server.URL)
	}
	return finish(t, server, s)
}

func killAmidFlushes(t *testing.T, store []string) int {
	// Every batch advances sample time by the flush interval.
	server, s := serve(t, store, "100ms"), newStream(0, 200)
	random := rand.New(rand.NewPCG(*seed, 0))
	for range rounds {
		require.NoError(t, s.send(t.Context(), server.URL))
		ctx, stop := context.WithCancel(t.Context())
		var sender sync.WaitGroup
		sender.Go(func() {
			for s.send(ctx, server.URL) == nil {
				pause(ctx, 10*time.Millisecond)
			}
		})
		awaitFlush(t, server)
		time.Sleep(time.Duration(random.Int64N(int64(200 * time.Millisecond))))
		server.Kill()
		stop()
		sender.Wait()
		require.NoError(t, server.Restart())
		s.requireAll(t, server.URL)
	}
	return finish(t, server, s)
}

func killDuringLastFlush(t *testing.T, store []string) int {
	server, s := serve(t, store, "1h"), newStream(0, 3000)
	random := rand.New(rand.NewPCG(*seed, 0))
	send := func() {
		for range 3 {
			require.NoError(t, s.send(t.Context(), server.URL))
		}
	}
	send()
	start := time.Now()
	require.NoError(t, server.Terminate())
	longest := time.Since(start)
	require.NoError(t, server.Restart())
	for interrupted := 0; interrupted < rounds; {
		send()
		require.NoError(t, server.Signal(syscall.SIGTERM))
		delay := time.Duration(random.Float64() * float64(longest))
		time.Sleep(delay)
		if server.Running() {
			interrupted++
		} else {
			longest = delay
		}
		require.NoError(t, server.Restart())
		s.requireAll(t, server.URL)
	}
	return finish(t, server, s)
}

// awaitFlush waits until the server has flushed a partition since it started.
func awaitFlush(t *testing.T, server *cluster.Server) {
	flushed := regexp.MustCompile(`(?m)^promtsd_flushes_total\{result="success"\} [1-9]`)
	require.Eventually(t, func() bool {
		response, err := (&http.Client{Timeout: 10 * time.Second}).Get(server.URL + "/metrics")
		if err != nil {
			return false
		}
		defer response.Body.Close()
		metrics, err := io.ReadAll(response.Body)
		return err == nil && flushed.Match(metrics)
	}, time.Minute, 20*time.Millisecond)
}
