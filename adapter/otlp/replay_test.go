package otlp

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/otlptranslator"
	"github.com/prometheus/prometheus/config"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/pmetric"

	"github.com/promtsd/promtsd/adapter/guard"
	"github.com/promtsd/promtsd/adapter/ingest"
	"github.com/promtsd/promtsd/internal/wire"
	"github.com/promtsd/promtsd/query"
	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/metadata"
	"github.com/promtsd/promtsd/storage/storagetest"
)

const baseNanos = pcommon.Timestamp(1_800_000_000_000 * 1e6)

// oldestFixed is a retention that keeps the day before baseNanos.
type oldestFixed struct{}

func (oldestFixed) Oldest() int64 { return millisOf(baseNanos) - 24*time.Hour.Milliseconds() }

func newHandler(t testing.TB) *Handler {
	db := storagetest.Open(t)
	anyDate := guard.DefaultLimits()
	anyDate.MaxFuture.Lead = 0
	guards := guard.New(db, anyDate, nil, nil)
	t.Cleanup(guards.Close)
	defaults := func() config.OTLPConfig { return config.DefaultOTLPConfig }
	return New(Options{DB: oldestFixed{}, Ingester: ingest.New(db, guards, nil), Config: defaults})
}

func marshal(t testing.TB, metrics pmetric.Metrics) []byte {
	body, err := new(pmetric.ProtoMarshaler).MarshalMetrics(metrics)
	require.NoError(t, err)
	return body
}

// description is all of a request that storing and answering depend on. The order of entries matters only within a series.
type description struct {
	points, removed int
	series          map[string][]string
	metadata        []metadata.Metadata
}

// describe ends a request.
func describe(f *filling) description {
	defer f.request.Discard()
	d := description{points: f.points, removed: f.removed, metadata: f.request.Metadata(), series: map[string][]string{}}
	for i := range f.request.Len() {
		key, p, blob := f.request.Entry(i)
		if p.Kind == format.Histogram || p.Kind == format.Exemplar {
			p.Bits = 0 // It is where the blob lies.
		}
		key = strings.Clone(key)
		d.series[key] = append(d.series[key], fmt.Sprintf("%+v %x of point %d", p, blob, f.pointOf[i]))
	}
	return d
}

// compare replays a body if it can, and checks that against the translator. Otherwise it lets the memo learn.
func compare(t testing.TB, h *Handler, body []byte) (replayed bool) {
	in := h.receive(t.Context(), "test", body, false)
	fast, miss := replay(in, h.protocol)
	if miss != nil {
		filled, err := h.fill(in)
		if err == nil {
			filled.request.Discard()
		}
		return false
	}
	slow, err := h.translate(in)
	if assert.NoError(t, err, "%x", body) {
		assert.Equal(t, describe(&slow.filling), describe(fast), "%x", body)
	}
	return true
}

// blocks are settings that each change some name.
var blocks = []config.OTLPConfig{
	config.DefaultOTLPConfig,
	{TranslationStrategy: otlptranslator.NoTranslation, PromoteScopeMetadata: true},
	{TranslationStrategy: otlptranslator.UnderscoreEscapingWithSuffixes, PromoteAllResourceAttributes: true},
	{PromoteScopeMetadata: true, KeepIdentifyingResourceAttributes: true, PromoteResourceAttributes: []string{"zone"}},
	{ConvertHistogramsToNHCB: true},
}

func TestReplayAddsWhatTheTranslatorWould(t *testing.T) {
	seed := rand.Uint64()
	t.Logf("seed %d", seed)
	random := rand.New(rand.NewPCG(seed, 0))
	h := newHandler(t)
	const shapes, repeats = 300, 6
	for _, block := range blocks {
		h.options.Config = func() config.OTLPConfig { return block }
		replayed := 0
		for shape := range uint64(shapes) {
			for range repeats {
				lookback := &query.Lookback{Delta: pick(random, time.Second, 5*time.Minute, time.Hour)}
				h.options.Lookback = func() *query.Lookback { return lookback }
				body := marshal(t, newGenerator(seed+shape, random.Uint64()).request())
				compare(t, h, body)
				if compare(t, h, body) {
					replayed++
				}
				require.False(t, t.Failed())
			}
		}
		require.Greater(t, replayed, shapes*repeats/5, "too few requests took the fast path to test it")
	}
}

