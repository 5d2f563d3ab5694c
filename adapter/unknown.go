package adapter

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/promtsd/promtsd/adapter/admin"
)

// versioned is the prefix of Prometheus's API, which OpenTSDB also accepts for its own.
const versioned = "/api/v1/"

// stockEndpoints are the words that follow /api/ in OpenTSDB's edge.
var stockEndpoints = strings.Fields(`aggregators annotation annotations config dropcaches histogram promtsd put query
	rollup search serializers stats suggest tree uid version`)

// serveUnclaimed answers what no route of mux under /api/v1/ takes. stock is OpenTSDB's edge.
func serveUnclaimed(mux *http.ServeMux, stock http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if meantForStock(r) {
			stock.ServeHTTP(w, r)
			return
		}
		allowed := strings.Join(methodsOf(mux, r), ", ")
		if allowed == "" {
			serveUnknown(w, r)
			return
		}
		w.Header().Set("Allow", allowed)
		writeEnvelope(w, http.StatusMethodNotAllowed, "bad_data",
			fmt.Sprintf("%q takes %s, not %s", r.URL.Path, allowed, r.Method))
	}
}

func meantForStock(r *http.Request) bool {
	rest := strings.TrimPrefix(r.URL.Path, versioned)
	// Both APIs have this path, and only OpenTSDB's has these parameters.
	if rest == "query" {
		parameters := r.URL.Query()
		return parameters.Has("m") || parameters.Has("tsuid")
	}
	endpoint, _, _ := strings.Cut(rest, "/")
	return slices.Contains(stockEndpoints, strings.ToLower(endpoint))
}

// methodsOf returns the methods for which the request's path has a route.
func methodsOf(mux *http.ServeMux, r *http.Request) []string {
	var methods []string
	for _, method := range []string{http.MethodGet, http.MethodPost, http.MethodPut, http.MethodDelete} {
		_, pattern := mux.Handler(&http.Request{Method: method, Host: r.Host, URL: r.URL})
		if strings.HasPrefix(pattern, method+" ") {
			methods = append(methods, method)
		}
	}
	return methods
}

// serveUnknown is mostly read in the log of a sender whose URL is wrong.
func serveUnknown(w http.ResponseWriter, r *http.Request) {
	message := fmt.Sprintf("promtsd has no %s %q. Prometheus's remote_write POSTs to /api/v1/write and its remote_read "+
		"to /api/v1/read; OTLP exporters use /api/v1/otlp/v1/metrics; OpenTSDB's senders use /api/put; "+
		"Grafana's data sources take the address with no path.", r.Method, r.URL.Path)
	if strings.HasPrefix(r.URL.Path, versioned) {
		writeEnvelope(w, http.StatusNotFound, "not_found", message)
		return
	}
	http.Error(w, message, http.StatusNotFound)
}

func writeEnvelope(w http.ResponseWriter, status int, errorType, message string) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	// A client that left needs no reply.
	_ = json.NewEncoder(w).Encode(admin.Reply[struct{}]{Status: "error", ErrorType: errorType, Error: message})
}
