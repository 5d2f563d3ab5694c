package main

import (
	"bytes"
	"io"
	"math"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/golang/snappy"
	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/prompb"
	"github.com/prometheus/prometheus/tsdb/tsdbutil"
	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/adapter/adaptertest"
	"github.com/promtsd/promtsd/adapter/httpio"
	"github.com/promtsd/promtsd/adapter/transfer"
	"github.com/promtsd/promtsd/storage/format"
)

const copyBase = 1_800_000_000_000

// notCarried ends the summary of a copy by remote write.
const notCarried = "NOT copied: exemplars, metric metadata and annotations. " +
	"Any OpenTSDB integers and 4-byte floats became doubles, and seconds became milliseconds."

func remoteWrite(t *testing.T, address string, series ...prompb.TimeSeries) {
	body, err := (&prompb.WriteRequest{Timeseries: series}).Marshal()
	require.NoError(t, err)
	status, reply := adaptertest.At(address).Do(t, http.MethodPost, "/api/v1/write", string(snappy.Encode(nil, body)),
		"Content-Type: application/x-protobuf", "Content-Encoding: snappy", "X-Prometheus-Remote-Write-Version: 0.1.0")
	require.Equal(t, http.StatusNoContent, status, reply)
}

func seriesAt(name string, value float64, times ...int64) prompb.TimeSeries {
	s := prompb.TimeSeries{Labels: prompb.FromLabels(labels.FromStrings("__name__", name, "host.name", "a:1"), nil)}
	for _, at := range times {
		s.Samples = append(s.Samples, prompb.Sample{Timestamp: at, Value: value})
	}
	return s
}

// copySource holds 6 samples in 5 windows, from the first instant to the last.
func copySource(t *testing.T) string {
	source := adaptertest.Start(t, adaptertest.AnyDate).URL
	native := seriesAt("native", 0)
	native.Histograms = []prompb.Histogram{prompb.FromIntHistogram(copyBase, tsdbutil.GenerateTestHistogram(1))}
	remoteWrite(t, source, native, seriesAt("m", math.NaN(), 0, copyBase-1, copyBase, copyBase+500*format.Hour, format.MaxTime))
	return source
}

// intercept forwards to a server the requests that answer leaves unanswered.
func intercept(t *testing.T, address string, answer func(w http.ResponseWriter, r *http.Request) bool) string {
	target, err := url.Parse(address)
	require.NoError(t, err)
	forward := &httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(target) }}
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !answer(w, r) {
			forward.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(proxy.Close)
	return proxy.URL
}

// withoutTransfer makes a server look like a promtsd that has only remote read and write.
func withoutTransfer(t *testing.T, address string) string {
	return intercept(t, address, func(w http.ResponseWriter, r *http.Request) bool {
		hidden := strings.HasPrefix(r.URL.Path, transfer.Path)
		if hidden {
			http.NotFound(w, r)
		}
		return hidden
	})
}

func isWrite(r *http.Request) bool { return strings.HasSuffix(r.URL.Path, "/write") }

// byEachTransport runs a test with the address of a copySource, and the summary of its copy.
func byEachTransport(t *testing.T, test func(t *testing.T, source, summary string)) {
	t.Run("native", func(t *testing.T) {
		test(t, copySource(t),
			"Copied 6 samples, 0 exemplars, 0 annotations and the metadata of 0 metrics; counts and checksums match.\n")
	})
	t.Run("remote", func(t *testing.T) {
		const copied = "Copied 6 samples in 5 windows by remote write; counts and checksums match.\n"
		test(t, withoutTransfer(t, copySource(t)), copied+notCarried+"\n")
	})
}

func TestCopyResumesAndRetries(t *testing.T) { byEachTransport(t, testResumeAndRetry) }

func testResumeAndRetry(t *testing.T, source, summary string) {
	var writes atomic.Int64
	target := intercept(t, adaptertest.Start(t, adaptertest.AnyDate).URL, func(w http.ResponseWriter, r *http.Request) bool {
		if !isWrite(r) {
			return false
		}
		status := map[int64]int{2: http.StatusServiceUnavailable, 4: http.StatusForbidden}[writes.Add(1)]
		if status != 0 {
			http.Error(w, "not now", status)
		}
		return status != 0
	})
	state := filepath.Join(t.TempDir(), "state")
	args := []string{"copy", "--from", source, "--to", target, "--state", state}

	_, stderr, err := runCLI(t, "", args...)
	require.ErrorContains(t, err, "403")
	require.ErrorContains(t, err, "resumes from "+state)
	require.Contains(t, stderr, "Trying again")

	_, _, err = runCLI(t, "", append(args, "--match", "m")...)
	require.ErrorContains(t, err, "not the state of a copy with this")

	// A crash can leave half a line.
	content, err := os.ReadFile(state)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(state, append(content, "\npoints 1800000000000 1800003599999 2 0 ab"...), 0o600))

	stdout, _, err := runCLI(t, "", args...)
	require.NoError(t, err)
	require.Equal(t, summary, stdout)
	require.EqualValues(t, 5+2, writes.Load(), "no window is written twice")
	require.NoFileExists(t, state)
}

