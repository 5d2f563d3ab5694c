package ingest

import (
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/promtsd/promtsd/adapter/guard"
	"github.com/promtsd/promtsd/adapter/httpio"
)

// RefuseWhole reports a request that is turned away whole, unless err tells its
// sender to try again. It counts as one sample if its samples are not known.
func (d *Protocol) RefuseWhole(sender string, samples int, err error) {
	status := httpio.WriteStatus(err)
	if status >= http.StatusInternalServerError || status == http.StatusTooManyRequests {
		return
	}
	d.report(sender, samples, guard.InvalidRequest, err)
}

// Abandon ends a request that cannot be read to its end, and reports its entries as refused.
func (r *Request) Abandon(cause error) {
	r.protocol.report(r.sender, r.Len(), guard.InvalidRequest, cause)
	r.Discard()
}

// RefuseUnread reports, as one sample, a line or a body that may hold points but is not understood.
func (d *Protocol) RefuseUnread(sender, fault string) {
	d.report(sender, 1, guard.InvalidRequest, errors.New(fault))
}

func (d *Protocol) report(sender string, samples int, reason guard.Reason, cause error) {
	refusal := &guard.Refusal{Reason: reason, Message: fmt.Sprintf("%s: %s: %.500v", reason, d.name, cause)}
	d.ingester.guard.Report(sender, slices.Repeat([]*guard.Refusal{refusal}, max(samples, 1)), false)
}
