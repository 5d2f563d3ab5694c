package ingest

import (
	"fmt"
	"time"

	"github.com/prometheus/common/model"

	"github.com/promtsd/promtsd/adapter/guard"
)

// WithoutForecasts marks a protocol whose senders report only what has happened,
// so that max_future holds for it by default. Call it before the first Begin.
func (d *Protocol) WithoutForecasts() *Protocol {
	d.noForecasts = true
	return d
}

// checkFuture applies max_future. It fails if our own clock may be the wrong one,
// since a sender retries after an error, but drops what is refused.
func (r *Request) checkFuture() error {
	in := r.protocol.ingester
	lead, dryRun := in.guard.MaxFuture(!r.protocol.noForecasts)
	if lead == 0 {
		return nil
	}
	newest := r.newest()
	horizon, doubt := in.db.FutureLimit(lead, newest)
	if newest <= horizon {
		return nil
	}
	if doubt != nil && !dryRun {
		return fmt.Errorf("samples seem to be past max_future, but %w", doubt)
	}
	var dryRunRefusals []*guard.Refusal
	var fault string
	for i, p := range r.run.Points {
		e := &r.entries[i]
		if p.T <= horizon || e.refusal != nil {
			continue
		}
		// One text serves a series, which may bring millions of such points.
		if fault == "" || e.key != r.lastRefusal.key {
			fault = fmt.Sprintf("the time %s is more than %s ahead of the server's clock",
				time.UnixMilli(p.T).UTC().Format(time.RFC3339), model.Duration(lead))
		}
		refusal := r.refusal(guard.MaxFuture, e.key, fault)
		if dryRun {
			dryRunRefusals = append(dryRunRefusals, refusal)
		} else {
			e.refusal = refusal
		}
	}
	in.guard.Report(r.sender, dryRunRefusals, true)
	return nil
}

// newest returns the latest time of the entries that are not refused.
func (r *Request) newest() int64 {
	var newest int64
	for i := range r.run.Points {
		if t := r.run.Points[i].T; t > newest && r.entries[i].refusal == nil {
			newest = t
		}
	}
	return newest
}
