package opentsdb_test

import (
	"bufio"
	"compress/gzip"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/adapter"
	"github.com/promtsd/promtsd/adapter/adaptertest"
)

// These tests replay what each of OpenTSDB's common clients sends, and check
// what it needs back.

func TestTelnetClients(t *testing.T) {
	s := adaptertest.Start(t)
	require.NoError(t, dial(t, s, "").Close()) // Telegraf's probe at start-up.

	t.Run("tcollector", func(t *testing.T) {
		burst := "put tcollector 1700000010 2  host=a\nput tcollector 1700000005.250 1 host=a\n"
		conn := dial(t, s, "version\n"+burst+burst+"version\n")
		replies := bufio.NewReader(conn)
		for range 4 {
			_, err := replies.ReadString('\n')
			require.NoError(t, err)
		}
		require.Equal(t, `{"1700000005250":1,"1700000010000":2}`, dps(t, s, "sum:tcollector&ms"))
	})
	for name, c := range map[string]struct {
		lines, want string
		closes      bool
	}{
		"telegraf": {
			"put telegraf 1700000000 1.500000 \nput telegraf 1700000001 18446744073709551615 \n",
			`{"1700000000":1.5,"1700000001":1.8446744073709552E19}`, true,
		},
		"collectd": {
			"put collectd 1700000000 -nan fqdn=a  \r\nput collectd 1700000001 inf fqdn=a  \r\n" +
				"put collectd 1700000002 7 fqdn=a  env=x\r\n", `{"1700000002":7}`, false,
		},
		"icinga": {"put icinga 1700000000 0.25  host=a service=disk_C:(%)\n", `{"1700000000":0.25}`, false},
		"netdata": {
			"put netdata 1700000000 3.0000000 host=büro a=1 b=2 c=3 d=4 e=5 f=6 g=7 h=8 \n", `{"1700000000":3.0}`, false,
		},
	} {
		t.Run(name, func(t *testing.T) {
			conn := dial(t, s, c.lines)
			if c.closes {
				require.NoError(t, conn.Close())
			}
			awaitPoints(t, s, "sum:"+name, c.want)
		})
	}
	require.Equal(t, `["büro"]`, s.Get(t, "/api/suggest?type=tagv&q=b"))
}

func gzipped(t *testing.T, text string) string {
	var packed strings.Builder
	writer := gzip.NewWriter(&packed)
	_, err := io.WriteString(writer, text)
	require.NoError(t, err)
	require.NoError(t, writer.Close())
	return packed.String()
}

func TestHTTPSenders(t *testing.T) {
	s := adaptertest.Start(t)
	for name, c := range map[string]struct {
		body, want string
		headers    []string
	}{
		"tcollector": {
			`[{"metric": "tcollector", "timestamp": 1700000000, "value": 5.0, "tags": {"host": "a"}}]`,
			"5.0", []string{"Authorization: Basic dTpw"},
		},
		"telegraf": {
			gzipped(t, "[{\"metric\":\"telegraf\",\"timestamp\":1700000000,\"value\":\"5\",\"tags\":{}}\n]"), "5",
			[]string{"Content-Encoding: gzip", "Content-Type: applicaton/json"}, //nolint:misspell // As early releases send it.
		},
		"scollector": {
			gzipped(t, `[{"metric":"scollector","timestamp":1700000000,"value":0.5,"tags":{"host":"a"}}]`), "0.5",
			[]string{"Content-Encoding: gzip"},
		},
		"remote__storage_.total": {
			`[{"metric":"remote__storage_.total","timestamp":1700000000,"value":100000000000000000000,` +
				`"tags":{"at":"a_.9090"}}]`, "1.0E20", nil,
		},
	} {
		status, body := s.Do(t, http.MethodPost, "/api/put", c.body, c.headers...)
		require.Equal(t, http.StatusNoContent, status, body)
		require.Equal(t, `{"1700000000":`+c.want+"}", dps(t, s, "sum:"+name))
	}
	status, _ := s.Do(t, http.MethodPost, "/api/metadata/put", "[]") // scollector's other call.
	require.Equal(t, http.StatusNotFound, status)

	t.Run("netdata does not wait for replies", func(t *testing.T) {
		var requests string
		for i := range 3 {
			body := fmt.Sprintf(`[{"metric":"netdata","timestamp":%d,"value":%d,"tags":{"host":"a"}}]`, 1700000000+i, i)
			requests += fmt.Sprintf("POST /api/put HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"+
				"Content-Length: %d\r\n\r\n%s", len(body), body)
		}
		dial(t, s, requests)
		awaitPoints(t, s, "sum:netdata", `{"1700000000":0,"1700000001":1,"1700000002":2}`)
	})
	t.Run("chunked", func(t *testing.T) {
		body := `{"metric":"chunked","timestamp":1700000000,"value":1}`
		dial(t, s, fmt.Sprintf("POST /api/put HTTP/1.1\r\nHost: localhost\r\nTransfer-Encoding: chunked\r\n\r\n%x\r\n%s\r\n"+
			"0\r\n\r\n", len(body), body))
		awaitPoints(t, s, "sum:chunked", `{"1700000000":1}`)
	})
}

