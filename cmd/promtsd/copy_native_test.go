package main

import (
	"fmt"
	"math"
	"net/http"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/model/value"
	"github.com/prometheus/prometheus/prompb"
	"github.com/prometheus/prometheus/tsdb/tsdbutil"
	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/adapter"
	"github.com/promtsd/promtsd/adapter/adaptertest"
	"github.com/promtsd/promtsd/adapter/transfer"
	"github.com/promtsd/promtsd/storage"
	"github.com/promtsd/promtsd/storage/annotation"
	"github.com/promtsd/promtsd/storage/catalog"
	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/metadata"
	"github.com/promtsd/promtsd/storage/read"
	"github.com/promtsd/promtsd/storage/storagetest"
	"github.com/promtsd/promtsd/storage/table"
)

var diskSeries = labels.FromStrings("__name__", "disk", "host", "a")

// tableKinds starts a server on each kind of table. Their UIDs differ in width.
var tableKinds = map[string]func(t *testing.T) *adaptertest.Server{
	"embedded": func(t *testing.T) *adaptertest.Server { return adaptertest.Start(t, adaptertest.AnyDate) },
	"own": func(t *testing.T) *adaptertest.Server {
		wide := catalog.Settings{MetricWidth: new(5), TagValueWidth: new(6)}
		return adaptertest.StartOn(t, storagetest.SharedStore(t), storage.Options{Settings: wide}, adaptertest.AnyDate)
	},
	"shared": func(t *testing.T) *adaptertest.Server {
		salted := catalog.Settings{SaltWidth: new(1), SaltBuckets: new(4)}
		server := adaptertest.StartOn(t, storagetest.SharedStore(t), storage.Options{Settings: salted}, adaptertest.AnyDate)
		require.NoError(t, server.DB.Ownership().UndoTakeOver(t.Context()))
		require.True(t, server.DB.Status().Shared)
		return server
	},
}

func selectAll(t *testing.T, db *storage.DB, exemplars bool) *read.Selection {
	selection, err := db.Select(t.Context(), read.Selector{End: format.MaxTime, Exemplars: exemplars})
	require.NoError(t, err)
	return selection
}

func annotate(t *testing.T, db *storage.DB, id format.TSUID, startTime int64, description string) {
	_, err := db.Annotations().Edit(t.Context(), id, startTime, func(note *annotation.Annotation) {
		note.Description = description
		note.Notes = "é\n"
		note.EndTime = startTime + 5
		note.Custom = map[string]string{"by": "ops"}
	})
	require.NoError(t, err)
}

const fullSummary = "Copied 9 samples, 2 exemplars, 4 annotations and the metadata of 2 metrics; " +
	"counts and checksums match.\n"

// fill gives a server one of everything, some of it flushed and some not.
func fill(t *testing.T, server *adaptertest.Server) {
	storagetest.Write(t, server.DB, diskSeries,
		format.Point{T: 400_000_000_000, Kind: format.Integer, Origin: format.Seconds, Bits: 9007199254740993},
		format.Point{T: copyBase, Kind: format.Single, Origin: format.Seconds, Bits: math.Float64bits(1.5)},
		format.Point{T: copyBase + 1, Kind: format.Integer, Origin: format.Millis, Bits: math.MaxUint64},
	)
	disk := selectAll(t, server.DB, false).Series[0].ID
	annotate(t, server.DB, "", 1_000_000_001, "global, and far from any sample")
	annotate(t, server.DB, disk, copyBase/1000-7200, "before the samples of its day")
	annotate(t, server.DB, disk, copyBase+1, "beside a sample")
	annotate(t, server.DB, disk, 3_000_000_001, "in a row that no index lists")
	require.NoError(t, server.DB.Flush(t.Context()))

	latency := seriesAt("latency", 0)
	latency.Histograms = []prompb.Histogram{
		prompb.FromIntHistogram(copyBase, tsdbutil.GenerateTestHistogram(1)),
		prompb.FromFloatHistogram(copyBase+1, tsdbutil.GenerateTestFloatHistogram(2)),
	}
	for _, trace := range []string{"a", "b"} {
		exemplar := prompb.Exemplar{Timestamp: copyBase, Value: 2, Labels: []prompb.Label{{Name: "trace", Value: trace}}}
		latency.Exemplars = append(latency.Exemplars, exemplar)
	}
	remoteWrite(t, server.URL, latency, seriesAt("m", math.NaN(), 0, format.MaxTime), seriesAt("m", 0.1, copyBase),
		seriesAt("m", math.Float64frombits(value.StaleNaN), copyBase+1))
	require.NoError(t, server.DB.Metadata().Put(t.Context(), []metadata.Metadata{
		{Family: "disk", Type: "gauge", Help: "Used space.", Unit: "bytes"},
		{Family: "latency", Type: "histogram"},
	}))
}

