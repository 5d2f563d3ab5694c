package httpio

import (
	"context"
	"net/http"
	"time"

	"github.com/promtsd/promtsd/internal/memlimit"
	"github.com/promtsd/promtsd/query"
)

// QueryWriter returns the writer for a query's reply. The query gives up its turn
// as it starts to send, so that a client who does not read holds up no other. Once
// ctx ends every write fails, even one that waits for the client.
func QueryWriter(ctx context.Context, w http.ResponseWriter, budget *query.Budget) http.ResponseWriter {
	return &queryWriter{ResponseWriter: w, ctx: ctx, budget: budget}
}

type queryWriter struct {
	http.ResponseWriter
	ctx    context.Context
	budget *query.Budget
}

func (w *queryWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w *queryWriter) Write(p []byte) (written int, err error) {
	w.budget.LeaveTurn()
	memlimit.BeginReply(w.ctx)
	// The port sets a new deadline for each part of a long write, which would undo ours.
	const partBytes = 128 << 10
	stop := context.AfterFunc(w.ctx, func() {
		_ = http.NewResponseController(w.ResponseWriter).SetWriteDeadline(time.Now())
	})
	defer stop()
	for len(p) > written && err == nil {
		if w.ctx.Err() != nil {
			return written, context.Cause(w.ctx)
		}
		var n int
		n, err = w.ResponseWriter.Write(p[written:min(len(p), written+partBytes)])
		written += n
	}
	return written, err
}
