package prom

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/prompb"
	writev2 "github.com/prometheus/prometheus/prompb/io/prometheus/write/v2"
	"github.com/prometheus/prometheus/tsdb/tsdbutil"
	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/adapter/guard"
	"github.com/promtsd/promtsd/adapter/ingest"
	"github.com/promtsd/promtsd/internal/wire"
	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/metadata"
)

// recorder is a sink that notes samples as text, and counts the other entries.
type recorder struct {
	parse   keyParser
	samples []string
	others  int
	badKey  bool
}

func describeSample(set labels.Labels, t int64, bits uint64) string {
	var pairs []string
	set.Range(func(l labels.Label) { pairs = append(pairs, fmt.Sprintf("%q=%q", l.Name, l.Value)) })
	slices.Sort(pairs)
	return fmt.Sprintf("%s %d %x", strings.Join(pairs, ","), t, bits)
}

func (r *recorder) Add(key []byte, p format.Point, _ []byte) {
	var b labels.ScratchBuilder
	r.badKey = r.parse(key, &b) != nil || r.badKey
	if p.HasBlob() {
		r.others++
	} else {
		r.samples = append(r.samples, describeSample(b.Labels(), p.T, p.Bits))
	}
}

func (r *recorder) Refuse(*guard.Refusal)       { r.others++ }
func (*recorder) AddMetadata(metadata.Metadata) {}

func decodeV1(body []byte) (recorder, bool) {
	r := recorder{parse: parseKeyV1}
	err := (&decoder{sink: &r}).requestV1(body)
	return r, err == nil && !r.badKey
}

func decodeV2(body []byte) (recorder, bool) {
	r := recorder{parse: ingest.ParseLabelsKey}
	err := (&decoder{sink: &r}).requestV2(body)
	return r, err == nil && !r.badKey
}

// agreesV1 checks the decoder against prompb's, and reports whether both took the body.
func agreesV1(t *testing.T, body []byte) bool {
	got, ok := decodeV1(body)
	var request prompb.WriteRequest
	if request.Unmarshal(body) != nil || !ok {
		return false
	}
	var want recorder
	for _, s := range request.Timeseries {
		want.others += len(s.Histograms) + len(s.Exemplars)
		set := s.ToLabels(new(labels.ScratchBuilder), nil)
		for _, sample := range s.Samples {
			want.samples = append(want.samples, describeSample(set, sample.Timestamp, math.Float64bits(sample.Value)))
		}
	}
	require.Equal(t, want.samples, got.samples)
	require.Equal(t, want.others, got.others)
	return true
}

func agreesV2(t *testing.T, body []byte) bool {
	got, ok := decodeV2(body)
	var request writev2.Request
	if request.Unmarshal(body) != nil || !ok {
		return false
	}
	var want recorder
	for _, s := range request.Timeseries {
		want.others += len(s.Histograms) + len(s.Exemplars)
		set, err := s.ToLabels(new(labels.ScratchBuilder), request.Symbols)
		require.NoError(t, err)
		for _, sample := range s.Samples {
			want.samples = append(want.samples, describeSample(set, sample.Timestamp, math.Float64bits(sample.Value)))
		}
	}
	require.Equal(t, want.samples, got.samples)
	require.Equal(t, want.others, got.others)
	return true
}

// randomRequests returns one request in both versions. Half of its series have
// their fields shuffled, with an unknown one among them.
func randomRequests(t testing.TB, random *rand.Rand) (v1, v2 []byte) {
	symbols := writev2.NewSymbolTable()
	join := func(fields [][]byte) []byte {
		if random.IntN(2) == 0 {
			fields = append(fields, wire.Append(nil, 9, []byte("unknown")))
			random.Shuffle(len(fields), func(i, j int) { fields[i], fields[j] = fields[j], fields[i] })
		}
		return slices.Concat(fields...)
	}
	for range 1 + random.IntN(4) {
		var fieldsV1 [][]byte
		var refs []uint32
		for i := range random.IntN(5) {
			length := []int{0, 3, 3, 3, 120, 200, 20_000}[random.IntN(7)]
			label := prompb.Label{Name: fmt.Sprint("l", i), Value: strings.Repeat("v", length)}
			fieldsV1 = append(fieldsV1, marshal(t, &prompb.TimeSeries{Labels: []prompb.Label{label}}))
			refs = append(refs, symbols.Symbolize(label.Name), symbols.Symbolize(label.Value))
		}
		fieldsV2 := [][]byte{marshal(t, &writev2.TimeSeries{LabelsRefs: refs})}
		for range random.IntN(3) {
			at := random.Int64()>>random.IntN(70) - 1
			value := float64(random.IntN(3))
			one, two := &prompb.TimeSeries{}, &writev2.TimeSeries{}
			switch random.IntN(5) {
			case 0:
				h := tsdbutil.GenerateTestHistogram(1)
				one.Histograms = []prompb.Histogram{prompb.FromIntHistogram(at, h)}
				two.Histograms = []writev2.Histogram{writev2.FromIntHistogram(1, at, h)}
			case 1:
				one.Exemplars = []prompb.Exemplar{{Timestamp: at}}
				two.Exemplars = []writev2.Exemplar{{Timestamp: at, LabelsRefs: refs}}
			default:
				one.Samples = []prompb.Sample{{Timestamp: at, Value: value}}
				two.Samples = []writev2.Sample{{Timestamp: at, Value: value, StartTimestamp: random.Int64N(2)}}
			}
			fieldsV1 = append(fieldsV1, marshal(t, one))
			fieldsV2 = append(fieldsV2, marshal(t, two))
		}
		v1 = wire.Append(v1, seriesV1, join(fieldsV1))
		v2 = wire.Append(v2, seriesV2, join(fieldsV2))
	}
	return v1, append(v2, marshal(t, &writev2.Request{Symbols: symbols.Symbols()})...)
}

