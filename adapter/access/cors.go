package access

import (
	"cmp"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
)

// OriginPattern is --web.cors.origin. Its zero value matches nothing.
type OriginPattern struct {
	text   string
	regexp *regexp.Regexp
}

// Set takes a regular expression that must match the whole origin.
func (p *OriginPattern) Set(text string) error {
	// Compiled alone first, so that a stray bracket cannot escape the anchors.
	_, err := regexp.Compile(text)
	if err != nil {
		return fmt.Errorf(`--web.cors.origin wants a regular expression, such as https://dash\.example\.com: %w`, err)
	}
	anchored, err := regexp.Compile("^(?:" + text + ")$")
	if err != nil {
		return fmt.Errorf("--web.cors.origin cannot be anchored: %w", err)
	}
	p.text = text
	p.regexp = anchored
	return nil
}

func (p *OriginPattern) String() string { return p.text }

func (p *OriginPattern) matches(origin string) bool {
	return p.text != "" && p.regexp.MatchString(origin)
}

// isWildcard recognizes patterns such as .* and https://.*, which name nobody.
func (p *OriginPattern) isWildcard() bool {
	return p.matches("https://stranger.invalid") || p.matches("http://stranger.invalid")
}

// trust is how far the pages of an origin are let in.
type trust int

const (
	untrusted trust = iota
	// anyone is an origin that only a wildcard allows. It may query, and no more.
	anyone
	named
)

func (g *Gate) trustIn(origin string) trust {
	o := &g.options
	listed := slices.ContainsFunc(o.CORSDomains, func(domain string) bool { return strings.EqualFold(domain, origin) })
	matched := o.CORSOrigin.matches(origin)
	// Any site can make a page whose origin is "null".
	nameable := !strings.EqualFold(origin, "null")
	matchedByName := matched && !o.CORSOrigin.isWildcard()
	switch {
	case origin == "":
		return untrusted
	case nameable && (listed || matchedByName):
		return named
	case listed || matched || slices.Contains(o.CORSDomains, "*"):
		return anyone
	}
	return untrusted
}

// IsPreflight reports whether a browser asks what a page may send. If such a
// request passes Check, it needs only an empty reply, and must get no other.
func IsPreflight(r *http.Request) bool {
	return r.Method == http.MethodOptions && r.Header.Get("Origin") != ""
}

// applyCORS returns how far the request's origin is trusted with it, and tells the
// browser. It never allows credentials, so a page must bring its own password
// to read a reply, and cannot borrow the visitor's.
func (g *Gate) applyCORS(w http.ResponseWriter, r *http.Request, s *settings) trust {
	if g.options.CORSOrigin.text == "" && len(g.options.CORSDomains) == 0 {
		return untrusted
	}
	header := w.Header()
	header.Add("Vary", "Origin")
	origin := r.Header.Get("Origin")
	method := r.Method
	if IsPreflight(r) {
		method = cmp.Or(r.Header.Get("Access-Control-Request-Method"), http.MethodGet)
	}
	level := g.trustIn(origin)
	if level == untrusted {
		return untrusted
	}
	// A browser may show its certificate without the page's asking for that.
	onlyCertificates := s.identifies() && s.passwords == nil
	openToAnyone := !onlyCertificates && g.onlyQueries(method, r)
	if level == anyone && !openToAnyone {
		return untrusted
	}
	header.Set("Access-Control-Allow-Origin", origin)
	header.Set("Access-Control-Expose-Headers", "Date")
	if !IsPreflight(r) {
		return level
	}
	header.Set("Access-Control-Allow-Methods", "GET, POST, PUT, DELETE")
	header.Set("Access-Control-Max-Age", "600")
	if asked := r.Header.Get("Access-Control-Request-Headers"); asked != "" {
		header.Set("Access-Control-Allow-Headers", asked)
	}
	return level
}

// These list what is known to be harmless, so that a new route starts closed.
var (
	queriesByGetOrPost = regexp.MustCompile(`^/api/(v1/(query|query_range|query_exemplars|series|labels|label/[^/]+/values|` +
		`metadata|format_query|parse_query|rules|alerts|status/buildinfo)|` +
		`(v1/)?(query/last|suggest|search/lookup|aggregators|config/filters|version))/?$`)
	queriesByGet = regexp.MustCompile(`^/api/(v1/)?annotations?/?$`)
)

// onlyQueries reports whether a request can do nothing but read series and annotations.
func (g *Gate) onlyQueries(method string, r *http.Request) bool {
	isGetOrPost := method == http.MethodGet || method == http.MethodPost
	if writesByGet(r.URL) || !isGetOrPost {
		return false
	}
	switch path := r.URL.EscapedPath(); path {
	case "/api/query", "/api/query/", "/api/v1/query/":
		// The body of an OpenTSDB query can ask for deletion.
		return method == http.MethodGet || !g.options.AdminAPI
	default:
		isQueryByGet := method == http.MethodGet && queriesByGet.MatchString(path)
		return isQueryByGet || queriesByGetOrPost.MatchString(path)
	}
}

// refuseOrigin says which setting would let a cross-site request in.
func (g *Gate) refuseOrigin(r *http.Request) *Denial {
	origin := r.Header.Get("Origin")
	message := fmt.Sprintf("pages from %.200q may not send this request: "+
		"if they should, name that origin in --web.cors.origin", origin)
	switch {
	case origin == "":
		message = "a page on another site may have caused this request: send it from a program, " +
			"or from a script whose origin --web.cors.origin names"
	case g.trustIn(origin) == anyone:
		message += "; a wildcard allows only queries that can change nothing and borrow no certificate"
	}
	return &Denial{http.StatusForbidden, "cross_site", message}
}
