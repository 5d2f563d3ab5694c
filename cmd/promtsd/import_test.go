package main

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"math"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/golang/snappy"
	"github.com/prometheus/prometheus/model/value"
	"github.com/prometheus/prometheus/prompb"
	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/adapter"
	"github.com/promtsd/promtsd/adapter/adaptertest"
	"github.com/promtsd/promtsd/adapter/manage"
	"github.com/promtsd/promtsd/adapter/opentsdb/tsdtext"
)

func importFile(t *testing.T, s *adaptertest.Server, name, content string) (stdout, stderr string, err error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return runCLI(t, "", "import", "--url", s.URL, path)
}

func exportAll(t *testing.T, s *adaptertest.Server) string {
	t.Helper()
	out, _, err := runCLI(t, "", "export", "--url", s.URL, `{__name__=~".+"}`)
	require.NoError(t, err)
	return out
}

func TestImportAndExportSpellNamesAsStored(t *testing.T) {
	const clean = "bare 1700000000 5 __name__=none\n" +
		"job_x003A_up 1700000000 0.30000000000000004 at=host_x003A_9090\n" +
		"job_x003A_up 1700000000500 -9007199254740993 at=host_x003A_9090\n" +
		"job_x003A_up 1700000002 1.0E7 at=host_x003A_9090\n"
	lines := strings.SplitAfter(clean, "\n")
	for name, text := range map[string]string{
		"clean":       clean,
		"Windows":     "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"loose":       "\n " + strings.NewReplacer(" ", " \t ", "\n", " \n\n").Replace(clean),
		"any order":   "bare 1700000000 4\n" + lines[3] + lines[1] + lines[0] + strings.TrimSpace(lines[2]),
		"from telnet": "put " + strings.Join(lines[:4], "put "),
	} {
		s := adaptertest.Start(t)
		_, faults, err := runCLI(t, text, "import", "--url", s.URL, "-")
		require.NoError(t, err, name, faults)
		require.Equal(t, clean, exportAll(t, s), name)
		require.NoError(t, s.DB.Flush(t.Context()))
		require.Equal(t, clean, exportAll(t, s), name)
		require.Equal(t, `["host:9090"]`, s.Get(t, "/api/suggest?type=tagv&q=h"))

		out, _, err := runCLI(t, "", "export", "--url", s.URL, "--start=1700000000500", "--end=1700000001",
			`job:up{at="host:9090"}`)
		require.NoError(t, err)
		require.Equal(t, lines[2], out)
	}
}

func TestImportReportsBadLinesAcrossBatches(t *testing.T) {
	s := adaptertest.Start(t)
	var text strings.Builder
	const good = 70_000
	text.WriteString("m 1700000000\n")
	for i := range good {
		fmt.Fprintf(&text, "sys.cpu.user %d %d host=web01\n", 1700000000+i, i)
	}
	text.WriteString(strings.Repeat("x", 3*tsdtext.MaxLineBytes))
	text.WriteString(strings.Repeat("\n", 2*manage.MaxImportLines) + "m 1700000000 1 a\n")
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	fmt.Fprint(writer, text.String())
	require.NoError(t, writer.Close())

	out, faults, err := importFile(t, s, "old.txt.gz", packed.String())
	require.ErrorContains(t, err, "lines refused: 3")
	require.Equal(t, "Imported 70000 points.\n", out)
	require.Regexp(t, `^\S*old.txt.gz:1: .*not enough arguments.*\n\S*:70002: .*1 MiB\n\S*:570002: .*invalid tag.*\n$`, faults)
	out, _, err = runCLI(t, "", "export", "--url", s.URL, "sys.cpu.user")
	require.NoError(t, err)
	require.Equal(t, good, strings.Count(out, "\n"))

	_, faults, err = importFile(t, s, "cut.gz", packed.String()[:5000])
	require.ErrorContains(t, err, "unexpected EOF")
	require.Equal(t, 1, strings.Count(faults, "\n"), "the line that was cut must not be sent")
	_, faults, _ = importFile(t, s, "mac.txt", "m 1 1 a=b\rm 2 2 a=b\r")
	require.Contains(t, faults, "LF or CRLF")
	_, _, err = importFile(t, s, "misnamed.txt", packed.String())
	require.ErrorContains(t, err, ".gz")
	_, _, err = runCLI(t, "", "import", "--url", s.URL, "absent.txt")
	require.ErrorIs(t, err, os.ErrNotExist)
}

