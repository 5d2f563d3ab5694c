package main

import (
	"context"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/adapter"
	"github.com/promtsd/promtsd/adapter/adaptertest"
)

// readyLog passes on the URL of the log's line "Ready".
type readyLog chan string

func (l readyLog) Write(line []byte) (int, error) {
	var entry struct{ Msg, URL string }
	if json.Unmarshal(line, &entry) == nil && entry.Msg == "Ready" {
		l <- entry.URL
	}
	return len(line), nil
}

// startServe runs "promtsd serve" in this process, until stop or the test's end.
// Its error fails the test, unless stop has returned it.
func startServe(t *testing.T, dir string, flags ...string) (s *adaptertest.Server, stop func() error) {
	ctx, cancel := context.WithCancel(context.Background())
	ready, ended := make(readyLog, 1), make(chan error, 1)
	go func() {
		ended <- newCLI(nil, io.Discard, ready).run(ctx,
			append([]string{"serve", "--listen=127.0.0.1:0", "--log.format=json", "--storage.path", dir}, flags...))
	}()
	select {
	case url := <-ready:
		s = adaptertest.At(url)
	case err := <-ended:
		t.Fatal(err)
	}
	stopped := false
	stop = func() error {
		stopped = true
		cancel()
		return <-ended
	}
	t.Cleanup(func() {
		if !stopped {
			require.NoError(t, stop())
		}
	})
	return s, stop
}

