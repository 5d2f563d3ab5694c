package opentsdb

import (
	"cmp"
	"log/slog"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/promtsd/promtsd/adapter/guard"
	"github.com/promtsd/promtsd/adapter/ingest"
	"github.com/promtsd/promtsd/query"
	"github.com/promtsd/promtsd/query/tsdquery"
	"github.com/promtsd/promtsd/storage"
	"github.com/promtsd/promtsd/storage/health"
)

// Options is what an API works with.
type Options struct {
	DB       *storage.DB
	Ingester *ingest.Ingester
	Guard    *guard.Guard
	Budgets  *query.Budgets
	Logger   *slog.Logger // nil logs nothing
	// AdminAPI permits deleting by query or by range, and take-over.
	AdminAPI bool
	// Site is what the site's opentsdb.conf says of queries.
	Site tsdquery.Site
	// Version is promtsd's own.
	Version string
}

// API serves OpenTSDB's protocols.
type API struct {
	options Options
	engine  *tsdquery.Engine
	routes  map[string]route
	counts  counts

	jsonDialect, telnetDialect, importDialect *ingest.Dialect
}

// route is one path. A nil handler marks a stock route that is not served.
type route struct {
	methods string
	handle  func(http.ResponseWriter, *http.Request) error
	// overridable lets a GET name another method in method_override.
	overridable bool
}

// New returns an API. Call it once for an Ingester.
func New(options Options) *API {
	options.Logger = cmp.Or(options.Logger, slog.New(slog.DiscardHandler))
	a := &API{
		options:       options,
		engine:        tsdquery.NewEngine(options.DB, options.Budgets.Limits(), options.Site),
		jsonDialect:   options.Ingester.Dialect("opentsdb_http", parseJSONKey),
		telnetDialect: options.Ingester.Dialect("opentsdb_telnet", parseTelnetKey),
		importDialect: options.Ingester.Dialect("opentsdb_import", importKeyParser(options.DB.Alphabet())),
	}
	a.routes = map[string]route{
		"api/put":             {methods: "POST", handle: a.put},
		"api/query":           {methods: "GET POST DELETE", handle: a.query, overridable: true},
		"api/query/last":      {methods: "GET POST", handle: a.last},
		"api/suggest":         {methods: "GET POST", handle: a.suggest},
		"api/search/lookup":   {methods: "GET POST", handle: a.lookup},
		"api/uid/assign":      {methods: "GET POST", handle: a.assign},
		"api/annotation":      {methods: "GET POST PUT DELETE", handle: a.annotation, overridable: true},
		"api/annotation/bulk": {methods: "POST PUT DELETE", handle: a.bulkAnnotations, overridable: true},
		"api/annotations":     {methods: "GET", handle: a.globalAnnotations},
		"api/aggregators":     {methods: "GET POST", handle: a.aggregators},
		"api/config/filters":  {methods: "GET POST", handle: a.filters},
		"api/version":         {methods: "GET POST", handle: a.version},
		"api/stats":           {methods: "GET POST", handle: a.statsJSON},
		"api/dropcaches":      {methods: "GET DELETE", handle: a.dropCaches},
		"q":                   {methods: "GET", handle: a.graph},

		"api/promtsd/import":    {methods: "POST", handle: a.importLines},
		"api/promtsd/export":    {methods: "GET", handle: a.export},
		"api/promtsd/uids":      {methods: "GET POST", handle: a.uids},
		"api/promtsd/take-over": {methods: "POST DELETE", handle: a.takeOver},
	}
	for path := range strings.FieldsSeq(`api/query/exp api/query/gexp api/search api/uid api/config api/rollup api/histogram
		api/tree api/serializers api/stats/jvm api/stats/threads api/stats/query api/stats/region_clients
		suggest version stats aggregators dropcaches logs diediedie s`) {
		a.routes[path] = route{}
	}
	return a
}

// Register adds the routes. It takes every path under /api/ that no other edge claims.
func (a *API) Register(mux *http.ServeMux) {
	mux.HandleFunc("/api/", a.serveHTTP)
	mux.HandleFunc("/s/", a.serveHTTP) // Stock's static files.
	for path := range a.routes {
		if !strings.HasPrefix(path, "api/") {
			mux.HandleFunc("/"+path, a.serveHTTP)
		}
	}
}

func (a *API) serveHTTP(w http.ResponseWriter, r *http.Request) {
	a.counts.requests.Add(1)
	if err := a.dispatch(w, r); err != nil {
		writeError(w, err)
	}
}

// dispatch leaves the URL's parameters, and never the body's, in the request's Form.
func (a *API) dispatch(w http.ResponseWriter, r *http.Request) (err error) {
	found, err := a.findRoute(r.URL.Path)
	if err != nil {
		a.refuseUnsupportedWrite(r)
		return err
	}
	r = r.WithContext(r.Context())
	if r.Form, err = url.ParseQuery(r.URL.RawQuery); err != nil {
		return badRequest("Bad query string: %v", err)
	}
	if override := tsdquery.Last(r.Form, "method_override"); override != "" && r.Method == http.MethodGet && found.overridable {
		r.Method = strings.ToUpper(override)
	}
	if methods := strings.Fields(found.methods); !slices.Contains(methods, r.Method) {
		w.Header().Set("Allow", strings.Join(methods, ", "))
		return &apiError{Code: http.StatusMethodNotAllowed, Message: "Method not allowed",
			Details: "The HTTP method [" + r.Method + "] is not permitted for this endpoint"}
	}
	if err := checkReplyFormat(r.Form); err != nil {
		return err
	}
	return found.handle(w, r)
}

// checkReplyFormat refuses the parameters with which stock answers in another form than JSON.
func checkReplyFormat(params url.Values) error {
	if tsdquery.Last(params, "jsonp") != "" {
		return badRequest("The parameter jsonp is not supported by promtsd")
	}
	if name := tsdquery.Last(params, "serializer"); name != "" && name != "json" {
		return badRequest("The serializer %s is not supported by promtsd: the only one is json", excerpt(name))
	}
	return nil
}

// findRoute ignores case, a version of 1, and surplus segments, as stock does.
func (a *API) findRoute(path string) (route, error) {
	segments := strings.Split(strings.ToLower(strings.Trim(path, "/")), "/")
	if len(segments) > 2 && strings.HasPrefix(segments[1], "v") {
		if version, err := strconv.Atoi(segments[1][1:]); err == nil && version > 1 {
			return route{}, &apiError{Code: http.StatusNotImplemented, Message: "Requested API version is greater than the max implemented"}
		} else if err == nil {
			segments = slices.Delete(segments, 1, 2)
		}
	}
	for n := min(len(segments), 3); n > 0; n-- {
		if found, ok := a.routes[strings.Join(segments[:n], "/")]; ok && found.handle != nil {
			return found, nil
		} else if ok {
			return route{}, notSupported(path)
		}
	}
	return route{}, &apiError{Code: http.StatusNotFound, Message: "Endpoint not found"}
}

// requireAdmin refuses what only an operator may do.
func (a *API) requireAdmin(what string) error {
	if a.options.DB.Status().ReadOnly {
		return health.ErrReadOnly
	}
	if !a.options.AdminAPI {
		return &apiError{Code: http.StatusForbidden, Message: what + " is not enabled", Details: "Start promtsd with --web.enable-admin-api"}
	}
	return nil
}