func TestReplaysAndLessonsAtOnce(t *testing.T) {
	h := newHandler(t)
	var senders sync.WaitGroup
	for sender := range uint64(4) {
		senders.Go(func() {
			for shape := range uint64(200) {
				compare(t, h, marshal(t, newGenerator(shape, sender).request()))
			}
		})
	}
	senders.Wait()
}

// FuzzReplay has the memo learn one body, and then sends another cold and warm.
func FuzzReplay(f *testing.F) {
	for shape := range uint64(40) {
		f.Add(byte(shape), marshal(f, newGenerator(shape, 1).request()), marshal(f, newGenerator(shape, 2).request()))
	}
	h := newHandler(f)
	f.Fuzz(func(t *testing.T, block byte, first, second []byte) {
		h.options.Config = func() config.OTLPConfig { return blocks[int(block)%len(blocks)] }
		h.memo.Store(nil)
		for _, body := range [][]byte{first, second, second, first, slices.Concat(first, second)} {
			compare(t, h, body)
		}
	})
}

// fleet is some hosts' scrapes at a time: 500 points each, of which nine are histograms and one a summary.
func fleet(firstHost, hosts int, at pcommon.Timestamp) pmetric.Metrics {
	metrics := pmetric.NewMetrics()
	for host := range hosts {
		resource := metrics.ResourceMetrics().AppendEmpty()
		resource.Resource().Attributes().PutStr(serviceName, "node")
		resource.Resource().Attributes().PutStr("host.name", fmt.Sprintf("host-%d.example.com", firstHost+host))
		scope := resource.ScopeMetrics().AppendEmpty()
		scope.Scope().SetName("hostmetrics")
		for family := range 100 {
			metric := scope.Metrics().AppendEmpty()
			metric.SetName(fmt.Sprintf("node.subsystem.family_%d", family))
			metric.SetDescription("What the kernel has counted for this family.")
			fillFamily(metric, family, at)
		}
	}
	return metrics
}

func fillFamily(metric pmetric.Metric, family int, at pcommon.Timestamp) {
	place := func(p anyPoint, number int) {
		p.SetStartTimestamp(baseNanos - 1e12)
		p.SetTimestamp(at)
		p.Attributes().PutStr("device", fmt.Sprintf("nvme%dn1", number))
		p.Attributes().PutStr("mode", "system")
	}
	var numbers pmetric.NumberDataPointSlice
	switch {
	case family == 0:
		place(metric.SetEmptySummary().DataPoints().AppendEmpty(), 0)
		return
	case family == 1:
		metric.SetEmptyHistogram().SetAggregationTemporality(pmetric.AggregationTemporalityDelta)
		for number := range 9 {
			p := metric.Histogram().DataPoints().AppendEmpty()
			place(p, number)
			p.SetCount(9)
			p.SetSum(4)
			p.ExplicitBounds().Append(0.01, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5)
			p.BucketCounts().Append(1, 1, 1, 1, 1, 1, 1, 1, 1)
		}
		exemplar := metric.Histogram().DataPoints().At(0).Exemplars().AppendEmpty()
		exemplar.SetDoubleValue(0.3)
		exemplar.SetTraceID(pcommon.TraceID{1})
		return
	case family%2 == 0:
		numbers = metric.SetEmptyGauge().DataPoints()
	default:
		metric.SetEmptySum().SetAggregationTemporality(pmetric.AggregationTemporalityCumulative)
		metric.Sum().SetIsMonotonic(true)
		numbers = metric.Sum().DataPoints()
	}
	for number := range 5 {
		p := numbers.AppendEmpty()
		place(p, number)
		p.SetDoubleValue(float64(millisOf(at) % 1e6))
	}
}

func TestKnownResourcesAreReplayedInAnyBatch(t *testing.T) {
	h := newHandler(t)
	require.False(t, compare(t, h, marshal(t, fleet(0, 2, baseNanos))))
	require.False(t, compare(t, h, marshal(t, fleet(2, 2, baseNanos))))
	require.True(t, compare(t, h, marshal(t, fleet(1, 2, baseNanos+1e9))))
	require.False(t, compare(t, h, marshal(t, fleet(3, 2, baseNanos+1e9))), "one host is new")
}

// inFieldOrder rewrites a message as most encoders would write it. pdata's has an order of its own.
func inFieldOrder(kind messageType, message []byte) (sorted []byte) {
	var fields []cursor
	c := cursor{rest: message}
	for c.next() {
		fields = append(fields, c)
	}
	slices.SortStableFunc(fields, func(a, b cursor) int { return cmp.Compare(a.Number, b.Number) })
	for _, f := range fields {
		inner := fieldTypes[kind][f.Number]
		if inner == otherMessage {
			sorted = append(sorted, f.raw...)
		} else {
			sorted = wire.Append(sorted, byte(f.Number), inFieldOrder(inner, f.Bytes))
		}
	}
	return sorted
}

