//go:build integration

package durability

import (
	"context"
	"flag"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/storage/hbase"
	"github.com/promtsd/promtsd/storage/table"
	"github.com/promtsd/promtsd/tests/cluster"
)

var outage = flag.Duration("outage", 0, "how long TestOutage keeps HBase down")

// TestOutage measures how soon after HBase writes resume.
func TestOutage(t *testing.T) {
	if *outage == 0 {
		t.Skip("this measures time, and runs only with -outage")
	}
	h, name := cluster.RunHBase(t, cluster.HBaseOptions{RegionServers: 2}), cluster.TableName()
	server, s := serve(t, h.Flags(name), "10s"), newStream(0, 1000)
	require.NoError(t, s.send(t.Context(), server.URL))
	before, err := server.PeakRSS()
	require.NoError(t, err)

	h.Kill()
	refusals := 0
	for start := time.Now(); time.Since(start) < *outage; refusals++ {
		var refusal statusError
		require.ErrorAs(t, s.send(t.Context(), server.URL), &refusal)
		require.Equal(t, http.StatusServiceUnavailable, refusal.status)
		time.Sleep(100 * time.Millisecond)
	}
	resumed := make(chan time.Time, 1)
	go func() {
		for s.send(t.Context(), server.URL) != nil && t.Context().Err() == nil {
			time.Sleep(100 * time.Millisecond)
		}
		resumed <- time.Now()
	}()
	restarted := time.Now()
	require.NoError(t, h.Revive())
	require.Eventually(t, func() bool {
		return readJournal(t.Context(), h.Quorum, name) == nil
	}, 3*time.Minute, 100*time.Millisecond)
	serving := time.Now()
	select {
	case at := <-resumed:
		after, err := server.PeakRSS()
		require.NoError(t, err)
		t.Logf("after %s and %d answers of 503, HBase served again in %s, and writes resumed %s after that; "+
			"peak memory went from %d to %d MB",
			*outage, refusals, serving.Sub(restarted), at.Sub(serving), before>>20, after>>20)
	case <-time.After(10 * time.Second):
		t.Fatal("writes did not resume within 10 s")
	}
	finish(t, server, s)
}

// readJournal reads every region of the journal through a new client.
func readJournal(ctx context.Context, quorum, name string) error {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	store, err := hbase.Open(ctx, hbase.Options{Quorum: quorum})
	if err != nil {
		return err
	}
	defer store.Close()
	return store.Table(name+"-journal").Scan(ctx, []table.Range{{}}, table.Filter{KeysOnly: true},
		func(table.Row) error { return nil })
}
