package ingest_test

import (
	"bytes"
	"fmt"
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/promtsd/promtsd/adapter/guard"
	"github.com/promtsd/promtsd/adapter/ingest"
	"github.com/promtsd/promtsd/storage"
	"github.com/promtsd/promtsd/storage/catalog"
	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/metadata"
	"github.com/promtsd/promtsd/storage/read"
	"github.com/promtsd/promtsd/storage/storagetest"
	"github.com/promtsd/promtsd/storage/table"
	"github.com/promtsd/promtsd/storage/uid"
)

const epoch = 1_699_999_200_000

// adapter speaks a protocol whose keys are "metric key=value ...".
type adapter struct {
	t        *testing.T
	db       *storage.DB
	guard    *guard.Guard
	protocol *ingest.Protocol
	log      bytes.Buffer
}

func parseLimits(t *testing.T, file string) guard.Limits {
	t.Helper()
	limits, err := guard.ParseLimits([]byte(file), guard.DefaultLimits())
	require.NoError(t, err)
	return limits
}

func startOn(t *testing.T, store table.Store, options storage.Options, limits string) *adapter {
	t.Helper()
	a := &adapter{t: t, db: storagetest.OpenOn(t, store, options)}
	a.guard = guard.New(a.db, parseLimits(t, limits), slog.New(slog.NewTextHandler(&a.log, nil)), nil)
	t.Cleanup(a.guard.Close)
	a.protocol = ingest.New(a.db, a.guard, nil).Protocol("test", func(key []byte, b ingest.LabelAdder) error {
		for pair := range strings.SplitSeq("__name__="+string(key), " ") {
			name, value, _ := strings.Cut(pair, "=")
			b.Add(name, value)
		}
		return nil
	})
	return a
}

func start(t *testing.T, limits string) *adapter {
	t.Helper()
	return startOn(t, storagetest.Store(t), storage.Options{}, limits)
}

func (a *adapter) commit(at int64, series ...string) (ingest.Result, error) {
	request := a.protocol.Begin("sender")
	for _, key := range series {
		request.Add([]byte(key), format.FloatPoint(at, 1), nil)
	}
	return request.Commit(a.t.Context())
}

// send returns each series' reason for refusal, or "ok".
func (a *adapter) send(at int64, series ...string) string {
	a.t.Helper()
	result, err := a.commit(at, series...)
	require.NoError(a.t, err)
	verdicts := strings.Fields(strings.Repeat("ok ", len(series)))
	for _, refused := range result.Refused {
		verdicts[refused.Entry] = string(refused.Reason)
		require.Contains(a.t, refused.Message, refused.Reason)
	}
	require.Equal(a.t, len(series), result.Samples+len(result.Refused))
	return strings.Join(verdicts, " ")
}

func (a *adapter) stored() (series []string) {
	a.t.Helper()
	selection, err := a.db.Select(a.t.Context(), read.Selector{End: format.MaxTime})
	require.NoError(a.t, err)
	for _, m := range selection.Series {
		series = append(series, m.Labels.String())
	}
	return series
}

func (a *adapter) uidsUsed() (used [3]uint64) {
	a.t.Helper()
	usage, err := a.db.UIDs().Usage(a.t.Context())
	require.NoError(a.t, err)
	for i, u := range usage {
		used[i] = u.Used
	}
	return used
}

func TestBadSeriesAreRefusedAloneAndSpendNoUID(t *testing.T) {
	a := start(t, "{max_tags: 2, max_name_bytes: 4, max_value_bytes: 6}")
	require.Equal(t, "max_tags max_name_bytes max_name_bytes max_value_bytes "+
		"invalid_labels invalid_labels invalid_labels invalid_labels ok ok",
		a.send(epoch, "a x=1 y=2 z=3", "abcde", "b abcde=1", "c k=1234567",
			" k=1", "d k=1 k=2", "e k=\xff", "f =1", "m k=123456 empty=", "m k=123456"))
	require.Equal(t, "time_out_of_range", a.send(-1, "g"))
	require.Equal(t, "time_out_of_range", a.send(format.MaxTime+1, "g"))
	require.Equal(t, []string{`{__name__="m", k="123456"}`}, a.stored())
	require.Equal(t, [3]uint64{1, 1, 1}, a.uidsUsed())

	result, err := a.commit(epoch, "m k=123456", "a x=1 y=2 z=3")
	require.NoError(t, err)
	require.EqualError(t, result.Err(), `1 of 2 entries were refused and the rest stored; the first: `+
		`max_tags: series {__name__="a", x="1", y="2", z="3"} is refused: it has 3 labels, and the limit is 2`)
}

