package adapter

import (
	"log/slog"
	"net/http"
	"runtime"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/promtsd/promtsd/query"
)

func (s *Server) registerMetrics() {
	s.registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	with := promauto.With(s.registry)
	gauge := func(name, help string, value func() float64) {
		with.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, value)
	}
	gauge("promtsd_connections", "Open connections, HTTP and telnet.", func() float64 { return float64(s.port.Connections()) })
	gauge("promtsd_requests_in_flight", "HTTP requests being served.", func() float64 { return float64(len(s.requests)) })
	gauge("promtsd_request_body_bytes", "Memory held by the bodies of requests in flight.",
		func() float64 { return float64(s.memory.Used()) })
	gauge("promtsd_config_last_reload_successful", "1 if the configuration files on disk are the ones in force.", func() float64 {
		if s.reloadError() != nil {
			return 0
		}
		return 1
	})
	with.NewGauge(prometheus.GaugeOpts{
		Name: "promtsd_build_info", Help: "Always 1. The labels describe the binary.",
		ConstLabels: prometheus.Labels{"version": s.options.Version, "goversion": runtime.Version()},
	}).Set(1)
}

func (s *Server) registerQueryMetrics(budgets *query.Budgets) {
	with := promauto.With(s.registry)
	with.NewGaugeFunc(prometheus.GaugeOpts{Name: "promtsd_query_bytes", Help: "Memory that running queries have declared."},
		func() float64 { return float64(budgets.HeldBytes()) })
	limit := with.NewGauge(prometheus.GaugeOpts{Name: "promtsd_memory_limit_bytes", Help: "The value of --memory.limit."})
	limit.Set(float64(s.options.Query.Memory))
}

// rejects counts the connections and requests that reach no edge, and logs one
// a minute for each reason.
type rejects struct {
	logger *slog.Logger
	total  *prometheus.CounterVec

	mu     sync.Mutex
	logged map[string]time.Time
}

func newRejects(logger *slog.Logger, registerer prometheus.Registerer) *rejects {
	total := promauto.With(registerer).NewCounterVec(prometheus.CounterOpts{
		Name: "promtsd_requests_rejected_total", Help: "Connections and requests turned away unread.",
	}, []string{"reason"})
	return &rejects{logger: logger, total: total, logged: map[string]time.Time{}}
}

func (r *rejects) note(reason, peer, message string) {
	r.total.WithLabelValues(reason).Inc()
	r.mu.Lock()
	defer r.mu.Unlock()
	if time.Since(r.logged[reason]) >= time.Minute {
		r.logged[reason] = time.Now()
		r.logger.Warn("Turned a client away", "reason", reason, "peer", peer, "reply", message)
	}
}

func (r *rejects) reply(w http.ResponseWriter, request *http.Request, status int, reason, message string) {
	r.note(reason, request.RemoteAddr, message)
	http.Error(w, message, status)
}
