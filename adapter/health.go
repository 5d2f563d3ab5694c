package adapter

import (
	"fmt"
	"net/http"
)

const opening = "promtsd is not ready: it is opening its storage."

// serveReady leaves the cause of a storage failure to the log, since anyone may ask.
func (s *Server) serveReady(w http.ResponseWriter) {
	if !s.isAttached() {
		http.Error(w, opening, http.StatusServiceUnavailable)
		return
	}
	if why := s.storage.DB.Status().NotReady; why != nil {
		http.Error(w, fmt.Sprintf("promtsd is not ready: %v.", why), http.StatusServiceUnavailable)
		return
	}
	_, _ = fmt.Fprintln(w, "promtsd is ready.")
}

// serveHealthy fails only when a restart would help.
func (s *Server) serveHealthy(w http.ResponseWriter) {
	if s.isAttached() && isClosed(s.storage.Stopped) {
		http.Error(w, "promtsd is not healthy: its storage has stopped, and needs a restart.", http.StatusServiceUnavailable)
		return
	}
	_, _ = fmt.Fprintln(w, "promtsd is healthy.")
}
