package prom

import (
	"math"
	"math/rand/v2"
	"net/http"
	"strings"
	"testing"

	"github.com/golang/snappy"
	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/model/value"
	"github.com/prometheus/prometheus/prompb"
	"github.com/prometheus/prometheus/storage/remote"
	"github.com/prometheus/prometheus/tsdb/chunkenc"
	"github.com/prometheus/prometheus/tsdb/tsdbutil"
	"github.com/stretchr/testify/require"
)

const (
	sampled  = prompb.ReadRequest_SAMPLES
	streamed = prompb.ReadRequest_STREAMED_XOR_CHUNKS
)

func (s *server) selectAll(selector string) *prompb.Query {
	matchers, err := s.api.options.Engine.ParseSelector(selector)
	require.NoError(s.t, err)
	q, err := remote.ToQuery(math.MinInt64, math.MaxInt64, matchers, nil)
	require.NoError(s.t, err)
	return q
}

func (s *server) readBody(form prompb.ReadRequest_ResponseType, queries ...*prompb.Query) []byte {
	request := &prompb.ReadRequest{Queries: queries, AcceptedResponseTypes: []prompb.ReadRequest_ResponseType{form}}
	return snappy.Encode(nil, marshal(s.t, request))
}

// read returns each query's series, decoded by Prometheus's code.
func (s *server) read(form prompb.ReadRequest_ResponseType, userAgent string, queries ...*prompb.Query) [][]prompb.TimeSeries {
	got := s.do(http.MethodPost, "/api/v1/read", s.readBody(form, queries...), "User-Agent", userAgent)
	require.Equal(s.t, http.StatusOK, got.status, got.body)
	results := make([][]prompb.TimeSeries, len(queries))
	if form == sampled {
		body, err := snappy.Decode(nil, []byte(got.body))
		require.NoError(s.t, err)
		var response prompb.ReadResponse
		require.NoError(s.t, response.Unmarshal(body))
		require.Len(s.t, response.Results, len(queries))
		for i, result := range response.Results {
			for _, series := range result.Timeseries {
				results[i] = append(results[i], *series)
			}
		}
		return results
	}
	require.Equal(s.t, streamedType, got.header.Get("Content-Type"))
	frames := remote.NewChunkedReader(strings.NewReader(got.body), 50e6, nil)
	for {
		var frame prompb.ChunkedReadResponse
		if err := frames.NextProto(&frame); err != nil {
			require.EqualError(s.t, err, "EOF")
			return results
		}
		require.Len(s.t, frame.ChunkedSeries, 1)
		results[frame.QueryIndex] = append(results[frame.QueryIndex], unchunk(s.t, frame.ChunkedSeries[0]))
	}
}

func unchunk(t testing.TB, chunked *prompb.ChunkedSeries) prompb.TimeSeries {
	s := prompb.TimeSeries{Labels: chunked.Labels}
	for _, c := range chunked.Chunks {
		chunk, err := chunkenc.FromData(chunkenc.Encoding(c.Type), c.Data)
		require.NoError(t, err)
		it := chunk.Iterator(nil)
		for kind := it.Next(); kind != chunkenc.ValNone; kind = it.Next() {
			require.True(t, c.MinTimeMs <= it.AtT() && it.AtT() <= c.MaxTimeMs)
			switch kind {
			case chunkenc.ValHistogram:
				s.Histograms = append(s.Histograms, prompb.FromIntHistogram(it.AtHistogram(nil)))
			case chunkenc.ValFloatHistogram:
				s.Histograms = append(s.Histograms, prompb.FromFloatHistogram(it.AtFloatHistogram(nil)))
			default:
				at, v := it.At()
				s.Samples = append(s.Samples, prompb.Sample{Timestamp: at, Value: v})
			}
		}
		require.NoError(t, it.Err())
	}
	return s
}

// onWire compares series bit for bit, NaNs included.
func onWire(t *testing.T, series ...prompb.TimeSeries) []byte {
	return marshal(t, &prompb.WriteRequest{Timeseries: series})
}

