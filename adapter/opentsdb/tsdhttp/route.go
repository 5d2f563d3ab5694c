// Package tsdhttp holds the conventions of OpenTSDB's HTTP API: how a path finds
// its route, how a body is read, and the shape of an error.
package tsdhttp

import (
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/promtsd/promtsd/adapter/opentsdb/tsdtext"
	"github.com/promtsd/promtsd/query/tsdquery"
)

// Route is one path. A nil handler marks a stock route that is not served.
type Route struct {
	// Methods lists the methods that are allowed, with spaces between them.
	Methods string
	// Handle finds the URL's parameters, and never the body's, in the request's Form.
	Handle func(http.ResponseWriter, *http.Request) error
	// Overridable lets a GET name another method in method_override.
	Overridable bool
}

// Routes holds routes by their paths, which are in lower case and have no first slash.
type Routes map[string]Route

const maxRouteSegments = 3

// Find ignores case, a version of 1, and surplus segments, as stock does.
func (routes Routes) Find(path string) (Route, error) {
	segments := strings.Split(strings.ToLower(strings.Trim(path, "/")), "/")
	if version, ok := versionOf(segments); ok {
		if version > 1 {
			const message = "Requested API version is greater than the max implemented"
			return Route{}, &Error{Code: http.StatusNotImplemented, Message: message}
		}
		segments = slices.Delete(segments, 1, 2)
	}
	for n := min(len(segments), maxRouteSegments); n > 0; n-- {
		route, ok := routes[strings.Join(segments[:n], "/")]
		if !ok {
			continue
		}
		if route.Handle == nil {
			return Route{}, NotSupported(path)
		}
		return route, nil
	}
	return Route{}, &Error{Code: http.StatusNotFound, Message: "Endpoint not found"}
}

// versionOf reads the number in a path such as api/v1/put.
func versionOf(segments []string) (version int, ok bool) {
	if len(segments) < 3 || !strings.HasPrefix(segments[1], "v") {
		return 0, false
	}
	version, err := strconv.Atoi(segments[1][1:])
	return version, err == nil
}

// Serve checks a request's method and parameters, and hands it to the handler.
func (route Route) Serve(w http.ResponseWriter, r *http.Request) error {
	params, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return BadRequest("Bad query string: %v", err)
	}
	r = r.WithContext(r.Context()) // This makes a copy, which may be changed.
	r.Form = params
	override := tsdquery.Last(params, "method_override")
	if route.Overridable && r.Method == http.MethodGet && override != "" {
		r.Method = strings.ToUpper(override)
	}
	if methods := strings.Fields(route.Methods); !slices.Contains(methods, r.Method) {
		w.Header().Set("Allow", strings.Join(methods, ", "))
		return &Error{Code: http.StatusMethodNotAllowed, Message: "Method not allowed",
			Details: "The HTTP method [" + r.Method + "] is not permitted for this endpoint"}
	}
	if err := checkReplyFormat(params); err != nil {
		return err
	}
	return route.Handle(w, r)
}

// checkReplyFormat refuses the parameters with which stock answers in another form than JSON.
func checkReplyFormat(params url.Values) error {
	if tsdquery.Last(params, "jsonp") != "" {
		return BadRequest("The parameter jsonp is not supported by promtsd")
	}
	if name := tsdquery.Last(params, "serializer"); name != "" && name != "json" {
		return BadRequest("The serializer %s is not supported by promtsd: the only one is json", tsdtext.Excerpt(name))
	}
	return nil
}
