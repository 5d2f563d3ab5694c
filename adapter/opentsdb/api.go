package opentsdb

import (
	"cmp"
	"log/slog"
	"maps"
	"net/http"
	"strings"

	"github.com/promtsd/promtsd/adapter/guard"
	"github.com/promtsd/promtsd/adapter/ingest"
	"github.com/promtsd/promtsd/adapter/opentsdb/tsdhttp"
	"github.com/promtsd/promtsd/adapter/opentsdb/tsdtext"
	"github.com/promtsd/promtsd/query"
	"github.com/promtsd/promtsd/query/tsdquery"
	"github.com/promtsd/promtsd/storage"
	"github.com/promtsd/promtsd/storage/annotation"
	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/uid"
	"github.com/promtsd/promtsd/translate"
)

// Database is what the protocols use of storage, besides writing and querying.
type Database interface {
	Status() storage.Status
	Layout() format.Layout
	Alphabet() translate.Alphabet
	UIDs() *uid.Table
	Annotations() *annotation.Store
}

// Options is what an API works with.
type Options struct {
	DB       Database
	Ingester *ingest.Ingester
	Guard    *guard.Guard
	Engine   *tsdquery.Engine
	Budgets  *query.Budgets
	Logger   *slog.Logger // nil logs nothing
	// AdminAPI permits deleting by query or by range.
	AdminAPI bool
	// Site is what the site's opentsdb.conf says of queries.
	Site tsdquery.Site
	// Version is promtsd's own.
	Version string
}

// API serves OpenTSDB's protocols.
type API struct {
	options Options
	routes  tsdhttp.Routes
	counts  counts

	jsonProtocol, telnetProtocol *ingest.Protocol
}

// unsupportedPaths are stock's routes that are answered with 501.
const unsupportedPaths = `api/query/exp api/query/gexp api/search api/uid api/config api/rollup api/histogram
	api/tree api/serializers api/stats/jvm api/stats/threads api/stats/query api/stats/region_clients
	suggest version stats aggregators dropcaches logs diediedie s`

// New returns an API. Call it once for an Ingester.
func New(options Options) *API {
	options.Logger = cmp.Or(options.Logger, slog.New(slog.DiscardHandler))
	a := &API{
		options:        options,
		jsonProtocol:   options.Ingester.Protocol("opentsdb_http", parseJSONKey),
		telnetProtocol: options.Ingester.Protocol("opentsdb_telnet", tsdtext.ParseTelnetKey),
	}
	a.routes = tsdhttp.Routes{
		"api/put":             {Methods: "POST", Handle: a.put},
		"api/query":           {Methods: "GET POST DELETE", Handle: a.query, Overridable: true},
		"api/query/last":      {Methods: "GET POST", Handle: a.last},
		"api/suggest":         {Methods: "GET POST", Handle: a.suggest},
		"api/search/lookup":   {Methods: "GET POST", Handle: a.lookup},
		"api/uid/assign":      {Methods: "GET POST", Handle: a.assign},
		"api/annotation":      {Methods: "GET POST PUT DELETE", Handle: a.annotation, Overridable: true},
		"api/annotation/bulk": {Methods: "POST PUT DELETE", Handle: a.bulkAnnotations, Overridable: true},
		"api/annotations":     {Methods: "GET", Handle: a.globalAnnotations},
		"api/aggregators":     {Methods: "GET POST", Handle: a.aggregators},
		"api/config/filters":  {Methods: "GET POST", Handle: a.filters},
		"api/version":         {Methods: "GET POST", Handle: a.version},
		"api/stats":           {Methods: "GET POST", Handle: a.statsJSON},
		"api/dropcaches":      {Methods: "GET DELETE", Handle: a.dropCaches},
		"q":                   {Methods: "GET", Handle: a.graph},
	}
	for path := range strings.FieldsSeq(unsupportedPaths) {
		a.routes[path] = tsdhttp.Route{}
	}
	return a
}

// AddRoutes serves another package's routes under /api/ by the same rules, and
// counts their requests in /api/stats. Call it before Register.
func (a *API) AddRoutes(routes tsdhttp.Routes) { maps.Copy(a.routes, routes) }

// Register adds the routes. It takes every path under /api/ that no other edge claims.
func (a *API) Register(mux *http.ServeMux) {
	mux.HandleFunc("/api/", a.serveHTTP)
	mux.HandleFunc("/s/", a.serveHTTP) // These are stock's static files.
	for path := range a.routes {
		if !strings.HasPrefix(path, "api/") {
			mux.HandleFunc("/"+path, a.serveHTTP)
		}
	}
}

func (a *API) serveHTTP(w http.ResponseWriter, r *http.Request) {
	a.counts.requests.Add(1)
	route, err := a.routes.Find(r.URL.Path)
	if err != nil {
		a.refuseUnsupportedWrite(r)
		tsdhttp.WriteError(w, err)
		return
	}
	if err := route.Serve(w, r); err != nil {
		tsdhttp.WriteError(w, err)
	}
}

func (a *API) requireAdmin(what string) error {
	return tsdhttp.RequireAdmin(what, a.options.DB.Status().ReadOnly, a.options.AdminAPI)
}