func TestDecodersAgreeWithPrompb(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 300 {
		v1, v2 := randomRequests(t, random)
		require.True(t, agreesV1(t, v1))
		require.True(t, agreesV2(t, v2))
		_, ok := decodeV1(v1[:len(v1)-1])
		require.False(t, ok, "a request cut short")
	}
}

func fuzzDecoder(f *testing.F, version int, agrees func(*testing.T, []byte) bool) {
	random := rand.New(rand.NewPCG(3, 4))
	for range 40 {
		v1, v2 := randomRequests(f, random)
		if seed := [...][]byte{1: v1, 2: v2}[version]; len(seed) < 1000 {
			f.Add(seed)
		}
	}
	f.Fuzz(func(t *testing.T, body []byte) { agrees(t, body) })
}

func FuzzWriteV1(f *testing.F) { fuzzDecoder(f, 1, agreesV1) }
func FuzzWriteV2(f *testing.F) { fuzzDecoder(f, 2, agreesV2) }

type discard struct{}

func (discard) Add([]byte, format.Point, []byte) {}
func (discard) Refuse(*guard.Refusal)            {}
func (discard) AddMetadata(metadata.Metadata)    {}

// scrape is a batch of the size and shape that Prometheus sends.
func scrape(t testing.TB) (v1, v2 []byte) {
	var one prompb.WriteRequest
	var two writev2.Request
	symbols := writev2.NewSymbolTable()
	for i := range 2000 {
		name := fmt.Sprintf("node_metric_%d_total cpu=%d mode=idle instance=host-%d:9100 job=node", i%100, i%8, i/100)
		s := series(name, float64(i))
		one.Timeseries = append(one.Timeseries, s)
		two.Timeseries = append(two.Timeseries, writev2.TimeSeries{
			LabelsRefs: symbols.SymbolizeLabels(s.ToLabels(new(labels.ScratchBuilder), nil), nil),
			Samples:    []writev2.Sample{{Timestamp: base, Value: float64(i)}},
			Metadata:   writev2.Metadata{Type: writev2.Metadata_METRIC_TYPE_COUNTER, HelpRef: symbols.Symbolize("Help.")},
		})
	}
	two.Symbols = symbols.Symbols()
	return marshal(t, &one), marshal(t, &two)
}

// decodeScrapes returns, for each version, a function that decodes a batch.
func decodeScrapes(t testing.TB) map[string]func() {
	v1, v2 := scrape(t)
	d := new(decoder)
	run := func(decode func(*decoder, []byte) error, body []byte) func() {
		return func() {
			d.reset()
			d.sink = discard{}
			if err := decode(d, body); err != nil {
				t.Fatal(err)
			}
		}
	}
	return map[string]func(){"1.0": run((*decoder).requestV1, v1), "2.0": run((*decoder).requestV2, v2)}
}

func TestDecodingAllocatesNothing(t *testing.T) {
	for version, decode := range decodeScrapes(t) {
		require.Zero(t, testing.AllocsPerRun(3, decode), version)
	}
}

// BenchmarkDecode compares the decoder with prompb's Unmarshal, which has yet to make any key.
func BenchmarkDecode(b *testing.B) {
	v1, v2 := scrape(b)
	handWritten := decodeScrapes(b)
	for _, arm := range []struct {
		name   string
		decode func()
	}{
		{"1.0/hand-written", handWritten["1.0"]},
		{"1.0/prompb", func() { require.NoError(b, new(prompb.WriteRequest).Unmarshal(v1)) }},
		{"2.0/hand-written", handWritten["2.0"]},
		{"2.0/prompb", func() { require.NoError(b, new(writev2.Request).Unmarshal(v2)) }},
	} {
		b.Run(arm.name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				arm.decode()
			}
		})
	}
}
