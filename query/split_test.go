package query

import (
	"context"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/prometheus/prometheus/model/histogram"
	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/model/value"
	"github.com/prometheus/prometheus/prompb"
	"github.com/prometheus/prometheus/promql"
	"github.com/prometheus/prometheus/promql/parser"
	promstorage "github.com/prometheus/prometheus/storage"
	"github.com/prometheus/prometheus/tsdb/tsdbutil"
	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/translate"
)

// memory is a queryable over runs, to test the engine apart from storage. Like
// a Source, it selects lazily and gives only the samples in the range asked for.
type memory []memorySeries

type memorySeries struct {
	labels labels.Labels
	run    *format.Run
}

func (m *memory) Querier(start, end int64) (promstorage.Querier, error) {
	return memoryQuerier{series: *m, start: start, end: end}, nil
}

type memoryQuerier struct {
	promstorage.LabelQuerier
	series     []memorySeries
	start, end int64
}

func (memoryQuerier) Close() error { return nil }

func (q memoryQuerier) Select(
	_ context.Context, _ bool, hints *promstorage.SelectHints, matchers ...*labels.Matcher,
) promstorage.SeriesSet {
	return &memorySet{
		SeriesSet: promstorage.EmptySeriesSet(),
		series:    q.series,
		matchers:  matchers,
		start:     max(q.start, hints.Start),
		end:       min(q.end, hints.End),
	}
}

type memorySet struct {
	promstorage.SeriesSet
	series     []memorySeries
	matchers   []*labels.Matcher
	start, end int64
	current    promstorage.Series
}

func (s *memorySet) At() promstorage.Series { return s.current }

func (s *memorySet) Next() bool {
	for len(s.series) > 0 {
		next := s.series[0]
		s.series = s.series[1:]
		if !translate.Matches(s.matchers, next.labels) {
			continue
		}
		inRange := *next.run
		inRange.Points = format.Clip(inRange.Points, s.start, s.end)
		if len(inRange.Points) > 0 {
			s.current = RunSeries(next.labels, &inRange)
			return true
		}
	}
	return false
}

// raggedSeries have gaps, resets, stale markers and NaNs. Those of the metric
// "mixed" have histograms too.
func raggedSeries(t *testing.T, random *rand.Rand) *memory {
	gaps := []int64{15_000, 15_000, 15_000, 15_000, 15_000, 7_501, 7_499, 400_000}
	var m memory
	for _, name := range []string{"m", "mixed", "n_total"} {
		for i := range 40 {
			run, v := new(format.Run), 0.0
			for at := random.Int64N(600_000); at < 1_800_000; at += gaps[random.IntN(len(gaps))] {
				v += float64(random.IntN(100))
				switch roll := random.IntN(100); {
				case name == "mixed" && i%7 == 0:
					h := prompb.FromIntHistogram(0, tsdbutil.GenerateTestHistogram(at))
					blob, err := h.Marshal()
					require.NoError(t, err)
					run.Add(format.Point{T: at, Kind: format.Histogram}, blob)
				case roll < 3:
					run.Add(format.Point{T: at, Bits: value.StaleNaN}, nil)
				case roll < 4 && i%10 == 0:
					run.Add(format.FloatPoint(at, math.NaN()), nil)
				case roll < 8:
					v = 0
				default:
					run.Add(format.FloatPoint(at-at%[]int64{1, 5_000}[i%2], v), nil)
				}
			}
			run.Points = run.Settle(run.Points)
			m = append(m, memorySeries{labels.FromStrings("__name__", name, "i", fmt.Sprint(100+i), "x", fmt.Sprint(i%7)), run})
		}
	}
	return &m
}

var splitSeeds = flag.Uint64("split.seeds", 4, "seeds for the comparison of split and whole evaluation")