func TestWhatNoTableCanHoldIsRefusedWithNoLimitSet(t *testing.T) {
	a := start(t, "{max_value_bytes: 0, dry_run: true}")
	require.Equal(t, "max_value_bytes ok", a.send(epoch, "m k="+strings.Repeat(":", 5000), "m k="+strings.Repeat("a", 5000)))
}

func TestSeriesLimitsRefuseOnlyNewSeriesAndAgeOut(t *testing.T) {
	const limits = "{max_series: 3, max_series_per_metric: 2}"
	store := storagetest.Store(t)
	a := startOn(t, store, storage.Options{}, limits)
	require.Equal(t, "ok ok max_series_per_metric ok max_series", a.send(epoch, "a k=1", "a k=2", "a k=3", "b", "c"))
	require.NoError(t, a.db.Close(t.Context()))

	a = startOn(t, store, storage.Options{}, limits)
	require.Equal(t, "max_series ok", a.send(epoch+1, "c", "a k=2"), "counts survive a restart")
	require.Equal(t, "ok ok ok max_series", a.send(epoch-5*format.Hour, "x", "y", "z", "b"), "backfill has limits of its own")
	require.Equal(t, "max_series ok", a.send(epoch+format.Hour, "c", "a k=1"))
	require.Equal(t, "ok ok max_series ok", a.send(epoch+2*format.Hour, "c", "a k=3", "b", "a k=1"), "idle series make room")
}

func TestValuesPerTagReachCachedSeries(t *testing.T) {
	a := start(t, "")
	require.Equal(t, "ok ok ok", a.send(epoch, "a k=1", "a k=2", "a k=3"))
	a.guard.SetLimits(parseLimits(t, "overrides: [{metric: a, max_values_per_tag: 2}]"))
	require.Equal(t, "ok max_values_per_tag ok ok", a.send(epoch, "a k=3", "a k=4", "a k=1 j=1", "b k=4"))
}

func TestUIDBudgetsSurviveARestart(t *testing.T) {
	const limits = "{max_new_uids_per_day: 6, max_new_uids_per_metric_per_day: 4}"
	store := storagetest.Store(t)
	a := startOn(t, store, storage.Options{}, limits)
	require.Equal(t, "ok ok max_new_uids_per_metric_per_day ok", a.send(epoch, "a k=1", "a k=2", "a k=3", "b k=1"))
	require.NoError(t, a.db.Close(t.Context()))

	a = startOn(t, store, storage.Options{}, limits)
	require.Equal(t, "max_new_uids_per_metric_per_day max_new_uids_per_day ok ok",
		a.send(epoch, "a k=3", "c k=4", "b k=5", "a k=5"))
	require.Equal(t, [3]uint64{2, 1, 3}, a.uidsUsed())
	spending, err := a.guard.Spending(t.Context(), 2)
	require.NoError(t, err)
	var lines []string
	for _, s := range spending {
		lines = append(lines, fmt.Sprint(s.Metric, "/", s.Tag, "/", s.Kind, "/", s.Count))
	}
	require.ElementsMatch(t, []string{"a//metrics/1", "a/k/tagk/1", "a/k/tagv/2", "b//metrics/1", "b/k/tagv/1"}, lines)
}

func TestCreateMetrics(t *testing.T) {
	a := start(t, "create_metrics: false")
	require.Equal(t, "create_metrics", a.send(epoch, "a k=1"))
	require.Zero(t, a.uidsUsed())
	assigned, err := a.guard.Assign(t.Context(), uid.Metric, []string{"a", ""})
	require.NoError(t, err)
	require.Equal(t, guard.Assigned{ID: 1}, assigned[0])
	require.Equal(t, guard.InvalidLabels, assigned[1].Refusal.Reason)
	require.Equal(t, "ok", a.send(epoch, "a k=1"))
}

func TestTheEndOfAUIDSpace(t *testing.T) {
	a := startOn(t, storagetest.SharedStore(t), storage.Options{Settings: catalog.Settings{TagValueWidth: new(1)}}, "")
	var series []string
	for n := range 256 {
		series = append(series, fmt.Sprint("a k=", n))
	}
	require.Equal(t, strings.Repeat("ok ", 255)+"uid_space_full", a.send(epoch, series...))
	for range 3 {
		result, err := a.commit(epoch, "b j=new", "a k=7")
		require.NoError(t, err)
		require.Len(t, result.Refused, 1)
		require.ErrorContains(t, result.Err(), "every tagv UID of width 1")
	}
	require.Equal(t, [3]uint64{1, 1, 255}, a.uidsUsed())
}

