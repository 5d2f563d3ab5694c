package opentsdb

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/labels"
	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/adapter/opentsdb/tsdtext"
)

// decodePoints is scanPoints by way of encoding/json.
func decodePoints(body []byte) (points []map[string]json.RawMessage, err error) {
	for decoder := json.NewDecoder(bytes.NewReader(body)); ; {
		var raw json.RawMessage
		if err := decoder.Decode(&raw); errors.Is(err, io.EOF) {
			return points, nil
		} else if err != nil {
			return nil, err
		}
		if raw[0] != '[' {
			raw = []byte("[" + string(raw) + "]")
		}
		var more []map[string]json.RawMessage
		if err := json.Unmarshal(raw, &more); err != nil {
			return nil, err
		}
		points = append(points, more...)
	}
}

func FuzzScanPoints(f *testing.F) {
	for _, seed := range []string{
		`{"metric":"m","timestamp":1,"value":1.5e-3,"tags":{"a":"b"}}`,
		` [ {"tags":{ "\u00e9\n" : "\ud83d\ude00}\"" , "n":12,"t":true},"x":[{},[null]],"m\u0065tric":"a b"} , null ]` +
			"\r\n{}[]",
		`[{"metric":"m"},]`, `[{"metric":"m"}}`, `{"value":01}`, `{"value":-}`, `{"a":"\x"}`, "{\"a\":\"long enough\ttab\"}",
		`{"a":1}x`, `[`, `[nul]`, `[NaN]`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		var p jsonPoint
		var got []jsonPoint
		err := scanPoints(body, &p, func() { got = append(got, p) })
		want, wantErr := decodePoints(body)
		extended := bytes.Contains(body, []byte("NaN")) || bytes.Contains(body, []byte("Infinity"))
		if extended || bytes.Count(body, []byte("["))+bytes.Count(body, []byte("{")) >= maxDepth {
			return
		}
		require.Equal(t, wantErr == nil, err == nil, "%v, but encoding/json: %v", err, wantErr)
		if err != nil {
			return
		}
		require.Len(t, got, len(want))
		for i, p := range got {
			for name, token := range map[string][]byte{
				"metric": p.metric, "timestamp": p.timestamp, "value": p.value, "tags": p.tags,
			} {
				require.Equal(t, string(want[i][name]), string(token))
			}
			var b labels.ScratchBuilder
			var metric string
			var tags map[string]string
			tagsErr := json.Unmarshal(p.tags, &tags)
			if !utf8.Valid(body) || at(p.metric, 0) != '"' || tagsErr != nil {
				continue
			}
			if err := parseJSONKey(p.appendKey(nil), &b); err != nil {
				continue
			}
			require.NoError(t, json.Unmarshal(p.metric, &metric))
			b.Sort()
			wantLabels := labels.NewBuilder(labels.FromMap(tags)).Set(model.MetricNameLabel, metric).Labels()
			require.Equal(t, wantLabels.Map(), labels.NewBuilder(b.Labels()).Labels().Map())
		}
	})
}

func TestScanPointsBoundsDepth(t *testing.T) {
	err := scanPoints([]byte(`{"x":`+strings.Repeat("[", 1<<20)), new(jsonPoint), func() {})
	require.ErrorContains(t, err, "nested at most 64 deep")
}

func sampleBody(points int) []byte {
	var body []byte
	for i := range points {
		body = fmt.Appendf(body, `,{"metric":"node_cpu_seconds_total","timestamp":1700000000000,"value":%d.25,`+
			`"tags":{"cpu":"%d","instance":"host-%d","job":"node","mode":"idle"}}`, i, i%8, i/8)
	}
	return append(append([]byte("["), body[1:]...), ']')
}

func scanAll(body, keys []byte, p *jsonPoint) (points int) {
	_ = scanPoints(body, p, func() {
		if _, fault := p.parse(); fault == "" {
			keys = p.appendKey(keys)
			points++
		}
	})
	return points
}

func TestScanningAllocatesNothing(t *testing.T) {
	body, p := sampleBody(100), new(jsonPoint)
	keys := make([]byte, 0, len(body))
	require.Equal(t, 100, scanAll(body, keys, p))
	require.Zero(t, testing.AllocsPerRun(10, func() { scanAll(body, keys, p) }))
	line := make([]byte, 0, 100)
	const text = "sys.cpu 1700000000 0.30000000000000004 a=b"
	require.Zero(t, testing.AllocsPerRun(10, func() { tsdtext.ParseLine(append(line, text...)) }))
}