// Each of the aggregations is tried on each of the operands.
var (
	aggregations = []string{
		"sum(%s)", "sum by (x) (%s)", "sum without (i) (%s)", "count without (i) (%s)", "min by (x) (%s)", "max(%s)",
		"group by (x) (%s)", "avg by (x) (%s)", "stddev without (i) (%s)", "quantile by (x) (0.3, %s)",
		"sum by (__name__) (%s)", "max(sum by (x) (%s) / on (x) count by (x) (m))",
		"timestamp(sum(%s))", "max_over_time(sum(%s)[3m:1m])",
	}
	operands = []string{
		"m", "never", "mixed", `mixed{x="0"}`, "rate(m[2m])", "rate(mixed[2m])", `rate(mixed{x="0"}[2m])`,
		"increase(n_total[1m] offset 3m)", "irate(m[1m] offset -1m)", "delta(m[90s])", "last_over_time(m[30s])",
		"quantile_over_time(0.5, m[5m])", "-clamp_min(m, 200) * 2", "m > 300", "rate(m[5m] @ 900)", `rate({x="1"}[5m])`,
	}
)

func TestSplittingChangesNoAnswer(t *testing.T) {
	for seed := uint64(1); seed <= *splitSeeds; seed++ {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) { checkSplitting(t, rand.New(rand.NewPCG(seed, seed))) })
	}
}

func checkSplitting(t *testing.T, random *rand.Rand) {
	source := raggedSeries(t, random)
	options := EngineOptions(DefaultLimits(), nil)
	whole := promql.NewEngine(options)
	split := NewEngine(options, 500)
	splitCount := 0
	compare := func(text string, prepare func(promql.QueryEngine) (promql.Query, error)) {
		want, err := prepare(whole)
		require.NoError(t, err)
		got, err := prepare(split)
		require.NoError(t, err)
		requireSameResult(t, want.Exec(t.Context()), got.Exec(t.Context()), text)
		if wasSplit(got) {
			splitCount++
		}
	}
	for _, aggregation := range aggregations {
		for _, operand := range operands {
			text := fmt.Sprintf(aggregation, operand)
			compare(text, func(e promql.QueryEngine) (promql.Query, error) {
				return e.NewInstantQuery(t.Context(), source, nil, text, time.Unix(900, 0))
			})
			// One range covers all of the data, and the other cuts it at both ends.
			start := random.Int64N(900)
			for _, span := range [][2]int64{{0, 2400}, {start, start + 600}} {
				from, to := time.Unix(span[0], 0), time.Unix(span[1], 0)
				compare(text, func(e promql.QueryEngine) (promql.Query, error) {
					return e.NewRangeQuery(t.Context(), source, nil, text, from, to, 50*time.Second)
				})
			}
		}
	}
	require.Greater(t, splitCount, 225, "queries that were split")
}

// wasSplit looks for the selector with no matchers that stands for the shards' results.
func wasSplit(q promql.Query) bool {
	return slices.ContainsFunc(parser.ExtractSelectors(statement(q).Expr), func(m []*labels.Matcher) bool { return m == nil })
}

func requireSameResult(t *testing.T, want, got *promql.Result, text string) {
	if want.Err != nil {
		require.EqualError(t, got.Err, want.Err.Error(), text)
		return
	}
	require.NoError(t, got.Err, text)
	wantWarnings, wantInfos := want.Warnings.AsStrings(text, 0, 0)
	gotWarnings, gotInfos := got.Warnings.AsStrings(text, 0, 0)
	require.ElementsMatch(t, append(wantWarnings, wantInfos...), append(gotWarnings, gotInfos...), text)

	sorted := func(v parser.Value) promql.Matrix {
		return slices.SortedFunc(slices.Values(asMatrix(v)), func(a, b promql.Series) int {
			return labels.Compare(a.Metric, b.Metric)
		})
	}
	wantSeries, gotSeries := sorted(want.Value), sorted(got.Value)
	require.Len(t, gotSeries, len(wantSeries), text)
	for i, w := range wantSeries {
		g := gotSeries[i]
		require.Equal(t, w.Metric.String(), g.Metric.String(), text)
		require.Len(t, g.Floats, len(w.Floats), text)
		require.Len(t, g.Histograms, len(w.Histograms), text)
		for j, p := range w.Floats {
			require.Equal(t, p.T, g.Floats[j].T, text)
			require.InDelta(t, p.F, g.Floats[j].F, 1e-9, text)
		}
		for j, p := range w.Histograms {
			require.Equal(t, p.T, g.Histograms[j].T, text)
			requireSameHistogram(t, p.H, g.Histograms[j].H, text)
		}
	}
}