func TestExportReportsWhatTheFormatCannotHold(t *testing.T) {
	s := adaptertest.Start(t)
	series := prompb.TimeSeries{Labels: []prompb.Label{{Name: "__name__", Value: "m"}, {Name: "a", Value: "b"}}}
	for i, v := range []float64{1, math.NaN(), math.Float64frombits(value.StaleNaN)} {
		series.Samples = append(series.Samples, prompb.Sample{Timestamp: 1700000000000 + int64(i), Value: v})
	}
	message, err := (&prompb.WriteRequest{Timeseries: []prompb.TimeSeries{series}}).Marshal()
	require.NoError(t, err)
	status, _ := s.Do(t, http.MethodPost, "/api/v1/write", string(snappy.Encode(nil, message)))
	require.Equal(t, http.StatusNoContent, status)

	out, _, err := runCLI(t, "", "export", "--url", s.URL, "m")
	require.ErrorContains(t, err, "cannot hold 1 of the samples")
	require.Equal(t, "m 1700000000000 1.0 a=b\n", out)
	require.Contains(t, s.Get(t, "/api/query?start=1&ms&m=sum:m"), `{"1700000000000":1.0,"1700000000001":"NaN"}`)
}

func TestUIDAssignAndGrep(t *testing.T) {
	s := adaptertest.Start(t)
	assigned, _, err := runCLI(t, "", "uid", "assign", "--url", s.URL, "tagv", "web01", "a:b")
	require.NoError(t, err)
	require.Regexp(t, `^tagv web01: 0+[12]\ntagv a:b: 0+[12]\n$`, assigned)
	again, faults, err := runCLI(t, "", "uid", "assign", "--url", s.URL, "tagv", "web01", "a:b", strings.Repeat("x", 5000))
	require.ErrorContains(t, err, "1 of 3")
	require.Contains(t, faults, "max_value_bytes")
	require.Equal(t, assigned, again)

	found, _, err := runCLI(t, "", "uid", "grep", "--url", s.URL, "-i", "^WEB")
	require.NoError(t, err)
	require.Equal(t, strings.SplitAfter(assigned, "\n")[0], found)
	_, _, err = runCLI(t, "", "uid", "grep", "--url", s.URL, "metrics", "web")
	require.ErrorContains(t, err, "no name matches")
	_, _, err = runCLI(t, "", "uid", "grep", "--url", s.URL, "(")
	require.ErrorContains(t, err, "missing closing )")
}

func TestTakeOverNeedsTheAdminAPI(t *testing.T) {
	_, _, err := runCLI(t, "", "take-over", "--url", adaptertest.Start(t).URL)
	require.ErrorContains(t, err, "--web.enable-admin-api")
	out, _, err := runCLI(t, "", "take-over", "--url", adaptertest.Start(t, func(o *adapter.Options) { o.AdminAPI = true }).URL)
	require.NoError(t, err)
	require.Contains(t, out, "taken over")
}

func TestAnExportThatBreaksOffPrintsOnlyWholeLines(t *testing.T) {
	broken := intercept(t, adaptertest.Start(t).URL, func(w http.ResponseWriter, _ *http.Request) bool {
		w.Header().Set("Content-Length", "1000")
		fmt.Fprint(w, "m 1700000000 1 host=web12\nm 1700000001 2 host=web1")
		return true
	})
	out, _, err := runCLI(t, "", "export", "--url", broken, "m")
	require.ErrorContains(t, err, "not read to its end")
	require.Equal(t, "m 1700000000 1 host=web12\n", out)
}

// A proxy may drop trailers, and hide that its own connection broke.
func TestAnExportIsWholeOnlyWithItsEndMark(t *testing.T) {
	for end, want := range map[string]string{
		"\xff\n": "", "\xffover the limit\n": "over the limit", "": "not read to its end", "\xff": "not read to its end",
	} {
		proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set(manage.StreamHeader, "1")
			fmt.Fprint(w, "m 1 1 a=b\n"+end)
		}))
		printed, _, err := runCLI(t, "", "export", "--url", proxy.URL, "m")
		proxy.Close()
		require.Equal(t, "m 1 1 a=b\n", printed)
		if want == "" {
			require.NoError(t, err)
		} else {
			require.ErrorContains(t, err, want)
		}
	}
}
