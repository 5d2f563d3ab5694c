//go:build integration

package recovery

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/storage"
	"github.com/promtsd/promtsd/storage/clock"
	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/stock"
	"github.com/promtsd/promtsd/storage/storagetest"
	"github.com/promtsd/promtsd/tests/cluster"
)

// promptPuts keeps a TSD from holding each put back for a second.
var promptPuts = map[string]string{"tsd.storage.flush_interval": "1"}

func post(t *testing.T, url, body string) []byte {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, url, strings.NewReader(body))
	require.NoError(t, err)
	client := http.Client{Timeout: patience}
	response, err := client.Do(request)
	require.NoError(t, err)
	defer response.Body.Close()
	reply, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	require.Less(t, response.StatusCode, http.StatusMultipleChoices, string(reply))
	return reply
}

func stockPut(t *testing.T, tsd *cluster.Server, at int64, value int) {
	t.Helper()
	point := fmt.Sprintf(`{"metric":"cpu","tags":{"host":"a"},"timestamp":%d,"value":%d}`, at/1000, value)
	post(t, tsd.URL+"/api/put?sync", point)
}

func stockQuery(t *testing.T, tsd *cluster.Server) map[int64]float64 {
	t.Helper()
	const query = `{"start":%d,"end":%d,"msResolution":true,"queries":[{"metric":"cpu","aggregator":"none"}]}`
	reply := post(t, tsd.URL+"/api/query", fmt.Sprintf(query, epoch, epoch+format.Hour))
	var series []struct {
		Points map[int64]float64 `json:"dps"`
	}
	require.NoError(t, json.Unmarshal(reply, &series))
	require.Len(t, series, 1)
	return series[0].Points
}

func TestAPointThatATSDWroteSinceTheLastFlushIsCorrected(t *testing.T) {
	t.Parallel()
	site := shared.Stock(t, promptPuts)
	tsd := site.RunTSD(t)
	db := open(t, site.HBase, storage.Options{DataTable: site.Table})
	storagetest.Write(t, db, host("a"), format.FloatPoint(epoch, 0.5))
	flush(t, db)
	want := map[int64]float64{epoch: 0.5}

	// The TSD's query compacts the row, so the second round meets its compacted cell.
	for _, at := range []int64{epoch + 600_000, epoch + 1_200_000} {
		stockPut(t, tsd, at, 1)
		storagetest.Write(t, db, host("a"), format.FloatPoint(at, 2.5))
		flush(t, db)
		want[at] = 2.5
		require.Equal(t, want, stockQuery(t, tsd))
		require.Equal(t, want, floats(t, db, host("a")))
	}
}

func TestATSDsPutToAnIndexedRowMakesTablesSharedAgain(t *testing.T) {
	t.Parallel()
	site := shared.Stock(t, promptPuts)
	tsd := site.RunTSD(t)
	stockPut(t, tsd, epoch, 0)
	// Puts pass unnoticed for as long after a take-over as clocks may differ. A slow clock shortens the wait.
	const wait = 3 * time.Second
	slow := func() time.Time { return time.Now().Add(wait - clock.Tolerance) }
	db := open(t, site.HBase, storage.Options{DataTable: site.Table, Lease: 200 * time.Millisecond, Clock: slow})
	require.NoError(t, db.Ownership().TakeOver(t.Context(), stock.TakeOverOptions{}))

	time.Sleep(wait)
	storagetest.Write(t, db, host("a"), format.FloatPoint(epoch+1000, 1))
	flush(t, db)
	want := map[int64]float64{epoch: 0, epoch + 1000: 1}
	require.Equal(t, want, stockQuery(t, tsd))
	isShared := func() bool { return db.Status().Shared }
	require.Never(t, isShared, wait, tick, "neither our own flush nor a TSD's query is a put")

	// One put in ten has a timestamp like ours.
	for n := range 10 {
		at := epoch + int64(n+2)*1000
		stockPut(t, tsd, at, n)
		want[at] = float64(n)
	}
	require.Eventually(t, isShared, patience, tick)
	require.Equal(t, want, floats(t, db, host("a")))
}
