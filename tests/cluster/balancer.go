package cluster

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"sync/atomic"
	"testing"
)

// Balancer hands requests to some servers in turn, and answers 502 for one that is down.
// It is safe for concurrent use.
type Balancer struct {
	URL string
	// While Cut is set, connections are dropped unanswered.
	Cut atomic.Bool
	// While LoseReplies is set, requests are delivered and then answered with 502.
	LoseReplies atomic.Bool
	// BadGateways counts the answers of 502.
	BadGateways atomic.Int64
}

// RunBalancer runs a balancer until the test ends.
func RunBalancer(t testing.TB, servers ...*Server) *Balancer {
	b := &Balancer{}
	var turn atomic.Int64
	proxy := &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			next := servers[turn.Add(1)%int64(len(servers))]
			r.SetURL(&url.URL{Scheme: "http", Host: next.Addr})
		},
		ModifyResponse: func(*http.Response) error {
			if b.LoseReplies.Load() {
				return errors.New("the reply is lost")
			}
			return nil
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, _ error) {
			b.BadGateways.Add(1)
			w.WriteHeader(http.StatusBadGateway)
		},
	}
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if b.Cut.Load() {
			panic(http.ErrAbortHandler)
		}
		proxy.ServeHTTP(w, r)
	}))
	t.Cleanup(front.Close)
	b.URL = front.URL
	return b
}
