//go:build integration

package prometheus

import (
	"bytes"
	"encoding/json"
	"flag"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/golang/snappy"
	"github.com/prometheus/prometheus/prompb"
	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/query"
	"github.com/promtsd/promtsd/storage"
	hbasestore "github.com/promtsd/promtsd/storage/hbase"
	"github.com/promtsd/promtsd/tests/cluster"
)

var (
	hbase    cluster.SharedHBase
	everyRun = flag.Bool("every-run", false, "also run the PromQL scripts on HBase from the head, and unsplit")
)

func TestMain(m *testing.M) { os.Exit(hbase.Run(m)) }

func TestPromQLScriptsHBase(t *testing.T) {
	runs := []scriptRun{{flush: true, shardCost: 1}}
	if *everyRun {
		runs = append(runs,
			scriptRun{shardCost: query.DefaultShardCost},
			scriptRun{shardCost: query.DefaultShardCost, flush: true})
	}
	for _, run := range runs {
		t.Run(run.String(), func(t *testing.T) {
			store, err := hbasestore.Open(t.Context(), hbasestore.Options{Quorum: hbase.Get(t).Quorum})
			require.NoError(t, err)
			t.Cleanup(func() { require.NoError(t, store.Close()) })
			run.run(t, store, storage.Options{DataTable: cluster.TableName()})
		})
	}
}

// backEnds starts a promtsd on each back end.
func backEnds(t *testing.T) map[string]*cluster.Server {
	return map[string]*cluster.Server{
		"embedded": cluster.RunPromtsd(t),
		"hbase":    cluster.RunPromtsd(t, hbase.Get(t).Flags(cluster.TableName())...),
	}
}

// flush has a promtsd move its samples into rows, as a clean shutdown does.
func flush(t *testing.T, server *cluster.Server) {
	require.NoError(t, server.Terminate())
	require.NoError(t, server.Restart())
}

// receiver is a Prometheus that takes remote writes.
func receiver(t *testing.T) *cluster.Server {
	return cluster.RunPrometheus(t, cluster.PrometheusOptions{Flags: []string{"--web.enable-remote-write-receiver"}})
}

// reader is a Prometheus with no data of its own, which reads from a promtsd.
func reader(t *testing.T, from *cluster.Server, debian bool) *cluster.Server {
	return cluster.RunPrometheus(t, cluster.PrometheusOptions{
		Config: example(t, "prometheus-read.yml", "127.0.0.1:4242", from.Addr), Debian: debian,
	})
}

// example returns a file of examples/ with old texts replaced by new ones.
func example(t *testing.T, name string, oldNew ...string) string {
	content, err := os.ReadFile("../../examples/" + name)
	require.NoError(t, err)
	for i := 0; i < len(oldNew); i += 2 {
		require.Contains(t, string(content), oldNew[i])
	}
	return strings.NewReplacer(oldNew...).Replace(string(content))
}

func post(t require.TestingT, address, contentType string, body []byte) (int, []byte) {
	//nolint:noctx // The client has a timeout.
	response, err := (&http.Client{Timeout: time.Minute}).Post(address, contentType, bytes.NewReader(body))
	require.NoError(t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	return response.StatusCode, text
}

func write(t *testing.T, to *cluster.Server, series []prompb.TimeSeries) {
	body, err := (&prompb.WriteRequest{Timeseries: series}).Marshal()
	require.NoError(t, err)
	status, text := post(t, to.URL+"/api/v1/write", "application/x-protobuf", snappy.Encode(nil, body))
	require.Equal(t, http.StatusNoContent, status, "%s", text)
}

// reply is an answer of the HTTP API.
type reply struct {
	Status, Error string
	Data          json.RawMessage
	Warnings      []string
}

// ask calls the HTTP API with parameters given as names and values.
func ask(t require.TestingT, server *cluster.Server, path string, parameters ...string) reply {
	form := url.Values{}
	for i := 0; i < len(parameters); i += 2 {
		form.Add(parameters[i], parameters[i+1])
	}
	//nolint:noctx // The client has a timeout.
	response, err := (&http.Client{Timeout: time.Minute}).Get(server.URL + "/api/v1/" + path + "?" + form.Encode())
	require.NoError(t, err)
	defer response.Body.Close()
	var r reply
	require.NoError(t, json.NewDecoder(response.Body).Decode(&r))
	return r
}
