package access

import (
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/promtsd/promtsd/adapter/httpio"
)

// crossSite reports whether a page on another site may have caused a request
// that it must not. Such a page may link to us, and no more.
func (g *Gate) crossSite(r *http.Request) bool {
	site := r.Header.Get("Sec-Fetch-Site")
	switch {
	case !isGetOrHead(r):
		return g.origins.Check(r) != nil
	case site == "same-origin" || site == "none":
		return false
	case site != "":
		return r.Header.Get("Sec-Fetch-Mode") != "navigate" || writesByGet(r.URL)
	}
	// Over plain HTTP to another machine, a browser does not say whose image or
	// link it follows. A page cannot change the User-Agent of those.
	return strings.HasPrefix(r.UserAgent(), "Mozilla/") && writesByGet(r.URL)
}

func isGetOrHead(r *http.Request) bool {
	return r.Method == http.MethodGet || r.Method == http.MethodHead
}

// writesByGet recognizes the GET requests that change data in OpenTSDB's API.
func writesByGet(u *url.URL) bool {
	return strings.Contains(strings.ToLower(u.Path), "/uid/assign") || u.Query().Has("method_override")
}

// rebound reports whether a browser reached a loopback address under a name
// that is not ours, as it does when a site points its own name at 127.0.0.1.
// Other clients may use any name.
func (g *Gate) rebound(r *http.Request) bool {
	if r.TLS != nil || !mayBeBrowser(r) {
		return false
	}
	if local, ok := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr); !ok || !local.IP.IsLoopback() {
		return false
	}
	host := strings.TrimSuffix(httpio.Host(r.Host), ".")
	if _, err := netip.ParseAddr(strings.Trim(host, "[]")); err == nil || host == "" {
		return false
	}
	return !slices.ContainsFunc(g.hosts, func(ours string) bool { return strings.EqualFold(ours, host) })
}

// mayBeBrowser goes by the headers that no script can take from a plain HTTP
// request: "Connection: keep-alive", Accept-Encoding, and on all but GET and HEAD
// Origin. A script can change User-Agent, so that may only count against a client.
func mayBeBrowser(r *http.Request) bool {
	if !strings.Contains(strings.ToLower(r.Header.Get("Connection")), "keep-alive") {
		return false
	}
	if r.Header.Get("Origin") != "" || strings.HasPrefix(r.UserAgent(), "Mozilla/") {
		return true
	}
	// A read has no Origin to betray it, so it gets no benefit of the doubt if it names no program.
	return isGetOrHead(r) && (r.Header.Get("Accept-Encoding") != "" || r.UserAgent() == "")
}
