// Package manage serves promtsd's own API, which its subcommands call: import,
// export, UIDs and take-over. The routes keep the conventions of OpenTSDB's API.
//
// An API is safe for concurrent use.
package manage

import (
	"context"
	"strings"

	"github.com/prometheus/prometheus/model/labels"

	"github.com/promtsd/promtsd/adapter/guard"
	"github.com/promtsd/promtsd/adapter/ingest"
	"github.com/promtsd/promtsd/adapter/opentsdb/tsdhttp"
	"github.com/promtsd/promtsd/adapter/opentsdb/tsdtext"
	"github.com/promtsd/promtsd/query"
	"github.com/promtsd/promtsd/storage"
	"github.com/promtsd/promtsd/storage/read"
	"github.com/promtsd/promtsd/storage/stock"
	"github.com/promtsd/promtsd/storage/uid"
	"github.com/promtsd/promtsd/translate"
)

// The endpoints.
const (
	ImportPath   = "/api/promtsd/import"
	ExportPath   = "/api/promtsd/export"
	UIDsPath     = "/api/promtsd/uids"
	TakeOverPath = "/api/promtsd/take-over"
)

// Database is what the routes use of storage, besides writing.
type Database interface {
	Select(ctx context.Context, selector read.Selector) (*read.Selection, error)
	Status() storage.Status
	Alphabet() translate.Alphabet
	UIDs() *uid.Table
	Ownership() *stock.Ownership
}

// Options is what an API works with.
type Options struct {
	DB       Database
	Ingester *ingest.Ingester
	Guard    *guard.Guard
	Budgets  *query.Budgets
	// ParseSelector reads a PromQL series selector.
	ParseSelector func(text string) ([]*labels.Matcher, error)
	// Commit stores an import, and counts it among the points in OpenTSDB's formats.
	Commit func(context.Context, *ingest.Request) (ingest.Result, error)
	// AdminAPI permits take-over.
	AdminAPI bool
}

// API serves the endpoints.
type API struct {
	options        Options
	importProtocol *ingest.Protocol
}

// New returns an API. Call it once for an Ingester.
func New(options Options) *API {
	parse := tsdtext.ImportKeyParser(options.DB.Alphabet())
	return &API{options: options, importProtocol: options.Ingester.Protocol("opentsdb_import", parse)}
}

// Routes returns the endpoints, for the edge that answers all of /api/.
func (a *API) Routes() tsdhttp.Routes {
	key := func(path string) string { return strings.TrimPrefix(path, "/") }
	return tsdhttp.Routes{
		key(ImportPath):   {Methods: "POST", Handle: a.importLines},
		key(ExportPath):   {Methods: "GET", Handle: a.export},
		key(UIDsPath):     {Methods: "GET POST", Handle: a.uids},
		key(TakeOverPath): {Methods: "POST DELETE", Handle: a.takeOver},
	}
}
