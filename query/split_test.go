package query

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/model/value"
	"github.com/prometheus/prometheus/prompb"
	"github.com/prometheus/prometheus/promql"
	"github.com/prometheus/prometheus/promql/parser"
	promstorage "github.com/prometheus/prometheus/storage"
	"github.com/prometheus/prometheus/tsdb/tsdbutil"
	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/storage/format"
)

// memory is a queryable over runs, to test the engine apart from storage.
type memory struct {
	promstorage.LabelQuerier
	series []promstorage.Series
}

func (m *memory) Querier(_, _ int64) (promstorage.Querier, error) { return m, nil }
func (*memory) Close() error                                      { return nil }

func (m *memory) Select(_ context.Context, _ bool, _ *promstorage.SelectHints, matchers ...*labels.Matcher) promstorage.SeriesSet {
	return &memorySet{SeriesSet: promstorage.EmptySeriesSet(), series: m.series, matchers: matchers}
}

type memorySet struct {
	promstorage.SeriesSet
	series   []promstorage.Series
	matchers []*labels.Matcher
	at       promstorage.Series
}

func (s *memorySet) At() promstorage.Series { return s.at }

func (s *memorySet) Next() bool {
	for len(s.series) > 0 {
		s.at, s.series = s.series[0], s.series[1:]
		if !slices.ContainsFunc(s.matchers, func(m *labels.Matcher) bool { return !m.Matches(s.at.Labels().Get(m.Name)) }) {
			return true
		}
	}
	return false
}

// raggedSeries have gaps, resets, stale markers and NaNs. Those of the metric
// "mixed" have histograms too.
func raggedSeries(t *testing.T, random *rand.Rand) *memory {
	var m memory
	for _, name := range []string{"m", "mixed", "n_total"} {
		for i := range 40 {
			run, v := new(format.Run), 0.0
			for at := random.Int64N(600_000); at < 1_800_000; at += []int64{15_000, 15_000, 15_000, 15_000, 15_000, 7_501, 7_499, 400_000}[random.IntN(8)] {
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
			m.series = append(m.series, RunSeries(labels.FromStrings("__name__", name, "i", fmt.Sprint(100+i), "x", fmt.Sprint(i%7)), run))
		}
	}
	return &m
}

func TestSplittingChangesNoAnswer(t *testing.T) {
	source := raggedSeries(t, rand.New(rand.NewPCG(1, 1)))
	options := EngineOptions(DefaultLimits(), nil)
	whole, split := promql.NewEngine(options), NewEngine(options, 500)
	merged := 0
	for _, outer := range []string{
		"sum(%s)", "sum by (x) (%s)", "sum without (i) (%s)", "count without (i) (%s)", "min by (x) (%s)", "max(%s)", "group by (x) (%s)", "avg by (x) (%s)",
		"stddev without (i) (%s)", "quantile by (x) (0.3, %s)", "sum by (__name__) (%s)", "max(sum by (x) (%s) / on (x) count by (x) (m))",
		"timestamp(sum(%s))", "max_over_time(sum(%s)[3m:1m])",
	} {
		for _, inner := range []string{
			"m", "never", "mixed", `mixed{x="0"}`, "rate(m[2m])", "rate(mixed[2m])", `rate(mixed{x="0"}[2m])`, "increase(n_total[1m] offset 3m)", "irate(m[1m] offset -1m)",
			"delta(m[90s])", "last_over_time(m[30s])", "quantile_over_time(0.5, m[5m])", "-clamp_min(m, 200) * 2", "m > 300", "rate(m[5m] @ 900)", `rate({x="1"}[5m])`,
		} {
			text := fmt.Sprintf(outer, inner)
			for _, prepare := range []func(promql.QueryEngine) (promql.Query, error){
				func(e promql.QueryEngine) (promql.Query, error) {
					return e.NewInstantQuery(t.Context(), source, nil, text, time.Unix(900, 0))
				},
				func(e promql.QueryEngine) (promql.Query, error) {
					return e.NewRangeQuery(t.Context(), source, nil, text, time.Unix(0, 0), time.Unix(2400, 0), 50*time.Second)
				},
			} {
				want, err := prepare(whole)
				require.NoError(t, err)
				got, err := prepare(split)
				require.NoError(t, err)
				requireSameResult(t, want.Exec(t.Context()), got.Exec(t.Context()), text)
				if slices.ContainsFunc(parser.ExtractSelectors(statement(got).Expr), func(m []*labels.Matcher) bool { return m == nil }) {
					merged++
				}
			}
		}
	}
	require.Greater(t, merged, 150, "queries that were split")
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
		return slices.SortedFunc(slices.Values(asMatrix(v)), func(a, b promql.Series) int { return labels.Compare(a.Metric, b.Metric) })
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
			require.InDelta(t, p.H.Count, g.Histograms[j].H.Count, 1e-6, text)
		}
	}
}

func TestSplitQueriesKeepToTheirLimits(t *testing.T) {
	source := raggedSeries(t, rand.New(rand.NewPCG(2, 2)))
	run := func(ctx context.Context, limits Limits) error {
		q, err := NewEngine(EngineOptions(limits, nil), 1).NewRangeQuery(t.Context(), source, nil, "sum by (i) (m)", time.Unix(0, 0), time.Unix(1800, 0), time.Minute)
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
		source.series = append(source.series, RunSeries(labels.FromStrings("__name__", "m_total", "host", fmt.Sprint(i/8), "x", fmt.Sprint(i%8)), run))
	}
	options := EngineOptions(DefaultLimits(), nil)
	for _, step := range []time.Duration{15 * time.Second, time.Minute} {
		for name, engine := range map[string]promql.QueryEngine{"whole": promql.NewEngine(options), "split": NewEngine(options, DefaultShardCost)} {
			b.Run(fmt.Sprint(name, "/", step), func(b *testing.B) {
				b.ReportAllocs()
				for b.Loop() {
					q, err := engine.NewRangeQuery(b.Context(), &source, nil, "sum by (x) (rate(m_total[5m]))", time.Unix(300, 0), time.Unix(3900, 0), step)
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
		data.series = append(data.series, RunSeries(labels.FromStrings("__name__", "m", "i", fmt.Sprintf("%02d", i)), run))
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
