package prom

import (
	"cmp"
	"context"
	"log/slog"
	"net/http"
	"sync"

	"github.com/prometheus/prometheus/config"

	"github.com/promtsd/promtsd/adapter/ha"
	"github.com/promtsd/promtsd/adapter/ingest"
	"github.com/promtsd/promtsd/adapter/otlp"
	"github.com/promtsd/promtsd/query"
	"github.com/promtsd/promtsd/storage/metadata"
	"github.com/promtsd/promtsd/storage/read"
	"github.com/promtsd/promtsd/storage/write"
)

// Storage is what an API needs of a database.
type Storage interface {
	Select(ctx context.Context, selector read.Selector) (*read.Selection, error)
	LabelNames(ctx context.Context, selector read.Selector) ([]string, error)
	LabelValues(ctx context.Context, name string, selector read.Selector) ([]string, error)
	Delete(ctx context.Context, selector read.Selector, dryRun bool) (write.Deleted, error)
	Metadata() *metadata.Store
	Oldest() int64
}

// Options are what an API stands on.
type Options struct {
	DB       Storage
	Ingester *ingest.Ingester
	Engine   *query.Engine
	Budgets  *query.Budgets
	Logger   *slog.Logger // nil logs nothing
	// Lookback returns the one in force. If it is nil, all series have Prometheus's.
	Lookback func() *query.Lookback
	// OTLP returns the settings in force. If it is nil, they are Prometheus's defaults.
	OTLP func() config.OTLPConfig
	// HA returns the settings in force. If it is nil, remote reads know no replica label.
	HA func() ha.Config
	// AdminAPI allows deletion.
	AdminAPI bool
	// Version is promtsd's own.
	Version string
}

// API serves Prometheus's protocols.
type API struct {
	options  Options
	v1, v2   *ingest.Protocol
	verbatim *ingest.Protocol // of version 1, for history that is copied
	otlp     *otlp.Handler
	decoders sync.Pool // of *decoder
	replies  sync.Pool // of *reply
}

// New returns an API. An ingester can serve only one.
func New(options Options) *API {
	options.Logger = cmp.Or(options.Logger, slog.New(slog.DiscardHandler))
	a := &API{
		options:  options,
		v1:       options.Ingester.Protocol("remote_write", parseKeyV1).WithoutForecasts().Deduplicated(),
		v2:       options.Ingester.Protocol("remote_write_2", ingest.ParseLabelsKey).WithoutForecasts().Deduplicated(),
		verbatim: options.Ingester.Protocol("remote_write", parseKeyV1).WithoutForecasts(),
		decoders: sync.Pool{New: func() any { return new(decoder) }},
		replies:  sync.Pool{New: func() any { return newReply() }},
	}
	a.otlp = otlp.New(otlp.Options{DB: options.DB, Ingester: options.Ingester, Config: a.otlpConfig, Lookback: options.Lookback})
	return a
}

func (a *API) otlpConfig() config.OTLPConfig {
	if a.options.OTLP == nil {
		return config.DefaultOTLPConfig
	}
	return a.options.OTLP()
}

// Register adds the API's routes to mux.
func (a *API) Register(mux *http.ServeMux) {
	mux.HandleFunc("POST /api/v1/write", a.serveWrite)
	mux.Handle("POST /api/v1/otlp/v1/metrics", a.otlp)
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