func TestFieldsMayComeInAnyOrder(t *testing.T) {
	h := newHandler(t)
	body := marshal(t, fleet(0, 1, baseNanos))
	require.NotEqual(t, body, inFieldOrder(requestMessage, body))
	compare(t, h, inFieldOrder(requestMessage, body))
	require.True(t, compare(t, h, inFieldOrder(requestMessage, marshal(t, fleet(0, 1, baseNanos+1e9)))))
	require.Equal(t, uint32(500), h.memo.Load().streams.Len())
}

func TestADamagedRequestIsReplayedOnlyIfItIsStillValid(t *testing.T) {
	seed := rand.Uint64()
	t.Logf("seed %d", seed)
	random := rand.New(rand.NewPCG(seed, 0))
	h := newHandler(t)
	replayed := 0
	for shape := range uint64(300) {
		body := marshal(t, newGenerator(seed+shape, shape).request())
		compare(t, h, body)
		for range 20 {
			damaged := slices.Clone(body)
			damaged[random.IntN(len(body))] ^= 1 << random.IntN(8)
			compare(t, h, damaged)
			if compare(t, h, damaged) {
				replayed++
			}
			require.False(t, t.Failed())
		}
	}
	require.Greater(t, replayed, 300)
}

func TestNewAndUnusualPointsAloneGoToTheTranslator(t *testing.T) {
	h := newHandler(t)
	metrics := fleet(0, 2, baseNanos)
	families := metrics.ResourceMetrics().At(1).ScopeMetrics().At(0).Metrics()
	native := families.AppendEmpty()
	native.SetName("native")
	native.SetEmptyExponentialHistogram().SetAggregationTemporality(pmetric.AggregationTemporalityDelta)
	native.ExponentialHistogram().DataPoints().AppendEmpty().SetTimestamp(baseNanos)
	require.False(t, compare(t, h, marshal(t, metrics)))
	streams := h.memo.Load().streams.Len()

	families.At(1).Histogram().DataPoints().At(0).Exemplars().At(0).FilteredAttributes().PutStr("user", "u")
	families.At(2).Gauge().DataPoints().At(1).Attributes().PutStr("new", "1")
	for range 2 {
		require.True(t, compare(t, h, marshal(t, metrics)))
		require.Equal(t, streams+1, h.memo.Load().streams.Len())
	}
}

func TestAFullMemoKeepsWhatItHasForAWhile(t *testing.T) {
	h := newHandler(t)
	h.memoBytes = 200_000
	early := marshal(t, fleet(0, 1, baseNanos))
	late := marshal(t, fleet(1, 1, baseNanos))
	compare(t, h, early)
	compare(t, h, late)
	full := h.memo.Load()
	require.True(t, compare(t, h, early))
	require.True(t, compare(t, h, late))
	require.Same(t, full, h.memo.Load())
	require.Less(t, full.streams.Len(), uint32(1000))

	full.began = time.Now().Add(-2 * minMemoLife)
	require.False(t, compare(t, h, late))
	require.True(t, compare(t, h, late))
	require.Equal(t, uint32(500), h.memo.Load().streams.Len())
}

// BenchmarkFill times decoding and naming, for 100 hosts in requests of 2,000 points.
func BenchmarkFill(b *testing.B) {
	var bodies [][]byte
	for first := 0; first < 100; first += 4 {
		bodies = append(bodies, marshal(b, fleet(first, 4, baseNanos)))
	}
	for _, arm := range []struct {
		name      string
		memoBytes int
	}{{"translated", 0}, {"replayed", 1 << 30}} {
		b.Run(arm.name, func(b *testing.B) {
			h := newHandler(b)
			h.memoBytes = arm.memoBytes
			fillAll := func() (samples int) {
				for _, body := range bodies {
					filled, err := h.fill(h.receive(b.Context(), "bench", body, false))
					require.NoError(b, err)
					samples += filled.request.Len()
					filled.request.Discard()
				}
				return samples
			}
			samples := fillAll()
			b.ReportAllocs()
			for b.Loop() {
				fillAll()
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N*samples), "ns/sample")
		})
	}
}
