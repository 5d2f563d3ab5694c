//go:build integration

package versions

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/storage/table"
	"github.com/promtsd/promtsd/tests/cluster"
)

const (
	// epoch begins an hour.
	epoch = 1_699_999_200
	// HBase's guard against hot stores counts rows of over 100 cells, and refuses the 21st.
	hosts, pointsPerHost, step = 25, 120, 30
)

// samples holds the values of one metric by host and second.
type samples map[string]map[int64]float64

func hostName(i int) string { return fmt.Sprint("h", i) }

// generate gives every host a value at these steps of the hour.
func generate(from, to int, base float64) samples {
	made := samples{}
	for host := range hosts {
		points := map[int64]float64{}
		for i := from; i < to; i++ {
			points[int64(epoch+i*step)] = base + float64(host*pointsPerHost+i)
		}
		made[hostName(host)] = points
	}
	return made
}

func (s site) ownTables(t *testing.T) {
	stock := cluster.Stock{HBase: s.hbase, Table: cluster.TableName()}
	server := cluster.RunPromtsd(t, append(s.hbase.Flags(stock.Table), "--web.enable-admin-api")...)
	write(t, server, generate(0, pointsPerHost, 0))
	restart(t, server)
	correctAndDelete(t, server, stock)
}

// sharedTables works where each point has a cell of its own, so that rows are wide.
func (s site) sharedTables(t *testing.T) {
	stock := cluster.Stock{
		HBase: s.hbase, Table: cluster.TableName(), Config: map[string]string{"tsd.storage.enable_compaction": "false"},
	}
	require.NoError(t, s.hbase.CreateStockTables(stock.Table))
	config := filepath.Join(t.TempDir(), "opentsdb.conf")
	require.NoError(t, os.WriteFile(config, []byte(stock.ConfigText()), 0o600))
	server := cluster.RunPromtsd(t, "--opentsdb.config", config, "--web.enable-admin-api")

	write(t, server, generate(0, pointsPerHost, 0))
	restart(t, server)
	wide := 0
	require.NoError(t, s.open(t).Table(stock.Table).Scan(t.Context(), []table.Range{{}}, table.Filter{},
		func(row table.Row) error {
			if len(row.Cells) == pointsPerHost {
				wide++
			}
			return nil
		}))
	require.Equal(t, hosts, wide)

	correctAndDelete(t, server, stock)
	require.NoError(t, s.hbase.PutWideRow(stock.Table, "t", []byte("another client's"), 2*pointsPerHost))
}

// correctAndDelete changes a flushed hour, and has promtsd and a stock TSD read the result.
func correctAndDelete(t *testing.T, server *cluster.Server, stock cluster.Stock) {
	want := generate(0, pointsPerHost, 0)
	require.Equal(t, want, read(t, server))

	// The corrections are floats, so their cells have other qualifiers than those they replace.
	for _, corrections := range []samples{generate(7, 8, 0.5), generate(5, 115, 0.25)} {
		write(t, server, corrections)
		for host, points := range corrections {
			maps.Copy(want[host], points)
		}
		restart(t, server)
		require.Equal(t, want, read(t, server))
	}

	const deletion = "/api/v1/admin/tsdb/delete_series?match[]="
	call(t, server, http.MethodPost, deletion+`load{host="h0"}`, nil)
	delete(want, "h0")
	call(t, server, http.MethodPost, fmt.Sprintf("%sload&start=%d&end=%d", deletion, epoch, epoch+step), nil)
	for _, points := range want {
		delete(points, epoch)
		delete(points, epoch+step)
	}
	restart(t, server)
	require.Equal(t, want, read(t, server))

	// A TSD reads no journal, so this also shows that all was flushed.
	tsd := stock.RunTSD(t)
	require.Equal(t, want, read(t, tsd))
}

// restart flushes too: a shutdown that cannot flush fails.
func restart(t *testing.T, server *cluster.Server) {
	t.Helper()
	require.NoError(t, server.Terminate())
	require.NoError(t, server.Restart())
}

func call(t *testing.T, server *cluster.Server, method, path string, body []byte) []byte {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), method, server.URL+path, bytes.NewReader(body))
	require.NoError(t, err)
	request.Close = true
	client := http.Client{Timeout: patience}
	response, err := client.Do(request)
	require.NoError(t, err)
	defer response.Body.Close()
	reply, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	require.Less(t, response.StatusCode, http.StatusMultipleChoices, "%s: %s", path, reply)
	return reply
}

func write(t *testing.T, server *cluster.Server, values samples) {
	t.Helper()
	type point struct {
		Metric    string            `json:"metric"`
		Timestamp int64             `json:"timestamp"`
		Value     float64           `json:"value"`
		Tags      map[string]string `json:"tags"`
	}
	var points []point
	for host, series := range values {
		for at, value := range series {
			points = append(points, point{"load", at, value, map[string]string{"host": host}})
		}
	}
	body, err := json.Marshal(points)
	require.NoError(t, err)
	call(t, server, http.MethodPost, "/api/put?sync", body)
}

func read(t *testing.T, server *cluster.Server) samples {
	t.Helper()
	reply := call(t, server, http.MethodGet, fmt.Sprintf("/api/query?start=%d&end=%d&m=none:load", epoch, epoch+3599), nil)
	var elements []struct {
		Tags   map[string]string `json:"tags"`
		Points map[int64]float64 `json:"dps"`
	}
	require.NoError(t, json.Unmarshal(reply, &elements))
	found := samples{}
	for _, element := range elements {
		found[element.Tags["host"]] = element.Points
	}
	return found
}
