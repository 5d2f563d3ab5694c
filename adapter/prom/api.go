package prom

import (
	"cmp"
	"log/slog"
	"net/http"
	"sync"

	"github.com/prometheus/prometheus/config"

	"github.com/promtsd/promtsd/adapter/httpio"
	"github.com/promtsd/promtsd/adapter/ingest"
	"github.com/promtsd/promtsd/query"
	"github.com/promtsd/promtsd/storage"
)

// Options are what an API stands on.
type Options struct {
	DB       *storage.DB
	Ingester *ingest.Ingester
	Engine   *query.Engine
	Budgets  *query.Budgets
	Logger   *slog.Logger // nil logs nothing
	// Lookback returns the one in force. If it is nil, all series have Prometheus's.
	Lookback func() *query.Lookback
	// OTLP returns the settings in force. If it is nil, they are Prometheus's defaults.
	OTLP func() config.OTLPConfig
	// AdminAPI allows deletion.
	AdminAPI bool
	// Version is promtsd's own.
	Version string
}

// API serves Prometheus's protocols.
type API struct {
	options      Options
	v1, v2, otlp *ingest.Dialect
	decoders     sync.Pool // of *decoder
	replies      sync.Pool // of *reply
}

// New returns an API. An ingester can serve only one.
func New(options Options) *API {
	options.Logger = cmp.Or(options.Logger, slog.New(slog.DiscardHandler))
	return &API{
		options:  options,
		v1:       options.Ingester.Dialect("remote_write", parseKeyV1).WithoutForecasts(),
		v2:       options.Ingester.Dialect("remote_write_2", parseKeyV2).WithoutForecasts(),
		otlp:     options.Ingester.LabelsDialect("otlp").WithoutForecasts(),
		decoders: sync.Pool{New: func() any { return new(decoder) }},
		replies:  sync.Pool{New: func() any { return newReply() }},
	}
}

// Register adds the API's routes to mux.
func (a *API) Register(mux *http.ServeMux) {
	mux.HandleFunc("POST /api/v1/write", a.serveWrite)
	mux.HandleFunc("POST /api/v1/otlp/v1/metrics", a.serveOTLP)
	mux.HandleFunc("POST /api/v1/read", a.serveRead)

	for path, answer := range map[string]endpoint{
		"query":               a.budgeted(a.instantQuery),
		"query_range":         a.budgeted(a.rangeQuery),
		"query_exemplars":     a.budgeted(a.exemplars),
		"series":              a.budgeted(a.series),
		"labels":              a.budgeted(a.labelNames),
		"label/{name}/values": a.budgeted(a.labelValues),
		"metadata":            a.budgeted(a.metadata),
		"status/buildinfo":    a.buildInfo,
		"rules":               noRules,
	} {
		mux.Handle("GET /api/v1/"+path, a.handler(answer))
		mux.Handle("POST /api/v1/"+path, a.handler(answer))
	}
	mux.Handle("POST /api/v1/admin/tsdb/delete_series", a.handler(a.deleteSeries))
	mux.Handle("PUT /api/v1/admin/tsdb/delete_series", a.handler(a.deleteSeries))
}

func badRequest(format string, args ...any) error {
	return httpio.Errorf(http.StatusBadRequest, format, args...)
}
