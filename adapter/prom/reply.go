package prom

import (
	"math"
	"net/http"
	"strconv"

	jsoniter "github.com/json-iterator/go"
	"github.com/prometheus/prometheus/model/histogram"
	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/promql"
	"github.com/prometheus/prometheus/promql/parser"
	"github.com/prometheus/prometheus/util/jsonutil"

	"github.com/promtsd/promtsd/adapter/httpio"
)

// sendBytes is how much of a long reply is gathered before it is sent.
const sendBytes = 64 << 10

// reply writes the JSON envelope of the HTTP API, a piece at a time.
type reply struct {
	json            *jsoniter.Stream
	w               http.ResponseWriter
	status          int
	started         bool
	warnings, infos []string
}

func newReply() *reply {
	return &reply{json: jsoniter.NewStream(jsoniter.ConfigDefault, nil, 4096)}
}

func (r *reply) begin(w http.ResponseWriter) {
	r.w = w
	r.status = http.StatusOK
	r.raw(`{"status":"success","data":`)
}

// fail replaces the reply with an error.
func (r *reply) fail(err error) {
	var errorType string
	r.status, errorType = classify(err)
	r.json.SetBuffer(r.json.Buffer()[:0])
	r.raw(`{"status":"error","errorType":"` + errorType + `","error":`)
	r.text(err.Error())
}

// end sends what is left, and reports whether the reply is worth pooling.
func (r *reply) end() bool {
	if len(r.warnings) > 0 {
		r.raw(`,"warnings":`)
		list(r, r.warnings, r.text)
	}
	if len(r.infos) > 0 {
		r.raw(`,"infos":`)
		list(r, r.infos, r.text)
	}
	r.raw(`}`)
	if !r.started && r.status != http.StatusNoContent {
		r.w.Header().Set("Content-Length", strconv.Itoa(r.json.Buffered()))
	}
	_ = r.send() // A client that left needs no telling.
	*r = reply{json: r.json}
	return cap(r.json.Buffer()) <= maxPooledBytes
}

func (r *reply) send() error {
	if !r.started {
		r.started = true
		r.w.Header().Set("Content-Type", httpio.JSONType)
		r.w.WriteHeader(r.status)
	}
	_, err := r.w.Write(r.json.Buffer())
	r.json.SetBuffer(r.json.Buffer()[:0])
	return err
}

func (r *reply) raw(json string) { r.json.WriteRaw(json) }

func (r *reply) text(s string) { r.json.WriteStringWithHTMLEscaped(s) }

func list[T any](r *reply, items []T, write func(T)) {
	r.raw(`[`)
	for i, item := range items {
		if i > 0 {
			r.raw(`,`)
		}
		write(item)
		if r.json.Buffered() < sendBytes {
			continue
		}
		if err := r.send(); err != nil {
			// The client has left, or the query's time or memory is up.
			panic(http.ErrAbortHandler)
		}
	}
	r.raw(`]`)
}

// limited cuts items to the limit that the client set, and says so.
func limited[T any](r *reply, items []T, limit int) []T {
	if len(items) <= limit {
		return items
	}
	r.warnings = append(r.warnings, "results truncated due to limit")
	return items[:limit]
}

func (r *reply) labels(set labels.Labels) {
	separator := ``
	r.raw(`{`)
	set.Range(func(l labels.Label) {
		r.raw(separator)
		r.text(l.Name)
		r.raw(`:`)
		r.text(l.Value)
		separator = `,`
	})
	r.raw(`}`)
}

func (r *reply) float(v float64) {
	// Whole numbers are common, and much quicker to write as such.
	whole := int64(v)
	isWhole := float64(whole) == v && math.Abs(v) < 1<<53
	isMinusZero := whole == 0 && math.Signbit(v)
	if isWhole && !isMinusZero {
		r.raw(`"`)
		r.json.WriteInt64(whole)
		r.raw(`"`)
		return
	}
	jsonutil.MarshalFloat(v, r.json)
}

func (r *reply) point(t int64, v float64, h *histogram.FloatHistogram) {
	r.raw(`[`)
	jsonutil.MarshalTimestamp(t, r.json)
	r.raw(`,`)
	if h != nil {
		jsonutil.MarshalHistogram(h, r.json)
	} else {
		r.float(v)
	}
	r.raw(`]`)
}

// result writes the value of a PromQL query.
func (r *reply) result(value parser.Value, limit int) {
	r.raw(`{"resultType":"` + string(value.Type()) + `","result":`)
	switch v := value.(type) {
	case promql.Matrix:
		list(r, limited(r, v, limit), r.matrixSeries)
	case promql.Vector:
		list(r, limited(r, v, limit), r.vectorSample)
	case promql.Scalar:
		r.point(v.T, v.V, nil)
	case promql.String:
		r.raw(`[`)
		jsonutil.MarshalTimestamp(v.T, r.json)
		r.raw(`,`)
		r.text(v.V)
		r.raw(`]`)
	}
	r.raw(`}`)
}

func (r *reply) matrixSeries(s promql.Series) {
	r.raw(`{"metric":`)
	r.labels(s.Metric)
	if len(s.Floats) > 0 {
		r.raw(`,"values":`)
		list(r, s.Floats, func(p promql.FPoint) { r.point(p.T, p.F, nil) })
	}
	if len(s.Histograms) > 0 {
		r.raw(`,"histograms":`)
		list(r, s.Histograms, func(p promql.HPoint) { r.point(p.T, 0, p.H) })
	}
	r.raw(`}`)
}

func (r *reply) vectorSample(s promql.Sample) {
	r.raw(`{"metric":`)
	r.labels(s.Metric)
	if s.H != nil {
		r.raw(`,"histogram":`)
	} else {
		r.raw(`,"value":`)
	}
	r.point(s.T, s.F, s.H)
	r.raw(`}`)
}