func tempFile(t *testing.T, content string) string {
	path := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func TestRestartAndSnapshotRestore(t *testing.T) {
	dir := t.TempDir()
	countOf := func(s *adaptertest.Server) string { return s.Get(t, "/api/v1/query?query=count(m)") }
	s, stop := startServe(t, dir, "--web.enable-admin-api")
	s.MustPut(t, adaptertest.Explosion("m", "id", 0, 3)...)
	status, reply := s.Do(t, http.MethodPost, "/api/v1/admin/tsdb/snapshot", "")
	require.Equal(t, http.StatusOK, status, reply)
	var snapshot struct{ Data struct{ Name string } }
	require.NoError(t, json.Unmarshal([]byte(reply), &snapshot))
	s.MustPut(t, adaptertest.Explosion("m", "id", 3, 2)...)
	require.NoError(t, stop())

	s, stop = startServe(t, dir, "--read-only")
	require.Contains(t, countOf(s), `"5"`)
	status, _ = s.Put(t, adaptertest.Explosion("m", "id", 0, 1)...)
	require.Equal(t, http.StatusForbidden, status)
	require.NoError(t, stop())

	restored := filepath.Join(t.TempDir(), "restored")
	require.NoError(t, os.CopyFS(restored, os.DirFS(filepath.Join(dir, "snapshots", snapshot.Data.Name))))
	require.NoError(t, os.RemoveAll(dir))
	s, _ = startServe(t, restored)
	require.Contains(t, countOf(s), `"3"`, "the snapshot holds what was not flushed yet")
	s.MustPut(t, adaptertest.Explosion("m", "id", 100, 1)...)
	require.Contains(t, countOf(s), `"4"`)
}

func TestAShutdownThatRunsOutOfTimeLosesNothing(t *testing.T) {
	dir := t.TempDir()
	s, stop := startServe(t, dir, "--storage.shutdown-timeout=0")
	s.MustPut(t, adaptertest.Explosion("m", "id", 0, 3)...)
	require.ErrorContains(t, stop(), "--storage.shutdown-timeout")
	s, _ = startServe(t, dir)
	require.Contains(t, s.Get(t, "/api/v1/query?query=count(m)"), `"3"`)
}

func TestSiteConfigUnderTheLimitsFileAndSIGHUP(t *testing.T) {
	site := tempFile(t, "tsd.storage.max_tags = 8\r\ntsd.core.auto_create_metrics = false\r\n"+
		"tsd.storage.uid.width.tagv = 2\r\ntsd.mode = ro\r\n")
	limits := tempFile(t, "max_tags: 9\n")
	s, _ := startServe(t, t.TempDir(), "--opentsdb.config", site, "--limits.file", limits, "--no-read-only")
	require.Regexp(t, `"read_only":false.*max_tags: 9.*create_metrics: false`, s.Get(t, "/api/admin/status"))
	require.Contains(t, s.Get(t, "/api/admin/uids"), `"kind":"tagv","width_bytes":2`)

	// Only a signal or a request loads an empty file.
	require.NoError(t, os.Truncate(limits, 0))
	require.NoError(t, syscall.Kill(os.Getpid(), syscall.SIGHUP))
	require.Eventually(t, func() bool { return strings.Contains(s.Get(t, "/api/admin/status"), "max_tags: 8") }, time.Minute,
		10*time.Millisecond)
}

func closedPort(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	return listener.Addr().String()
}

func TestServeNamesTheFixForUsualMistakes(t *testing.T) {
	locked, untouched := t.TempDir(), filepath.Join(t.TempDir(), "data")
	running, _ := startServe(t, locked)
	for flag, want := range map[string]string{
		"--listen=" + running.Address: "choose another --listen",
		"--listen=4242":               "HOST:PORT",
		"--storage.path=" + locked:    "locked by another promtsd",
		"--hbase.table=tsdb":          "needs --hbase.quorum",
		"--hbase.quorum=":             "--hbase.quorum is empty",
		"--web.config.file=":          "--web.config.file is empty",
		"--listen=":                   "--listen is empty",
		"--read-only=true":            "write --read-only or --no-read-only",
		"--hbase.qorum=zk":            "see promtsd serve --help",
		"--retention=400":             "such as 30s",
		"--retention=6m":              "m means minutes",
		"--read-only":                 "--storage.path",
		"--query.max-series=-1":       "0 means no limit",
		"--limits.file=absent.yml":    "--limits.file: open absent.yml",
		"--limits.file=" + tempFile(t, "\nmax_series: -1"):                               "line 2",
		"--web.config.file=" + tempFile(t, "basic_auth_users: {a: b}"):                   "htpasswd",
		"--web.config.file=" + tempFile(t, "users: {}"):                                  "line 1",
		"--opentsdb.config=" + tempFile(t, "tsd.storage.use_otsdb_timestamp=true"):       "--read-only",
		"--opentsdb.config=" + tempFile(t, "tsd.storage.hbase.zk_quorum="+closedPort(t)): "add --hbase.quorum for HBase",
	} {
		args := []string{"serve", flag}
		for _, other := range []string{"--listen=127.0.0.1:0", "--storage.path=" + untouched} {
			if name, _, _ := strings.Cut(other, "="); !strings.HasPrefix(flag, name) {
				args = append(args, other)
			}
		}
		_, _, err := runCLI(t, "", args...)
		require.ErrorContains(t, err, want, flag)
		require.NotContains(t, err.Error(), "\n", flag)
		require.NoDirExists(t, untouched, flag)
	}
}

func TestSiteConfigWithNoQuorumDoesNotChooseAFolder(t *testing.T) {
	t.Chdir(t.TempDir())
	_, _, err := runCLI(t, "", "serve", "--listen=127.0.0.1:0", "--opentsdb.config", tempFile(t, "tsd.network.port = 4242"))
	require.ErrorContains(t, err, "add --hbase.quorum")
	require.NoDirExists(t, "data")
}

func TestClientsNameTheFixForUsualMistakes(t *testing.T) {
	web := adaptertest.NewWebConfig(t)
	plain, secured := adaptertest.Start(t), adaptertest.Start(t, func(o *adapter.Options) { o.WebConfigFile = web.File })
	trust := "--http.config.file=" + tempFile(t, "tls_config: {ca_file: "+web.CertificateFile+"}")
	mute := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }))
	defer mute.Close()
	for want, flags := range map[string][]string{
		`start "promtsd serve"`:       {"--url=http://" + closedPort(t)},
		"must look like http://":      {"--url=" + plain.Address},
		"no path after the port":      {"--url=" + plain.URL + "/wrong"},
		"start --url with http://":    {"--url=https://" + plain.Address},
		"use https://":                {"--url=http://" + secured.Address},
		"tls_config.ca_file":          {"--url=" + secured.URL},
		"put USER:PASSWORD@ in --url": {"--url=https://writer:mistyped@" + secured.Address, trust},
		"must be above 0":             {"--url=" + plain.URL, "--timeout=0s"},
		"(--timeout)":                 {"--url=" + mute.URL, "--timeout=10ms"},
	} {
		_, _, err := runCLI(t, "", append([]string{"uid", "status"}, flags...)...)
		require.ErrorContains(t, err, want)
		require.NotContains(t, err.Error(), "mistyped")
	}
	out, _, err := runCLI(t, "", "uid", "status", "--url=https://"+web.Login+"@"+secured.Address, trust)
	require.NoError(t, err)
	require.Contains(t, out, "tagv")
}

func TestServesFlagsWithoutServe(t *testing.T) {
	_, _, err := runCLI(t, "", "--listen=127.0.0.1:0")
	require.ErrorContains(t, err, "promtsd serve --listen")
}