// contents lists what a database holds, by other means than a copy's.
func contents(t *testing.T, db *storage.DB) []string {
	var lines []string
	listPoints := func(m read.Match, run *format.Run) error {
		for _, p := range run.Points {
			bits := fmt.Sprint(p.Bits)
			if p.HasBlob() {
				bits = fmt.Sprintf("%x", run.Blob(p))
			}
			lines = append(lines, fmt.Sprintln(m.Labels, p.T, p.Kind, p.Origin == format.Seconds, bits))
		}
		return nil
	}
	samples := selectAll(t, db, false)
	require.NoError(t, samples.Each(t.Context(), listPoints))
	require.NoError(t, selectAll(t, db, true).Each(t.Context(), listPoints))

	global := read.Match{}
	for _, series := range append(samples.Series, global) {
		notes, err := db.Annotations().List(t.Context(), series.ID, 0, format.MaxTime)
		require.NoError(t, err)
		for _, note := range notes {
			require.Equal(t, series.ID.String(), note.TSUID)
			note.TSUID = ""
			lines = append(lines, fmt.Sprintln(series.Labels, note))
		}
	}
	metadata, err := db.Metadata().List(t.Context(), "", 0)
	require.NoError(t, err)
	return append(lines, fmt.Sprintln(metadata))
}

func copyArgs(t *testing.T, from, to string, more ...string) []string {
	return append([]string{"copy", "--from", from, "--to", to, "--state", filepath.Join(t.TempDir(), "state")}, more...)
}

func TestCopyBetweenPromtsdsKeepsEverything(t *testing.T) {
	for from, to := range map[string]string{"embedded": "own", "own": "shared", "shared": "embedded"} {
		t.Run(from+" to "+to, func(t *testing.T) {
			source := tableKinds[from](t)
			target := tableKinds[to](t)
			fill(t, source)
			var requests atomic.Int64
			counted := intercept(t, source.URL, func(http.ResponseWriter, *http.Request) bool {
				requests.Add(1)
				return false
			})

			stdout, _, err := runCLI(t, "", copyArgs(t, counted, target.URL)...)
			require.NoError(t, err)
			require.Equal(t, contents(t, source.DB), contents(t, target.DB))
			require.Equal(t, fullSummary, stdout)
			require.Less(t, requests.Load(), int64(25), "empty time is skipped, not searched")

			require.NoError(t, target.DB.Flush(t.Context()))
			require.Equal(t, contents(t, source.DB), contents(t, target.DB))
			reply := target.Get(t, "/api/query?start=1799990000&end=1800000010&m=sum:disk")
			require.Contains(t, reply, "before the samples of its day")
		})
	}
}

func filledServer(t *testing.T) *adaptertest.Server {
	server := adaptertest.Start(t, adaptertest.AnyDate)
	fill(t, server)
	return server
}

func TestCopySelects(t *testing.T) {
	source := filledServer(t)
	// In order: samples, exemplars, annotations and families.
	for flags, want := range map[string][4]int{
		`--match=disk`:                              {3, 0, 4, 1},
		`--match={host="a"}`:                        {3, 0, 4, 2},
		`--match=disk{host="b"}`:                    {0, 0, 1, 1},
		`--match=latency_bucket`:                    {0, 0, 1, 1},
		`--start=1800000000001 --end=1800000000001`: {3, 0, 1, 2},
		`--start=1799992801 --end=1800000000`:       {3, 2, 0, 2},
		`--start=1900-01-01 --end=2200-01-01`:       {9, 2, 4, 2},
		`--window=8760h`:                            {9, 2, 4, 2},
		`--window=20m`:                              {9, 2, 4, 2},
	} {
		stdout, _, err := runCLI(t, "",
			copyArgs(t, source.URL, adaptertest.Start(t, adaptertest.AnyDate).URL, strings.Fields(flags)...)...)
		require.NoError(t, err, flags)
		const counts = "Copied %d samples, %d exemplars, %d annotations and the metadata of %d metrics;"
		require.Contains(t, stdout, fmt.Sprintf(counts, want[0], want[1], want[2], want[3]), flags)
	}
}

func TestCopyVerifiesAllThatItCopies(t *testing.T) {
	overwrite := func(p format.Point) func(*storage.DB) {
		return func(db *storage.DB) { storagetest.Write(t, db, diskSeries, p) }
	}
	bits := math.Float64bits(1.5)
	changes := []struct {
		named  string
		change func(*storage.DB)
	}{
		{diskSeries.String(), overwrite(format.Point{T: copyBase, Kind: format.Double, Origin: format.Seconds, Bits: bits})},
		{diskSeries.String(), overwrite(format.Point{T: copyBase, Kind: format.Single, Origin: format.Millis, Bits: bits})},
		{"the exemplars of", func(db *storage.DB) {
			latency := labels.FromStrings("__name__", "latency", "host.name", "a:1")
			storagetest.Write(t, db, latency, format.Point{T: copyBase, Kind: format.Exemplar})
		}},
		{"the annotation at 2001-09-09", func(db *storage.DB) { annotate(t, db, "", 1_000_000_001, "changed") }},
		{"the metadata of disk", func(db *storage.DB) {
			require.NoError(t, db.Metadata().Put(t.Context(), []metadata.Metadata{{Family: "disk", Type: "counter"}}))
		}},
	}
	source := filledServer(t)
	for _, c := range changes {
		target := adaptertest.Start(t, adaptertest.AnyDate)
		var verifying atomic.Bool
		changing := intercept(t, target.URL, func(_ http.ResponseWriter, r *http.Request) bool {
			if r.URL.Path == transfer.ReadPath && !verifying.Swap(true) {
				c.change(target.DB)
			}
			return false
		})
		_, stderr, err := runCLI(t, "", copyArgs(t, source.URL, changing)...)
		require.ErrorContains(t, err, "differs from the source in 1 of", c.named)
		require.Contains(t, stderr, c.named)
	}
}

