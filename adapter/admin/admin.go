// Package admin serves the admin page, the JSON behind it and behind the
// cardinality and uid status commands, snapshots and profiles.
//
// An API is safe for concurrent use.
package admin

import (
	"cmp"
	"context"
	"embed"
	"encoding/json"
	"errors"
	"net/http"
	"net/http/pprof"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/promtsd/promtsd/adapter/guard"
	"github.com/promtsd/promtsd/adapter/ha"
	"github.com/promtsd/promtsd/adapter/httpio"
	"github.com/promtsd/promtsd/query"
	"github.com/promtsd/promtsd/storage"
	"github.com/promtsd/promtsd/storage/read"
	"github.com/promtsd/promtsd/storage/repair"
	"github.com/promtsd/promtsd/storage/uid"
)

//go:embed page
var pageFiles embed.FS

// pagePolicy lets the page run its own script and nothing else. Charts arrive as
// data: images, in which a browser runs no script.
const pagePolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"

// Database is what the admin edge uses of storage.
type Database interface {
	Select(ctx context.Context, selector read.Selector) (*read.Selection, error)
	Status() storage.Status
	UIDs() *uid.Table
	Repairer() *repair.Repairer
}

// Options configures an API.
type Options struct {
	DB       Database
	Guard    *guard.Guard
	Replicas *ha.Tracker
	Budgets  *query.Budgets
	// Gatherer has the counters of samples written and refused.
	Gatherer prometheus.Gatherer
	// PromQL serves /api/v1/query_range.
	PromQL http.Handler
	// AdminAPI allows snapshots, repairs and profiles.
	AdminAPI bool
	// Snapshot copies the store and returns the copy's folder. It is nil on HBase.
	Snapshot func() (dir string, err error)
	// ReloadError says why a configuration file is not in force, if one is not.
	ReloadError func() error

	Version, Storage, LimitsFile string
}

// API is the admin edge.
type API struct {
	options Options
	history history
	// exploring admits one listing of series at a time. That bounds its memory
	// instead of --query.max-series, which the metrics of most interest exceed.
	exploring chan struct{}
}

// New returns the edge. Run Record beside it, to feed the charts.
func New(options Options) *API {
	return &API{options: options, exploring: make(chan struct{}, 1)}
}

// Register adds the routes.
func (a *API) Register(mux *http.ServeMux) {
	mux.HandleFunc("GET /{$}", servePage)
	mux.HandleFunc("GET /page/{file}", servePage)

	mux.Handle("GET /api/admin/status", serveJSON(a.status))
	mux.Handle("GET /api/admin/charts", serveJSON(a.charts))
	mux.Handle("GET /api/admin/graph", serveJSON(a.graph))
	mux.Handle("GET /api/admin/cardinality", serveJSON(a.cardinality))
	mux.Handle("GET /api/admin/tags", serveJSON(a.tags))
	mux.Handle("GET /api/admin/values", serveJSON(a.values))
	mux.Handle("GET /api/admin/uids", serveJSON(a.uids))
	mux.Handle("GET /api/admin/refusals", serveJSON(a.refusals))
	mux.Handle("GET /api/admin/ha", serveJSON(a.haClusters))
	mux.Handle("GET /api/v1/status/tsdb", serveJSON(a.tsdbStatus))

	privileged := func(pattern string, handler http.HandlerFunc) {
		if !a.options.AdminAPI {
			handler = func(w http.ResponseWriter, _ *http.Request) {
				writeError(w, httpio.Errorf(http.StatusForbidden, "start promtsd with --web.enable-admin-api to allow this"))
			}
		}
		mux.Handle(pattern, handler)
	}
	privileged("POST /api/v1/admin/tsdb/snapshot", serveJSON(a.snapshot))
	privileged("GET "+RepairPath, serveJSON(a.setAside))
	privileged("POST "+RepairPath+"/retry", repairHandler(a.options.DB.Repairer().Retry))
	privileged("POST "+RepairPath+"/drop", repairHandler(a.options.DB.Repairer().Drop))
	privileged("POST "+RepairPath+"/clock", repairHandler(a.trustClock))
	privileged("/debug/pprof/", pprof.Index)
	privileged("/debug/pprof/profile", pprof.Profile)
	privileged("/debug/pprof/symbol", pprof.Symbol)
	privileged("/debug/pprof/trace", pprof.Trace)
}

func servePage(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Security-Policy", pagePolicy)
	w.Header().Set("Cache-Control", "no-cache")
	http.ServeFileFS(w, r, pageFiles, "page/"+cmp.Or(r.PathValue("file"), "index.html"))
}

// Reply is the envelope of Prometheus's HTTP API, which these routes share.
type Reply[T any] struct {
	Status    string `json:"status"`
	Data      T      `json:"data,omitzero"`
	ErrorType string `json:"errorType,omitempty"`
	Error     string `json:"error,omitempty"`
}

func serveJSON[T any](answer func(*http.Request) (T, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		data, err := answer(r)
		if err != nil {
			writeError(w, err)
			return
		}
		write(w, http.StatusOK, Reply[T]{Status: "success", Data: data})
	}
}

func writeError(w http.ResponseWriter, err error) {
	status, kind := http.StatusServiceUnavailable, "unavailable"
	if refusal, ok := errors.AsType[*httpio.Error](err); ok {
		status, kind = refusal.Status, "bad_data"
	}
	write(w, status, Reply[struct{}]{Status: "error", ErrorType: kind, Error: err.Error()})
}

func write[T any](w http.ResponseWriter, status int, reply Reply[T]) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "no-store")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(reply) // Only the connection can fail.
}

// intParameter reads a whole number from minimum to maximum.
func intParameter(r *http.Request, name string, absent, minimum, maximum int) (int, error) {
	text := r.FormValue(name)
	if text == "" {
		return absent, nil
	}
	n, err := strconv.Atoi(text)
	if err != nil || n < minimum || n > maximum {
		return 0, httpio.Errorf(http.StatusBadRequest, "%s must be a whole number from %d to %d, not %q",
			name, minimum, maximum, text)
	}
	return n, nil
}

// limitParameter is the length of each ranking in a reply.
func limitParameter(r *http.Request) (int, error) {
	return intParameter(r, "limit", 10, 1, 10_000)
}

// withReadTimeout bounds a read of a few rows, so that the page can say in time that
// storage is down.
func withReadTimeout(r *http.Request) (context.Context, context.CancelFunc) {
	return context.WithTimeout(r.Context(), 20*time.Second)
}