func TestQueryClients(t *testing.T) {
	s := adaptertest.Start(t)
	at := time.Now().Unix()/60*60 - 180
	converse(t, s, fmt.Sprintf("put cpu %d 60 host=a\nput cpu %d 180 host=a\n", at, at+60))
	fill := strings.NewReplacer("T0", fmt.Sprint(at), "T1", fmt.Sprint(at+60))
	s.Do(t, http.MethodPost, "/api/annotation", fill.Replace(`{"startTime":T1,"description":"deploy"}`))
	for name, c := range map[string][3]string{
		"Bosun": {
			"/api/query", `{"start":"10m-ago","end":T1,"queries":[{"aggregator":"sum","metric":"cpu","rate":true,` +
				`"rateOptions":{},"tags":{"host":"*"}}]}`, `..."dps":{"T1":2.0}}]`,
		},
		"Grafana in the browser": {
			"/api/query",
			`{"start":T0000,"msResolution":true,"globalAnnotations":true,"showQuery":true,"queries":[{
				"refId":"A","alias":"x","metric":"cpu","aggregator":"sum",
			"downsample":"1m-avg-null","rateOptions":{"counter":false,"dropResets":true},"tags":{},
				"filters":[{"type":"literal_or","tagk":"host","filter":"a|a","groupBy":true}]}]}`,
			`[{"metric":"cpu","tags":{"host":"a"},"aggregateTags":[],"query":{..."index":0...},` +
				`"globalAnnotations":[{..."deploy"..."startTime":T1,...}],"dps":{"T0000":60.0,"T1000":180.0,"...":null...`,
		},
		"Grafana's alerts": {
			"/api/query?arrays=true",
			`{"start":T0000,"end":T1000,"queries":[{"metric":"cpu","aggregator":"sum","downsample":"1m-avg-"}]}`,
			`..."dps":[[T0,60.0],[T1,180.0]]}]`,
		},
		"Grafana's test":      {"/api/suggest?type=metrics&q=cpu&max=1000", "", `["cpu"]`},
		"Grafana's functions": {"/api/aggregators", "", `[..."sum"...]`},
		"Grafana's filters":   {"/api/config/filters", "", `{..."literal_or":{...}`},
		"Grafana's variables": {"/api/search/lookup?m=cpu{host=*}&limit=1000", "", `..."results":[{..."tags":{"host":"a"}}]...`},
		"check_tsd":           {"/q?start=600s-ago&m=sum:cpu&ascii&nagios", "", "cpu T0 60 host=a\ncpu T1 180 host=a\n"},
		"check_tsd_v2": {
			"/api/query?start=600s-ago&m=sum:rate{counter,,}:cpu&m=sum:rate{,,5}:cpu&noAnnotations=true",
			"", `...{"T1":2.0}...{"T1":2.0}}]`,
		},
		"vmctl's metrics": {"/api/suggest?type=metrics&q=c&max=100000000000", "", `["cpu"]`},
		"vmctl's series":  {"/api/search/lookup?m=cpu&limit=100000000", "", `..."totalResults":1}`},
		"vmctl's data": {
			"/api/query?start=T0&end=T1&m=sum:1m-avg-none:cpu{host=a}", "", `..."dps":{"T0":60.0,"T1":180.0}}]`,
		},
	} {
		method := http.MethodPost
		if c[1] == "" {
			method = http.MethodGet
		}
		status, body := s.Do(t, method, fill.Replace(c[0]), fill.Replace(c[1]))
		require.Equal(t, http.StatusOK, status, name, body)
		requireLike(t, fill.Replace(c[2]), body, name)
	}
}

func TestARefusedPointDoesNotStallScollector(t *testing.T) {
	var log lockedLog
	s := adaptertest.Start(t, func(o *adapter.Options) {
		o.Limits.MaxTags = 1
		o.Logger = slog.New(slog.NewTextHandler(&log, nil))
	})
	const agent = "User-Agent: Scollector/0.8.0 (rack 7)"
	const batch = `[{"metric":"m","timestamp":1700000000,"value":1,"tags":{"a":"b"}},
		{"metric":"m","timestamp":1700000000,"value":2,"tags":{"a":"b","c":"d"}}]`
	status, _ := s.Do(t, http.MethodPost, "/api/put", batch, agent)
	require.Equal(t, http.StatusNoContent, status)
	require.Equal(t, `{"1700000000":1}`, dps(t, s, "sum:m"))
	require.Regexp(t, `promtsd_samples_refused_total{[^}]*max_tags[^}]*} 1\n`, s.Get(t, "/metrics"))
	require.Eventually(t, func() bool { return log.has("Refusing samples") }, time.Minute, 10*time.Millisecond)

	status, _ = s.Do(t, http.MethodPost, "/api/put", batch)
	require.Equal(t, http.StatusBadRequest, status)
	status, _ = s.Do(t, http.MethodPost, "/api/put?details", batch, agent)
	require.Equal(t, http.StatusBadRequest, status)
}

// lockedLog is a log that a test may read while the server writes it.
type lockedLog struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *lockedLog) Write(line []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(line)
}

func (l *lockedLog) has(part string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return strings.Contains(l.text.String(), part)
}