func TestCopyAllowsForWhatElseTheTargetHolds(t *testing.T) {
	target := adaptertest.Start(t, adaptertest.AnyDate)
	storagetest.Write(t, target.DB, labels.FromStrings("__name__", "other"), format.FloatPoint(copyBase, 1))
	annotate(t, target.DB, "", 1_500_000_001, "the target's own")
	require.NoError(t, target.DB.Metadata().Put(t.Context(), []metadata.Metadata{{Family: "other", Type: "gauge"}}))

	stdout, _, err := runCLI(t, "", copyArgs(t, filledServer(t).URL, target.URL)...)
	require.NoError(t, err)
	require.Equal(t, fullSummary, stdout)
}

func TestCopyReportsWhatTheGuardRefuses(t *testing.T) {
	source := filledServer(t)
	target := adaptertest.Start(t, adaptertest.AnyDate, func(o *adapter.Options) { o.Limits.CreateMetrics = false })

	_, stderr, err := runCLI(t, "", copyArgs(t, source.URL, target.URL)...)
	require.ErrorContains(t, err, "differs from the source")
	require.Contains(t, stderr, "3 of 4 entries were refused and the rest stored; the first: create_metrics")
	require.Equal(t, "[]", strings.TrimSpace(target.Get(t, "/api/suggest?type=metrics")), "no UID is spent")

	_, _, err = runCLI(t, "", copyArgs(t, source.URL, target.URL, "--no-verify")...)
	require.ErrorContains(t, err, "the target refused entries")
}

func TestCopyReportsDamageInTheSource(t *testing.T) {
	store := storagetest.SharedStore(t)
	source := adaptertest.StartOn(t, store, storage.Options{}, adaptertest.AnyDate)
	fill(t, source)
	key := source.DB.Layout().RowKey(nil, selectAll(t, source.DB, false).Series[0].ID, copyBase)
	damaged := table.Cell{Family: format.Family, Qualifier: []byte{0x10, 0x07}, Value: []byte{1, 2, 3}}
	require.NoError(t, store.Table("tsdb").Mutate(t.Context(), []table.Mutation{{Key: key, Put: []table.Cell{damaged}}}))

	args := copyArgs(t, source.URL, adaptertest.Start(t, adaptertest.AnyDate).URL)
	for range 2 { // Resuming must not forget it.
		_, stderr, err := runCLI(t, "", args...)
		require.ErrorContains(t, err, "left out damaged data")
		require.ErrorContains(t, err, "Copied 9 samples")
		require.Contains(t, stderr, "cell 1007 of row")
	}
}

func TestCopySaysWhatRemoteWriteLeavesOut(t *testing.T) {
	source := filledServer(t)
	target := adaptertest.Start(t, adaptertest.AnyDate)
	stdout, stderr, err := runCLI(t, "", copyArgs(t, source.URL, withoutTransfer(t, target.URL))...)
	require.NoError(t, err)
	require.Contains(t, stderr, "--to is not a promtsd, is an older one")
	require.Contains(t, stdout, notCarried)
}

func TestCopyAfterAnUpgradeRedoesWhatRemoteWriteCopied(t *testing.T) {
	source := filledServer(t)
	target := adaptertest.Start(t, adaptertest.AnyDate)
	var upgraded atomic.Bool
	var greetings atomic.Int64
	address := intercept(t, target.URL, func(w http.ResponseWriter, r *http.Request) bool {
		switch {
		case !upgraded.Load() && !isWrite(r): // The first run fails as it begins to verify.
			http.NotFound(w, r)
		case r.URL.Path == transfer.Path && greetings.Add(1) == 1:
			http.Error(w, "starting", http.StatusServiceUnavailable)
		default:
			return false
		}
		return true
	})
	args := copyArgs(t, source.URL, address)
	_, _, err := runCLI(t, "", args...)
	require.ErrorContains(t, err, "the same command resumes")

	upgraded.Store(true)
	stdout, _, err := runCLI(t, "", args...)
	require.NoError(t, err)
	require.Equal(t, fullSummary, stdout)
	require.Equal(t, contents(t, source.DB), contents(t, target.DB))
}
