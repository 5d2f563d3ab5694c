//go:build integration

package opentsdb

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/storage/hbase"
	"github.com/promtsd/promtsd/storage/table"
	"github.com/promtsd/promtsd/tests/cluster"
)

var shared cluster.SharedHBase

func TestMain(m *testing.M) { os.Exit(shared.Run(m)) }

const (
	patience = time.Minute
	// epoch is the start of an hour, three hours before New York's clocks go back.
	epoch = 1_699_153_200
)

// site is an OpenTSDB installation.
type site struct{ cluster.Stock }

// newSite makes stock's tables. Its TSDs rewrite nothing, unless config says so.
func newSite(t *testing.T, config map[string]string) site {
	settings := map[string]string{"tsd.storage.enable_compaction": "false"}
	maps.Copy(settings, config)
	return site{shared.Stock(t, settings)}
}

func writeFile(t *testing.T, name, text string) string {
	path := filepath.Join(t.TempDir(), name)
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func (s site) flags(t *testing.T) []string {
	return []string{"--opentsdb.config", writeFile(t, "opentsdb.conf", s.ConfigText()), "--web.enable-admin-api"}
}

// attach runs promtsd on nothing but the site's own configuration.
func (s site) attach(t *testing.T, flags ...string) *cluster.Server {
	return cluster.RunPromtsd(t, append(s.flags(t), flags...)...)
}

func (s site) store(t *testing.T) table.Store {
	store, err := hbase.Open(t.Context(), hbase.Options{Quorum: s.HBase.Quorum})
	require.NoError(t, err)
	t.Cleanup(func() { _ = store.Close() })
	return store
}

// cells lists a table, with timestamps.
func cells(t *testing.T, rows table.Table) (lines []string) {
	require.NoError(t, rows.Scan(t.Context(), []table.Range{{}}, table.Filter{}, func(row table.Row) error {
		for _, cell := range row.Cells {
			lines = append(lines, fmt.Sprintf("%x %s:%x=%x @%d",
				row.Key, cell.Family, cell.Qualifier, cell.Value, cell.Timestamp))
		}
		return nil
	}))
	return lines
}

type reply struct {
	status int
	body   string
}

func send(server *cluster.Server, method, path, body string, headers ...string) (reply, error) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, server.URL+path, strings.NewReader(body))
	if err != nil {
		return reply{}, err
	}
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		request.Header.Set(name, value)
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return reply{}, err
	}
	defer response.Body.Close()
	content, err := io.ReadAll(response.Body)
	return reply{response.StatusCode, string(content)}, err
}

func do(t *testing.T, server *cluster.Server, method, path, body string, headers ...string) reply {
	t.Helper()
	got, err := send(server, method, path, body, headers...)
	require.NoError(t, err, "%s %s %s", method, path, body)
	return got
}

func get(t *testing.T, server *cluster.Server, path string) string {
	t.Helper()
	got := do(t, server, http.MethodGet, path, "")
	require.Equal(t, http.StatusOK, got.status, "%s: %s", path, got.body)
	return got.body
}

// putBody turns lines of the text format into the JSON of /api/put.
func putBody(lines []string) string {
	var points []string
	for _, line := range lines {
		fields, tags := strings.Fields(line), map[string]string{}
		for _, pair := range fields[3:] {
			key, value, _ := strings.Cut(pair, "=")
			tags[key] = value
		}
		encoded, _ := json.Marshal(tags)
		points = append(points, fmt.Sprintf(`{"metric":%q,"timestamp":%s,"value":%s,"tags":%s}`,
			fields[0], fields[1], fields[2], encoded))
	}
	return "[" + strings.Join(points, ",") + "]"
}

func put(t *testing.T, server *cluster.Server, lines ...string) {
	t.Helper()
	for batch := range slices.Chunk(lines, 2000) {
		got := do(t, server, http.MethodPost, "/api/put?sync&details", putBody(batch))
		require.Equal(t, http.StatusOK, got.status, got.body)
	}
}

func dial(t *testing.T, server *cluster.Server) net.Conn {
	conn, err := net.DialTimeout("tcp", server.Addr, patience)
	require.NoError(t, err)
	require.NoError(t, conn.SetDeadline(time.Now().Add(patience)))
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

// telnet sends lines that must raise no error. A stock TSD may store them a little later.
func telnet(t *testing.T, server *cluster.Server, lines ...string) {
	conn := dial(t, server)
	_, err := io.WriteString(conn, "put "+strings.Join(lines, "\nput ")+"\nversion\n")
	require.NoError(t, err)
	first, err := bufio.NewReader(conn).ReadString('\n')
	require.NoError(t, err)
	require.Contains(t, first, "built at revision")
}

// command runs a subcommand against a server, and returns its standard output.
func command(server *cluster.Server, args ...string) (string, error) {
	binary, err := cluster.PromtsdBinary()
	if err != nil {
		return "", err
	}
	ctx, cancel := context.WithTimeout(context.Background(), 2*patience)
	defer cancel()
	var faults strings.Builder
	run := exec.CommandContext(ctx, binary, append(args, "--url", server.URL)...)
	run.Stderr = &faults
	out, err := run.Output()
	if err != nil {
		err = fmt.Errorf("%w: %s", err, faults.String())
	}
	return string(out), err
}

func mustRun(t *testing.T, server *cluster.Server, args ...string) string {
	t.Helper()
	out, err := command(server, args...)
	require.NoError(t, err)
	return out
}

func eventually(t *testing.T, check func(*assert.CollectT)) {
	t.Helper()
	require.EventuallyWithT(t, check, 2*patience, 100*time.Millisecond)
}
