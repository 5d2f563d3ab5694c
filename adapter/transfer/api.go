// Package transfer is the protocol by which "promtsd copy" moves everything from
// one promtsd to another. The source streams batches, which name series by their
// labels and keep each point as it is stored. The client posts those same bytes to
// the target. docs/format.md has the layout.
//
// An API is safe for concurrent use. A Batch belongs to one goroutine.
package transfer

import (
	"context"
	"io"
	"net/http"

	"github.com/promtsd/promtsd/adapter/ingest"
	"github.com/promtsd/promtsd/query"
	"github.com/promtsd/promtsd/storage/annotation"
	"github.com/promtsd/promtsd/storage/metadata"
	"github.com/promtsd/promtsd/storage/read"
)

// The endpoints. A change that older clients cannot read gets a new Path.
const (
	// Path answers a GET with Greeting.
	Path = "/api/promtsd/transfer/v1"
	// ReadPath streams one part of what match selects from start to end, in milliseconds.
	ReadPath = Path + "/read"
	// SkipPath answers with an instant before which match has no point from start to end.
	SkipPath = Path + "/skip"
	// WritePath stores one batch.
	WritePath = Path + "/write"
)

// Greeting tells a promtsd from a server that answers 200 to anything.
const Greeting = "promtsd transfer v1\n"

// Part is what one read covers.
type Part string

// The parts of a database.
const (
	// Points are samples, histograms and exemplars.
	Points Part = "points"
	// Annotations are those of the selected series, and the global ones.
	Annotations Part = "annotations"
	// Metadata is that of the families whose series the selector's name may match.
	Metadata Part = "metadata"
)

// Database is what a transfer reads.
type Database interface {
	Select(ctx context.Context, selector read.Selector) (*read.Selection, error)
	SkipEmptyTime(ctx context.Context, selector read.Selector) (int64, error)
	Annotations() *annotation.Store
	Metadata() *metadata.Store
}

// API serves both ends of a transfer.
type API struct {
	db       Database
	ingester *ingest.Ingester
	protocol *ingest.Protocol
	budgets  *query.Budgets
}

// New returns an API. Call it once for an Ingester.
func New(db Database, ingester *ingest.Ingester, budgets *query.Budgets) *API {
	parse := func(key []byte, labels ingest.LabelAdder) error { return Key(key).each(labels.Add) }
	return &API{db: db, ingester: ingester, protocol: ingester.Protocol("transfer", parse), budgets: budgets}
}

// Register adds the routes.
func (a *API) Register(mux *http.ServeMux) {
	mux.HandleFunc("GET "+Path, func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, Greeting) // It fails only when the client has left.
	})
	mux.HandleFunc("GET "+ReadPath, a.serveRead)
	mux.HandleFunc("GET "+SkipPath, a.serveSkip)
	mux.HandleFunc("POST "+WritePath, a.serveWrite)
}
