// Package otlp receives OpenTelemetry's metrics over HTTP. It screens a request's points,
// has Prometheus's translator turn them into samples, and hands those to the append path.
//
// That is slow, and senders repeat their series. So a memo keeps the names that the translator
// gave, and a protobuf request of known resources and metrics is read in place. Its new or
// unusual points are left over for the translator. At any fault, that gets the whole request.
//
// A Handler is safe for concurrent use.
package otlp

import (
	"context"
	"errors"
	"mime"
	"net/http"
	"reflect"
	"sync/atomic"
	"time"

	"github.com/prometheus/prometheus/config"

	"github.com/promtsd/promtsd/adapter/httpio"
	"github.com/promtsd/promtsd/adapter/ingest"
	"github.com/promtsd/promtsd/query"
)

// The translator repeats target_info over the time that a request spans, so a few bytes
// can ask for millions of samples. A request may give this many more than it has bytes.
const maxExtraSamples = 100_000

// defaultLookback is Prometheus's.
const defaultLookback = 5 * time.Minute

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
	options   Options
	protocol  *ingest.Protocol
	memo      atomic.Pointer[memo]
	memoBytes int
}

// New returns a handler. An ingester can serve only one.
func New(options Options) *Handler {
	protocol := options.Ingester.LabelsProtocol("otlp").WithoutForecasts().Deduplicated()
	return &Handler{options: options, protocol: protocol, memoBytes: int(options.Ingester.Memory().SeriesCache() / 2)}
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
	in := h.receive(r.Context(), sender, body.Bytes, isJSON)
	filled, err := h.fill(in)
	if err != nil {
		return partialSuccess{}, err
	}
	return filled.store()
}

// incoming is a request, with the settings that hold for all of it.
type incoming struct {
	ctx    context.Context
	sender string
	body   []byte
	isJSON bool
	// memo is the one for the otlp block in force.
	memo     *memo
	lookback time.Duration
	// oldest is the first millisecond that retention keeps.
	oldest int64
	// limit is the most entries that the request may come to.
	limit int
}

func (h *Handler) receive(ctx context.Context, sender string, body []byte, isJSON bool) *incoming {
	in := &incoming{
		ctx: ctx, sender: sender, body: body, isJSON: isJSON,
		memo:     h.memoFor(h.options.Config()),
		lookback: defaultLookback,
		oldest:   h.options.DB.Oldest(),
		limit:    min(ingest.MaxEntries, maxExtraSamples+len(body)),
	}
	if h.options.Lookback != nil {
		// target_info is repeated twice in this time, so a tiny one would flood the request.
		in.lookback = max(h.options.Lookback().Delta, time.Minute)
	}
	return in
}

// memoFor begins a new memo if the last was for other settings, or is spent.
func (h *Handler) memoFor(block config.OTLPConfig) *memo {
	current := h.memo.Load()
	if current == nil || current.isSpent() || !reflect.DeepEqual(current.block, block) {
		current = newMemo(block, h.memoBytes)
		h.memo.Store(current)
	}
	return current
}

// fill turns a request into entries: from the memo if that can do so, and otherwise by the translator.
func (h *Handler) fill(in *incoming) (*filling, error) {
	replayed, miss := replay(in, h.protocol)
	if miss == nil {
		return replayed, nil
	}
	translated, err := h.translate(in)
	if err != nil {
		return nil, err
	}
	if errors.Is(miss, errUnknown) {
		in.memo.learn(in.body, translated)
	}
	return &translated.filling, nil
}

func (h *Handler) translate(in *incoming) (*translation, error) {
	if err := httpio.AccountOf(in.ctx).Charge(decodedBytes(in.body, in.isJSON)); err != nil {
		return nil, err
	}
	metrics, err := decode(in.body, in.isJSON)
	if err != nil {
		err = httpio.BadRequest("the body is not a valid OTLP metrics request: %.500v", err)
		h.protocol.RefuseWhole(in.sender, 0, err)
		return nil, err
	}
	points := metrics.DataPointCount()
	begin := func() *ingest.Request { return h.protocol.Begin(in.sender) }
	screened := screen(metrics, settingsOf(in.memo.block, in.lookback), in.oldest)
	translated := translate(in.ctx, begin, screened, in.limit)
	if translated.Overflowed() {
		err = translated.Commit()
		h.protocol.RefuseWhole(in.sender, points, err)
		return nil, err
	}
	return translated, nil
}
