package manage

import (
	"encoding/json"
	"net/http"
	"sync"
	"time"

	"github.com/promtsd/promtsd/adapter/opentsdb/tsdhttp"
	"github.com/promtsd/promtsd/storage/stock"
)

// TakeOverProgress is a line of the reply of /api/promtsd/take-over.
type TakeOverProgress struct {
	Rows     int64   `json:"rows"`
	Fraction float64 `json:"fraction"`
	// Done is set on the last line of a take-over that succeeded.
	Done bool `json:"done,omitempty"`
}

// takeOver indexes the tables for as long as the client listens, or with
// DELETE makes them shared again.
func (a *API) takeOver(w http.ResponseWriter, r *http.Request) error {
	if err := tsdhttp.RequireAdmin("Taking tables over", a.options.DB.Status().ReadOnly, a.options.AdminAPI); err != nil {
		return err
	}
	if r.Method == http.MethodDelete {
		if err := a.options.DB.Ownership().UndoTakeOver(r.Context()); err != nil {
			return err
		}
		w.WriteHeader(http.StatusNoContent)
		return nil
	}
	rate, err := tsdhttp.IntParam(r.Form, "rate", 0)
	if err != nil {
		return err
	}
	var (
		mu     sync.Mutex
		latest TakeOverProgress
	)
	options := stock.TakeOverOptions{RowsPerSecond: rate, Expire: r.Form.Get("expire") == "true"}
	options.Progress = func(p stock.TakeOverProgress) {
		mu.Lock()
		defer mu.Unlock()
		latest.Rows, latest.Fraction = p.Rows, p.Fraction
	}
	outcome := make(chan error, 1)
	go func() {
		outcome <- a.options.DB.Ownership().TakeOver(r.Context(), options)
	}()
	// Lines go out by the clock, so that a slow stretch does not look like a dead server.
	finish := startStream(w, "application/x-ndjson")
	ticker := time.NewTicker(250 * time.Millisecond)
	defer ticker.Stop()
	for running := true; running; {
		select {
		case <-ticker.C:
		case err = <-outcome:
			running = false
		}
		mu.Lock()
		line := latest
		mu.Unlock()
		line.Done = !running && err == nil
		// If these fail the client has left, which cancels the work.
		_ = json.NewEncoder(w).Encode(line)
		_ = http.NewResponseController(w).Flush()
	}
	finish(err)
	return nil
}
