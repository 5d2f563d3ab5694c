package opentsdb

import (
	"bufio"
	"context"
	"net/http"

	"github.com/promtsd/promtsd/query"
)

// FaultTrailer is the HTTP trailer in which a streamed reply says why it is incomplete.
const FaultTrailer = "Promtsd-Fault"

// startStream begins a reply that may fail after its status has been sent.
// Pass the outcome to the function that it returns.
func startStream(w http.ResponseWriter, contentType string) (finish func(error)) {
	w.Header().Set("Content-Type", contentType)
	w.Header().Set("Trailer", FaultTrailer)
	w.WriteHeader(http.StatusOK)
	return func(err error) {
		if err != nil {
			w.Header().Set(FaultTrailer, oneLine(err.Error()))
		}
	}
}

// stream runs a read of any length. It takes a query's turn, but not its time
// limit: it holds little memory, and ends when the client leaves.
func (a *API) stream(w http.ResponseWriter, r *http.Request, contentType string, read func(*bufio.Writer, *query.Budget) error) error {
	return a.options.Budgets.Run(r.Context(), func(_ context.Context, budget *query.Budget) error {
		finish, out := startStream(w, contentType), bufio.NewWriterSize(w, 64<<10)
		err := read(out, budget)
		_ = out.Flush() // It fails only when the client has left.
		finish(err)
		return nil
	})
}
