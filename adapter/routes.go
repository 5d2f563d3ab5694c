package adapter

import (
	"fmt"
	"net/http"

	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/promtsd/promtsd/adapter/access"
	"github.com/promtsd/promtsd/adapter/admin"
	"github.com/promtsd/promtsd/adapter/ha"
	"github.com/promtsd/promtsd/adapter/httpio"
	"github.com/promtsd/promtsd/adapter/ingest"
	"github.com/promtsd/promtsd/adapter/manage"
	"github.com/promtsd/promtsd/adapter/opentsdb"
	"github.com/promtsd/promtsd/adapter/prom"
	"github.com/promtsd/promtsd/adapter/transfer"
	"github.com/promtsd/promtsd/query"
	"github.com/promtsd/promtsd/query/tsdquery"
	"github.com/promtsd/promtsd/storage"
)

// Storage is an open database.
type Storage struct {
	DB *storage.DB
	// Name tells people where the data is.
	Name string
	// Snapshot makes a consistent copy and returns its folder. It is nil if the
	// back end has tools of its own for that.
	Snapshot func() (dir string, err error)
	// Stopped is closed once the back end cannot go on without a restart. It is
	// nil if that never happens.
	Stopped <-chan struct{}
}

// Attach starts to serve a database. The caller closes that after Shutdown.
func (s *Server) Attach(store Storage) {
	s.storage = store
	s.startGuard()
	o, db := s.options, store.DB
	replicas := ha.NewTracker(ha.Options{DB: db, Config: s.haConfig, Logger: o.Logger})
	s.registry.MustRegister(replicas)
	s.background.Go(func() { replicas.Run(s.ctx) })
	ingester := ingest.New(db, s.guard, s.registry).WithReplicas(replicas)
	budgets := query.NewBudgets(o.Query)
	s.registerQueryMetrics(budgets)
	engine := query.NewEngine(query.EngineOptions(budgets.Limits(), o.Logger), query.DefaultShardCost)

	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(s.registry, promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError}))
	mux.HandleFunc("/-/reload", s.serveReload)
	mux.HandleFunc("/", serveUnknown)
	mux.HandleFunc("GET /api/v1/write", serveWriteCheck)
	prom.New(prom.Options{
		DB: db, Ingester: ingester, Engine: engine, Budgets: budgets, Logger: o.Logger, AdminAPI: o.AdminAPI, Version: o.Version,
		Lookback: s.lookback, OTLP: s.otlpConfig, HA: s.haConfig,
	}).Register(mux)
	s.opentsdb = opentsdb.New(opentsdb.Options{
		DB: db, Ingester: ingester, Guard: s.guard, Budgets: budgets, Logger: o.Logger, AdminAPI: o.AdminAPI, Version: o.Version,
		Engine: tsdquery.NewEngine(db, budgets.Limits(), o.Site.Queries), Site: o.Site.Queries,
	})
	s.opentsdb.AddRoutes(manage.New(manage.Options{
		DB: db, Ingester: ingester, Guard: s.guard, Budgets: budgets, AdminAPI: o.AdminAPI,
		ParseSelector: engine.ParseSelector, Commit: s.opentsdb.Commit,
	}).Routes())
	s.opentsdb.Register(mux)
	stock := http.NewServeMux()
	s.opentsdb.Register(stock)
	mux.Handle(versioned, serveUnclaimed(mux, stock))
	transfer.New(db, ingester, budgets).Register(mux)
	page := admin.New(admin.Options{
		DB: db, Guard: s.guard, Replicas: replicas, Budgets: budgets, Gatherer: s.registry, PromQL: mux,
		AdminAPI: o.AdminAPI, Version: o.Version,
		Storage: store.Name, Snapshot: store.Snapshot, LimitsFile: o.LimitsFile, ReloadError: s.reloadError,
	})
	page.Register(mux)
	s.background.Go(func() { page.Record(s.ctx) })

	s.edges = httpio.Pack(s.memory.Meter(mux))
	close(s.attached)
}

func newGate(o Options) *access.Gate {
	return access.New(access.Options{
		Hosts: o.AllowedHosts, CORSOrigin: o.CORSOrigin, CORSDomains: o.Site.CORSDomains, AdminAPI: o.AdminAPI,
	})
}

// serveHTTP is the way in for every request. Health checks pass before all
// else: they have no password, and must not fail for being busy.
func (s *Server) serveHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("X-Content-Type-Options", "nosniff")
	switch r.URL.Path {
	case "/-/healthy":
		s.serveHealthy(w)
		return
	case "/-/ready":
		s.serveReady(w)
		return
	}
	select {
	case s.requests <- struct{}{}:
		defer func() { <-s.requests }()
	default:
		message := fmt.Sprintf("promtsd has reached its limit of %d requests in flight", cap(s.requests))
		s.rejects.reply(w, r, http.StatusServiceUnavailable, "max_requests", message)
		return
	}
	if denial := s.gate.Check(w, r); denial != nil {
		s.rejects.reply(w, r, denial.Status, denial.Reason, denial.Message)
		return
	}
	if access.IsPreflight(r) {
		w.WriteHeader(http.StatusNoContent)
		return
	}
	if !s.isAttached() {
		http.Error(w, opening, http.StatusServiceUnavailable)
		return
	}
	// OpenTSDB's edge answers for all of /api/, but cannot tell Prometheus its mistake.
	if r.Header.Get("X-Prometheus-Remote-Write-Version") != "" && r.URL.Path != "/api/v1/write" {
		serveUnknown(w, r)
		return
	}
	s.edges.ServeHTTP(w, r)
}

// serveWriteCheck answers senders, such as Vector, that try their URL with a GET.
func serveWriteCheck(w http.ResponseWriter, _ *http.Request) {
	_, _ = fmt.Fprintln(w, "promtsd takes remote write here, by POST.")
}

func (s *Server) serveReload(w http.ResponseWriter, r *http.Request) {
	if r.Method != http.MethodPost && r.Method != http.MethodPut {
		w.Header().Set("Allow", "POST, PUT")
		http.Error(w, "Use POST to reload.", http.StatusMethodNotAllowed)
		return
	}
	if err := s.Reload(); err != nil {
		http.Error(w, "The old settings stay: "+err.Error(), http.StatusInternalServerError)
		return
	}
	_, _ = fmt.Fprintf(w, "Reloaded %d configuration files.\n", len(s.files()))
}