func TestCopyNoticesLossAndRepairsIt(t *testing.T) { byEachTransport(t, testLossAndRepair) }

func testLossAndRepair(t *testing.T, source, summary string) {
	direct := adaptertest.Start(t, adaptertest.AnyDate).URL
	var writes atomic.Int64
	target := intercept(t, direct, func(_ http.ResponseWriter, r *http.Request) bool {
		return isWrite(r) && writes.Add(1) == 2 // Acknowledged and dropped.
	})
	// What else the target holds is no fault. A different value is.
	remoteWrite(t, direct, seriesAt("other", 1, copyBase), seriesAt("m", 1, copyBase-1, copyBase+1))
	args := []string{"copy", "--from", source, "--to", target, "--state", filepath.Join(t.TempDir(), "state")}

	_, stderr, err := runCLI(t, "", args...)
	require.ErrorContains(t, err, "differs from the source in 1 of 5 windows")
	require.Contains(t, stderr, `__name__="m"`)

	stdout, _, err := runCLI(t, "", args...)
	require.NoError(t, err)
	require.Equal(t, summary, stdout)
	require.EqualValues(t, 5+1, writes.Load())
}

func TestCopyFromASourceThatDoesNotStream(t *testing.T) {
	direct := adaptertest.Start(t, adaptertest.AnyDate).URL
	times := make([]int64, 100_000) // Several requests' worth.
	for i := range times {
		times[i] = copyBase + int64(i)
	}
	remoteWrite(t, direct, seriesAt("m", 1, times...), seriesAt("left_out", 1, copyBase))
	source := intercept(t, withoutTransfer(t, direct), func(_ http.ResponseWriter, r *http.Request) bool {
		packed, _ := io.ReadAll(r.Body)
		body, _ := snappy.Decode(nil, packed)
		var request prompb.ReadRequest
		_ = request.Unmarshal(body)
		request.AcceptedResponseTypes = nil
		body, _ = request.Marshal()
		packed = snappy.Encode(nil, body)
		r.Body, r.ContentLength = io.NopCloser(bytes.NewReader(packed)), int64(len(packed))
		return false
	})
	t.Chdir(t.TempDir())
	stdout, _, err := runCLI(t, "", "copy", "--from", source, "--to", adaptertest.Start(t, adaptertest.AnyDate).URL,
		"--match", "m", "--start", "1800000000010")
	require.NoError(t, err)
	require.Contains(t, stdout, "Copied 99990 samples")
}

func TestCopyKeepsAReplicasLabel(t *testing.T) {
	source := adaptertest.Start(t, adaptertest.AnyDate).URL
	series := seriesAt("m", 1, copyBase, copyBase+15_000)
	series.Labels = append(series.Labels, prompb.Label{Name: "cluster", Value: "prod"})
	series.Labels = append(series.Labels, prompb.Label{Name: "__replica__", Value: "a"})
	// The source must hold the label too, as a Prometheus seems to.
	keepingLabel := intercept(t, source, func(_ http.ResponseWriter, r *http.Request) bool {
		r.Header.Set(httpio.VerbatimHeader, "true")
		return false
	})
	remoteWrite(t, keepingLabel, series)
	target := adaptertest.Start(t, adaptertest.AnyDate).URL

	stdout, _, err := runCLI(t, "", "copy", "--from", source, "--to", target,
		"--match", `m{__replica__="a"}`, "--state", filepath.Join(t.TempDir(), "state"))
	require.NoError(t, err)
	require.Contains(t, stdout, "2 samples")
}

func TestCopyNamesAWrongAddress(t *testing.T) {
	t.Chdir(t.TempDir())
	source := copySource(t)
	for want, args := range map[string][]string{
		"--from must look like": {"--from", "localhost", "--to", source},
		"the same server":       {"--from", source, "--to", source},
		"give --verify-at":      {"--from", source, "--to", source + "/push"},
		"is --to a promtsd":     {"--from", source, "--to", source + "/wrong/write"},
	} {
		_, _, err := runCLI(t, "", append([]string{"copy"}, args...)...)
		require.ErrorContains(t, err, want)
	}
	left, err := os.ReadDir(".")
	require.NoError(t, err)
	require.Empty(t, left)
}