func TestRelabellingReachesCachedSeries(t *testing.T) {
	a := start(t, "max_tags: 2")
	require.Equal(t, "ok ok max_tags", a.send(epoch, "debug k=1", "a id=1", "b id=1 j=1 k=1"))
	a.guard.SetLimits(parseLimits(t, "{max_tags: 2, relabel: "+
		"[{action: drop, source_labels: [__name__], regex: debug}, {action: labeldrop, regex: id}]}"))
	for at := range int64(2) {
		require.Equal(t, "ok ok ok", a.send(epoch+1+at, "debug k=1", "a id=1", "b id=1 j=1 k=1"))
	}
	contents, err := storagetest.Read(t.Context(), a.db, read.Selector{Start: epoch + 1, End: format.MaxTime})
	require.NoError(t, err)
	require.Len(t, contents, 2)
	require.Len(t, contents[`{__name__="a"}`], 2)
	require.Len(t, contents[`{__name__="b", j="1", k="1"}`], 2)
}

func TestDryRunReportsAndStores(t *testing.T) {
	a := start(t, "{dry_run: true, max_series: 1}")
	require.Equal(t, "ok ok", a.send(epoch, "a", "b"))
	require.Len(t, a.stored(), 2)
	refusals := a.guard.Refusals()
	require.Len(t, refusals, 1)
	require.Equal(t, "max_series b sender true",
		fmt.Sprint(refusals[0].Reason, " ", refusals[0].Metric, " ", refusals[0].Sender, " ", refusals[0].DryRun))
}

func TestConcurrentSendersGetExactlyTheLimit(t *testing.T) {
	for _, limits := range []string{"max_series: 500", "max_series_per_metric: 500", "max_new_uids_per_day: 502"} {
		a := start(t, limits)
		var group errgroup.Group
		var written atomic.Int64
		for sender := range 32 {
			group.Go(func() error {
				for request := range 5 {
					var series []string
					for n := range 7 {
						series = append(series, fmt.Sprint("a k=", sender, "-", request, "-", n))
					}
					result, err := a.commit(epoch, series...)
					written.Add(int64(result.Samples))
					if err != nil {
						return err
					}
				}
				return nil
			})
		}
		require.NoError(t, group.Wait())
		require.EqualValues(t, 500, written.Load(), limits)
		require.Len(t, a.stored(), 500, limits)
		require.Equal(t, [3]uint64{1, 1, 500}, a.uidsUsed(), limits)
	}
}

func TestLimitsHoldAcrossAdapters(t *testing.T) {
	store, options, now := storagetest.SharedStore(t), storage.Options{Lease: 100 * time.Millisecond}, time.Now().UnixMilli()
	first, second := startOn(t, store, options, "max_series: 3"), startOn(t, store, options, "max_series: 3")
	require.Equal(t, "ok", second.send(now, "a"))
	require.Equal(t, "ok ok", first.send(now, "b", "c"))
	require.Eventually(t, func() bool {
		activity, err := second.guard.Active(t.Context())
		return err == nil && activity.Series == 3
	}, time.Minute, 10*time.Millisecond)
	require.Equal(t, "max_series ok", second.send(now, "d", "c"))
}

func TestAFloodLeavesABoundedRecord(t *testing.T) {
	a := start(t, "create_metrics: false")
	for request := range 100 {
		var series []string
		for n := range 50 {
			series = append(series, fmt.Sprint("m", request, "_", n))
		}
		require.NotContains(t, a.send(epoch, series...), "ok")
	}
	require.LessOrEqual(t, len(a.guard.Refusals()), 1000)
	require.Less(t, strings.Count(a.log.String(), "\n"), 10)
}

func TestMetadataIsWrittenOnlyOnChange(t *testing.T) {
	store := &storagetest.Faulty{Store: storagetest.Store(t)}
	a := startOn(t, store, storage.Options{}, "")
	var writes atomic.Int64
	store.SetHook(func(name string, write bool, call func() error) error {
		if write && name == "tsdb-index" {
			writes.Add(1)
		}
		return call()
	})
	for _, help := range []string{"old", "old", "new", strings.Repeat("x", 20_000)} {
		request := a.protocol.Begin("sender")
		request.AddMetadata(metadata.Metadata{Family: "a", Help: help})
		result, err := request.Commit(t.Context())
		require.NoError(t, err)
		require.Equal(t, len(help) > 3, result.Err() != nil)
	}
	require.EqualValues(t, 2, writes.Load())
	all, err := a.db.Metadata().List(t.Context(), "", 0)
	require.NoError(t, err)
	require.Equal(t, []metadata.Metadata{{Family: "a", Help: "new"}}, all)
}