func TestReadReturnsWhatWasWritten(t *testing.T) {
	s := start(t)
	odd := series("m.x instance=localhost:9090 é=日本", 1.5, math.NaN(), math.Inf(-1), math.Float64frombits(value.StaleNaN))
	long := series("m.x instance=a", make([]float64, 1000)...)
	mixed := series("mixed", 1)
	mixed.Histograms = []prompb.Histogram{
		prompb.FromIntHistogram(base+1, tsdbutil.GenerateTestHistogram(0)),
		prompb.FromFloatHistogram(base+2, tsdbutil.GenerateTestFloatHistogram(0)),
		prompb.FromIntHistogram(base+3, tsdbutil.GenerateTestCustomBucketsHistogram(0)),
	}
	s.write(odd, mixed, long)
	for range 2 {
		for _, form := range []prompb.ReadRequest_ResponseType{sampled, streamed} {
			clipped := s.selectAll(`{instance="a"}`)
			clipped.Hints = &prompb.ReadHints{StartMs: base + 15_000, EndMs: base + 30_000}
			names := s.selectAll("mixed")
			names.Hints = &prompb.ReadHints{Func: "series"}
			got := s.read(form, "Prometheus/3.16.0",
				s.selectAll("never"), s.selectAll(`{"m.x"}`), s.selectAll("mixed"), clipped, names, s.selectAll("never"))
			require.Empty(t, got[0])
			require.Equal(t, onWire(t, long, odd), onWire(t, got[1]...), form)
			require.Equal(t, onWire(t, mixed), onWire(t, got[2]...), form)
			require.Equal(t, long.Samples[1:3], got[3][0].Samples)
			require.Equal(t, []prompb.TimeSeries{series("mixed")}, got[4])
			require.Empty(t, got[5])
		}
		require.NoError(t, s.db.Flush(t.Context()))
	}
}

func TestOldClientsGetNamesThatTheyCanSelectBy(t *testing.T) {
	s := start(t)
	s.write(series("sys.load host.name=a", 1), series("sys.load host.name=b", 2), series("job:up a:b=c", 3))
	a := series("U__sys_2e_load U__host_2e_name=a", 1)
	b := series("U__sys_2e_load U__host_2e_name=b", 2)
	up := series("job:up U__a_3a_b=c", 3)
	for selector, want := range map[string][]prompb.TimeSeries{
		`U__sys_2e_load{U__host_2e_name="a"}`:          {a},
		`{__name__=~"U__sys.*"}`:                       {a, b},
		`{__name__=~".+",__name__!="U__sys_2e_load"}`:  {up},
		`{__name__!~"U__.*",U__a_3a_b="c"}`:            {up},
		`{__name__=~"nothing.*",U__host_2e_name=~"."}`: nil,
	} {
		require.Equal(t, want, s.read(sampled, "Prometheus/2.42.0+ds", s.selectAll(selector))[0], selector)
	}
	for _, userAgent := range []string{"Prometheus/2.55.0", "Prometheus/3.0.0", "curl/8"} {
		require.Equal(t, []prompb.TimeSeries{series("job:up a:b=c", 3)}, s.read(sampled, userAgent, s.selectAll("job:up"))[0])
	}
}

func TestLegacyEscapingIsOneToOne(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	pieces := []string{"U__", "_", "_2e_", ".", ":", "a", "1", "é", "😀"}
	for range 5000 {
		name := ""
		for range 1 + random.IntN(5) {
			name += pieces[random.IntN(len(pieces))]
		}
		for kind, pattern := range map[nameKind]string{
			metricName: `[a-zA-Z_:][a-zA-Z0-9_:]*`,
			labelName:  `[a-zA-Z_][a-zA-Z0-9_]*`,
		} {
			shown := kind.escape(name)
			require.Equal(t, name, kind.unescape(shown))
			if random.IntN(10) == 0 {
				require.True(t, labels.MustNewMatcher(labels.MatchRegexp, "", pattern).Matches(shown), shown)
			}
		}
	}
}
