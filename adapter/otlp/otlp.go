// Package otlp receives OpenTelemetry's metrics over HTTP. It screens a request's points,
// has Prometheus's translator turn them into samples, and hands those to the append path.
//
// A Handler is safe for concurrent use.
package otlp

import (
	"mime"
	"net/http"

	"github.com/prometheus/prometheus/config"

	"github.com/promtsd/promtsd/adapter/httpio"
	"github.com/promtsd/promtsd/adapter/ingest"
	"github.com/promtsd/promtsd/query"
)

// The translator repeats target_info over the time that a request spans, so a few bytes
// can ask for millions of samples. A request may give this many more than it has bytes.
const maxExtraSamples = 100_000

// Storage is what a Handler needs of a database.
type Storage interface {
	// Oldest returns the first millisecond that retention keeps.
	Oldest() int64
}

// Options are what a Handler stands on.
type Options struct {
	DB       Storage
	Ingester *ingest.Ingester
	// Config returns the settings in force.
	Config func() config.OTLPConfig
	// Lookback returns the one in force. If it is nil, it is Prometheus's.
	Lookback func() *query.Lookback
}

// Handler serves OTLP's route for metrics.
type Handler struct {
	options  Options
	protocol *ingest.Protocol
}

// New returns a handler. An ingester can serve only one.
func New(options Options) *Handler {
	protocol := options.Ingester.LabelsProtocol("otlp").WithoutForecasts().Deduplicated()
	return &Handler{options: options, protocol: protocol}
}

func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	contentType := r.Header.Get("Content-Type")
	mediaType, _, _ := mime.ParseMediaType(contentType)
	if mediaType != httpio.ProtobufType && mediaType != httpio.JSONType {
		err := httpio.Errorf(http.StatusUnsupportedMediaType,
			"unsupported Content-Type %q: use %s or %s", contentType, httpio.ProtobufType, httpio.JSONType)
		h.protocol.RefuseWhole(httpio.Sender(r), 0, err)
		http.Error(w, err.Error(), http.StatusUnsupportedMediaType)
		return
	}
	partial, err := h.write(w, r, mediaType == httpio.JSONType)
	status := http.StatusOK
	answer := reply{Partial: partial}
	if err != nil {
		status = httpio.WriteStatus(err)
		answer = reply{Message: err.Error()}
	}
	w.Header().Set("Content-Type", mediaType)
	w.WriteHeader(status)
	_, _ = w.Write(answer.encode(mediaType))
}

func (h *Handler) write(w http.ResponseWriter, r *http.Request, isJSON bool) (partialSuccess, error) {
	sender := httpio.Sender(r)
	body, err := httpio.ReadBody(w, r)
	if err != nil {
		h.protocol.RefuseWhole(sender, 0, err)
		return partialSuccess{}, err
	}
	defer body.Release()
	if err := httpio.AccountOf(r.Context()).Charge(decodedBytes(body.Bytes, isJSON)); err != nil {
		return partialSuccess{}, err
	}
	metrics, err := decode(body.Bytes, isJSON)
	if err != nil {
		err = httpio.BadRequest("the body is not a valid OTLP metrics request: %.500v", err)
		h.protocol.RefuseWhole(sender, 0, err)
		return partialSuccess{}, err
	}
	points := metrics.DataPointCount()
	limit := min(ingest.MaxEntries, maxExtraSamples+len(body.Bytes))
	begin := func() *ingest.Request { return h.protocol.Begin(sender) }
	screened := screen(metrics, h.settings(), h.options.DB.Oldest())
	translated := translate(r.Context(), begin, screened, limit)
	if translated.Overflowed() {
		err = translated.Commit()
		h.protocol.RefuseWhole(sender, points, err)
		return partialSuccess{}, err
	}
	return translated.store()
}
