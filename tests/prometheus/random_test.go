//go:build integration

package prometheus

import (
	"encoding/json"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/model/value"
	"github.com/prometheus/prometheus/prompb"
	"github.com/prometheus/prometheus/tsdb/tsdbutil"
	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/tests/cluster"
)

var (
	seed      = flag.Uint64("seed", 1, "the seed of the random data and queries")
	questions = flag.Int("questions", 150, "how many random questions each server is asked")
)

// The data spans a midnight, and less than the hour that a Prometheus takes out of order.
const (
	dataStart = 1_700_006_400_000 - format.Hour/2
	dataEnd   = dataStart + format.Hour - 1
)

type generator struct{ *rand.Rand }

func (g generator) pick(choices ...string) string { return choices[g.IntN(len(choices))] }

func (g generator) metric() string {
	return g.pick("up", "requests_total", "job:rate", "sys.cpu.user", "温度", "a_x0020_b", "a b", "latency")
}

func (g generator) name() string { return g.pick("job", "instance", "host.name", "é", "le") }

func (g generator) value() string {
	return g.pick("a", "b", "ab", "A", "localhost:9090", "two words", "line\nbreak", "日本", "_x003A_", ":", ".*", "none", `"\`)
}

// data returns series with gaps, resets, special values and histograms.
func (g generator) data() []prompb.TimeSeries {
	var all []prompb.TimeSeries
	seen := map[string]bool{}
	for len(all) < 400 {
		set := labels.NewBuilder(labels.FromStrings("__name__", g.metric()))
		for range g.IntN(4) {
			set.Set(g.name(), g.value())
		}
		// With a dotted name and no target, stock cells cannot be told from a collector's, whose lookback is longer.
		if set.Get("__name__") == "sys.cpu.user" && set.Get("instance") == "" && set.Get("job") == "" {
			set.Set("job", "sys")
		}
		if seen[set.Labels().String()] {
			continue
		}
		seen[set.Labels().String()] = true
		s, v := prompb.TimeSeries{Labels: prompb.FromLabels(set.Labels(), nil)}, 0.0
		end := dataEnd - g.Int64N(2)*g.Int64N(format.Hour/3)
		start := dataStart + g.Int64N(2)*g.Int64N(format.Hour/2)
		gap := func() int64 { return 1 + g.Int64N(60_000) + int64(g.IntN(50)/49)*400_000 }
		for t := start; t <= end; t += gap() {
			if set.Get("__name__") == "latency" {
				s.Histograms = append(s.Histograms,
					prompb.FromIntHistogram(t, tsdbutil.GenerateTestHistogram((t-dataStart)/1000%2000)))
				s.Histograms[len(s.Histograms)-1].ResetHint = prompb.Histogram_UNKNOWN
				continue
			}
			v += float64(g.IntN(1000)) / 8
			sample := prompb.Sample{Timestamp: t, Value: v}
			special := []float64{0, g.Float64(), math.Inf(1), math.NaN(), math.Float64frombits(value.StaleNaN)}
			if g.IntN(40) == 0 {
				sample.Value = special[g.IntN(len(special))]
			}
			s.Samples = append(s.Samples, sample)
		}
		all = append(all, s)
	}
	return all
}

func (g generator) matcher(name string, value func() string) string {
	op, text := g.pick("=", "=", "!=", "=~", "!~"), g.pick(value(), value(), value(), "", "never")
	if strings.Contains(op, "~") {
		one, other := regexp.QuoteMeta(value()), regexp.QuoteMeta(value())
		text = g.pick(one, one+"|"+other, one+"|", one+".*", ".*"+one, "(?i)"+one, ".*", ".+", "", ".", "[a-z]+")
	}
	return strconv.Quote(name) + op + strconv.Quote(text)
}

func (g generator) selector() string {
	var matchers []string
	switch g.IntN(4) {
	case 0:
		matchers = append(matchers, g.matcher("__name__", g.metric))
	case 1: // No name.
		matchers = append(matchers, g.matcher(g.name(), g.value))
	default:
		matchers = append(matchers, strconv.Quote(g.metric()))
	}
	for range g.IntN(3) {
		matchers = append(matchers, g.matcher(g.name(), g.value))
	}
	return "{" + strings.Join(matchers, ",") + "}"
}

func seconds(millis int64) string { return fmt.Sprintf("%d.%03d", millis/1000, millis%1000) }

// question returns a path of the HTTP API and its parameters.
func (g generator) question() (string, []string) {
	at := dataStart + g.Int64N(format.Hour)
	// Both servers are exact about series only when the span holds them whole.
	lookUp := []string{"match[]", g.selector(), "start", seconds(dataStart), "end", seconds(dataEnd)}
	switch g.IntN(8) {
	case 0:
		return "series", append(lookUp, "match[]", g.selector())
	case 1:
		return "labels", lookUp
	case 2:
		return "label/" + g.pick("__name__", "job", "U__host_2e_name") + "/values", lookUp
	case 3, 4:
		return "query", []string{"query", g.selector() + g.pick("", "[1s]", "[7m]", "[2h]"), "time", seconds(at)}
	}
	pattern := g.pick("%s", "rate(%s[3m])", "sum by (job) (increase(%s[5m] offset 1m))",
		"count without (le) (%s)", "timestamp(%s)")
	expression := fmt.Sprintf(pattern, g.selector())
	return "query_range", []string{
		"query", expression, "start", seconds(at - format.Hour/3), "end", seconds(at), "step", g.pick("47", "5m"),
	}
}

// normal makes replies comparable: lists of series come in no fixed order.
func normal(t *testing.T, r reply) []string {
	if r.Status != "success" {
		return []string{r.Status}
	}
	var items []json.RawMessage
	if json.Unmarshal(r.Data, &items) != nil {
		var data struct{ Result []json.RawMessage }
		require.NoError(t, json.Unmarshal(r.Data, &data))
		items = data.Result
	}
	texts := []string{r.Status}
	for _, item := range items {
		var tree any
		require.NoError(t, json.Unmarshal(item, &tree))
		texts = append(texts, fmt.Sprintf("%q", tree))
	}
	slices.Sort(texts)
	return texts
}

// TestSameAnswersAsPrometheus asks promtsd directly, and through a Prometheus
// that reads from it, before and after a flush.
func TestSameAnswersAsPrometheus(t *testing.T) {
	g := generator{rand.New(rand.NewPCG(*seed, 0))}
	data, reference := g.data(), receiver(t)
	write(t, reference, data)
	servers := backEnds(t)
	// Tables that were there before promtsd have no index: they are scanned.
	servers["hbase scanned"] = cluster.RunPromtsd(t, hbase.Get(t).Flags(hbase.Stock(t, nil).Table)...)
	for name, server := range servers {
		write(t, server, data)
		through := reader(t, server, false)
		for _, state := range []string{"unflushed", "flushed"} {
			t.Run(name+"/"+state, func(t *testing.T) {
				compareAnswers(t, generator{rand.New(rand.NewPCG(*seed, 1))}, reference, server, through)
			})
			flush(t, server)
		}
	}
}

func compareAnswers(t *testing.T, g generator, reference, server, through *cluster.Server) {
	withData := 0
	for range *questions {
		path, parameters := g.question()
		want := normal(t, ask(t, reference, path, parameters...))
		require.Equal(t, want, normal(t, ask(t, server, path, parameters...)), "seed %d: %s %q", *seed, path, parameters)
		if !strings.HasPrefix(path, "label") { // Prometheus never asks a remote end for these.
			require.Equal(t, want, normal(t, ask(t, through, path, parameters...)), "seed %d, by remote read: %s %q",
				*seed, path, parameters)
		}
		if len(want) > 1 {
			withData++
		}
	}
	t.Logf("%d of %d answers held data", withData, *questions)
	require.Greater(t, withData, *questions/4)
}
