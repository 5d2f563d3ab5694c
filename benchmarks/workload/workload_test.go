package workload

import (
	"encoding/json"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/golang/snappy"
	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/prompb"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/pmetric"
)

type point struct {
	Metric    string
	Timestamp int64
	Value     float64
	Tags      map[string]string
}

func decode(t *testing.T, format Format, body []byte) (points []point) {
	switch format {
	case Put:
		require.NoError(t, json.Unmarshal(body, &points))
	case OTLP:
		return decodeOTLP(t, body)
	case RemoteWrite:
		plain, err := snappy.Decode(nil, body)
		require.NoError(t, err)
		var request prompb.WriteRequest
		require.NoError(t, request.Unmarshal(plain))
		for _, series := range request.Timeseries {
			p := point{series.Labels[0].Value, series.Samples[0].Timestamp, series.Samples[0].Value, map[string]string{}}
			for _, l := range series.Labels[1:] {
				p.Tags[l.Name] = l.Value
			}
			points = append(points, p)
		}
	default:
		for line := range strings.Lines(string(body)) {
			line, put := strings.CutPrefix(line, "put ")
			require.Equal(t, format == Telnet, put)
			fields := strings.Fields(line)
			p := point{Metric: fields[0], Tags: map[string]string{}}
			p.Timestamp, _ = strconv.ParseInt(fields[1], 10, 64)
			p.Value, _ = strconv.ParseFloat(fields[2], 64)
			for _, tag := range fields[3:] {
				key, value, _ := strings.Cut(tag, "=")
				p.Tags[key] = value
			}
			points = append(points, p)
		}
	}
	return points
}

func decodeOTLP(t *testing.T, body []byte) (points []point) {
	request, err := new(pmetric.ProtoUnmarshaler).UnmarshalMetrics(body)
	require.NoError(t, err)
	for _, resource := range request.ResourceMetrics().All() {
		host := resource.Resource().Attributes().AsRaw()
		require.Len(t, host, 2)
		for _, metric := range resource.ScopeMetrics().At(0).Metrics().All() {
			require.Equal(t, strings.HasSuffix(metric.Name(), "_total"), metric.Type() == pmetric.MetricTypeSum)
			for _, p := range pointsOf(metric).All() {
				tags := map[string]string{"job": host["service.name"].(string), "instance": host["service.instance.id"].(string)}
				for key, value := range p.Attributes().All() {
					tags[key] = value.Str()
				}
				points = append(points, point{metric.Name(), p.Timestamp().AsTime().UnixMilli(), p.DoubleValue(), tags})
			}
		}
	}
	return points
}

// bySeries decodes a workload, and checks its range, order and count.
func bySeries(t *testing.T, w Workload, format Format, senders int) map[string][]point {
	batch := 100
	if format == OTLP {
		batch = 2 * len(w.Shape.series) // Its requests hold whole scrapes.
	}
	series, senderOf, total := map[string][]point{}, map[string]int{}, 0
	for sender, bodies := range w.Bodies(format, senders, batch) {
		latest := w.Start().UnixMilli()
		for i, body := range bodies {
			points := decode(t, format, body)
			require.True(t, len(points) == batch || i == len(bodies)-1)
			for _, p := range points {
				key := p.Metric + labels.FromMap(p.Tags).String()
				if before := series[key]; len(before) > 0 {
					require.Equal(t, senderOf[key], sender, key)
					require.Greater(t, p.Timestamp, before[len(before)-1].Timestamp, key)
				}
				require.True(t, latest <= p.Timestamp && p.Timestamp < w.End.UnixMilli())
				series[key], senderOf[key], latest = append(series[key], p), sender, p.Timestamp
				total++
			}
		}
	}
	require.Equal(t, w.Samples(), total)
	return series
}

func TestEveryFormatCarriesTheSameSamples(t *testing.T) {
	w := Workload{
		Shape:    Node(),
		Targets:  2,
		End:      time.Unix(1_800_000_000, 0),
		Span:     time.Minute,
		Interval: 15 * time.Second,
		Jitter:   true,
	}
	want := bySeries(t, w, RemoteWrite, 1)
	require.Len(t, want, 2*400)
	for i, format := range []Format{RemoteWrite, Put, Telnet, Import, OTLP} {
		require.Equal(t, want, bySeries(t, w, format, 2+i), format)
	}
	for key, points := range bySeries(t, w.First(30*time.Second), Put, 3) {
		require.Equal(t, want[key][:2], points)
	}

	constant := 0
	for key, points := range want {
		first, last := points[0], points[len(points)-1]
		if first.Value == last.Value {
			constant++
		}
		if strings.HasSuffix(first.Metric, "_total") {
			require.GreaterOrEqual(t, last.Value, first.Value, key)
		}
	}
	require.InDelta(t, 0.55, float64(constant)/float64(len(want)), 0.15)
}

func TestAReplicaScrapesTheSameValuesAtOtherTimes(t *testing.T) {
	first := Workload{
		Shape:    Node(),
		Targets:  2,
		End:      time.Unix(1_800_000_000, 0),
		Span:     time.Minute,
		Interval: 15 * time.Second,
		External: labels.FromStrings("cluster", "one"),
	}
	second := first
	second.FirstTarget = 1
	others := bySeries(t, second, RemoteWrite, 2)
	for key, points := range bySeries(t, first, RemoteWrite, 2) {
		require.Len(t, others[key], len(points))
		for i, p := range points {
			require.Equal(t, "one", p.Tags["cluster"])
			require.Equal(t, p.Value, others[key][i].Value)
			require.NotEqual(t, p.Timestamp, others[key][i].Timestamp)
		}
	}
}

func TestChurnReplacesEveryTargetOnceALifetime(t *testing.T) {
	w := Workload{
		Shape:    Pod(),
		Targets:  4,
		End:      time.Unix(1_800_000_000, 0),
		Span:     3 * time.Hour,
		Interval: 5 * time.Minute,
		Lifetime: time.Hour,
	}
	require.Equal(t, 4*25, w.Series())
	// The first target's lives begin on the hour; the others show parts of four.
	require.Len(t, bySeries(t, w, RemoteWrite, 2), (3+3*4)*25)
}