// requireSameHistogram allows for rounding, and for empty buckets that only one of the two spells out.
func requireSameHistogram(t *testing.T, want, got *histogram.FloatHistogram, text string) {
	const rounding = 1e-6
	require.Equal(t, want.Schema, got.Schema, text)
	require.Equal(t, want.ZeroThreshold, got.ZeroThreshold, text)
	require.Equal(t, want.CustomValues, got.CustomValues, text)
	require.InDelta(t, want.Count, got.Count, rounding, text)
	require.InDelta(t, want.Sum, got.Sum, rounding, text)
	require.InDeltaMapValues(t, filledBuckets(want), filledBuckets(got), rounding, text)
}

// filledBuckets returns the counts that are not 0, by the lower and upper bounds of their buckets.
func filledBuckets(h *histogram.FloatHistogram) map[[2]float64]float64 {
	counts := map[[2]float64]float64{}
	for buckets := h.AllBucketIterator(); buckets.Next(); {
		if bucket := buckets.At(); bucket.Count != 0 {
			counts[[2]float64{bucket.Lower, bucket.Upper}] = bucket.Count
		}
	}
	return counts
}

func TestSplitQueriesKeepToTheirLimits(t *testing.T) {
	source := raggedSeries(t, rand.New(rand.NewPCG(2, 2)))
	run := func(ctx context.Context, limits Limits) error {
		q, err := NewEngine(EngineOptions(limits, nil), 1).NewRangeQuery(t.Context(), source, nil, "sum by (i) (m)",
			time.Unix(0, 0), time.Unix(1800, 0), time.Minute)
		require.NoError(t, err)
		return q.Exec(ctx).Err
	}
	require.ErrorAs(t, run(t.Context(), Limits{MaxSamples: 100 * HeldShare}), new(promql.ErrTooManySamples))
	gone, leave := context.WithCancel(t.Context())
	leave()
	require.ErrorIs(t, run(gone, Limits{}), context.Canceled)
}

// BenchmarkFleetWide evaluates an hour of 10,000 counters, with and without splitting.
func BenchmarkFleetWide(b *testing.B) {
	var source memory
	for i := range 10_000 {
		run := new(format.Run)
		for j := range 260 {
			run.Add(format.FloatPoint(int64(j*15_000+i), float64(i*j)), nil)
		}
		series := labels.FromStrings("__name__", "m_total", "host", fmt.Sprint(i/8), "x", fmt.Sprint(i%8))
		source = append(source, memorySeries{series, run})
	}
	options := EngineOptions(DefaultLimits(), nil)
	for _, step := range []time.Duration{15 * time.Second, time.Minute} {
		for name, engine := range map[string]promql.QueryEngine{
			"whole": promql.NewEngine(options), "split": NewEngine(options, DefaultShardCost),
		} {
			b.Run(fmt.Sprint(name, "/", step), func(b *testing.B) {
				b.ReportAllocs()
				for b.Loop() {
					q, err := engine.NewRangeQuery(b.Context(), &source, nil, "sum by (x) (rate(m_total[5m]))",
						time.Unix(300, 0), time.Unix(3900, 0), step)
					require.NoError(b, err)
					require.NoError(b, q.Exec(b.Context()).Err)
					q.Close()
				}
			})
		}
	}
}

func TestShardsKeepWhatALargeSumCancels(t *testing.T) {
	var data memory
	for i := range 72 {
		run, v := new(format.Run), []float64{1e18, 1, -1e18}[i%3]
		run.Points = []format.Point{format.FloatPoint(1000, 0), format.FloatPoint(2000, v)}
		data = append(data, memorySeries{labels.FromStrings("__name__", "m", "i", fmt.Sprintf("%02d", i)), run})
	}
	for shardCost := 100; shardCost < 1000; shardCost += 37 {
		engine := NewEngine(EngineOptions(DefaultLimits(), nil), shardCost)
		for _, text := range []string{"sum(m)", "sum(m * 1)", "sum(delta(m[1001ms])) / 1.001"} {
			q, err := engine.NewInstantQuery(t.Context(), &data, nil, text, time.UnixMilli(2000))
			require.NoError(t, err)
			vector, err := q.Exec(t.Context()).Vector()
			require.NoError(t, err)
			require.InDelta(t, 24, vector[0].F, 1e-9, "%s in shards of cost %d", text, shardCost)
			q.Close()
		}
	}
}
