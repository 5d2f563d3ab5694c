package manage

import (
	"bufio"
	"context"
	"net/http"

	"github.com/promtsd/promtsd/adapter/httpio"
	"github.com/promtsd/promtsd/adapter/opentsdb/tsdtext"
	"github.com/promtsd/promtsd/query"
)

// A reply with StreamHeader ends with StreamEnd, a byte that UTF-8 never holds,
// and then why it is incomplete, if it is. An HTTP trailer would not do: proxies
// drop them, and can make a reply that broke off look whole.
const (
	StreamHeader = "Promtsd-Stream"
	StreamEnd    = 0xff
)

// startStream begins a reply that may fail after its status has been sent.
// Pass the outcome to the function that it returns.
func startStream(w http.ResponseWriter, contentType string) (finish func(error)) {
	w.Header().Set("Content-Type", contentType)
	w.Header().Set(StreamHeader, "1")
	w.WriteHeader(http.StatusOK)
	return func(err error) {
		end := []byte{StreamEnd}
		if err != nil {
			end = append(end, tsdtext.OneLine(err.Error())...)
		}
		_, _ = w.Write(append(end, '\n')) // It fails only when the client has left.
	}
}

// streamedRead writes the body of a streamed reply.
type streamedRead func(context.Context, *bufio.Writer, *query.Budget) error

// stream runs a read of any length. It takes a query's turn, but not its time
// limit: it holds little memory, and ends when the client leaves.
func (a *API) stream(w http.ResponseWriter, r *http.Request, contentType string, read streamedRead) error {
	return a.options.Budgets.Stream(r.Context(), func(ctx context.Context, budget *query.Budget) error {
		finish := startStream(w, contentType)
		out := bufio.NewWriterSize(httpio.QueryWriter(ctx, w, budget), 64<<10)
		err := budget.Explain(ctx, read(ctx, out, budget))
		_ = out.Flush() // It fails only when the client has left.
		finish(err)
		return nil
	})
}
