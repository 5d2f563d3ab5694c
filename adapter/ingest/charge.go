package ingest

import (
	"context"

	"github.com/promtsd/promtsd/adapter/guard"
	"github.com/promtsd/promtsd/adapter/httpio"
)

const (
	// entryBytes is all that an entry takes on its way: in the request, among the misses,
	// in the batch and in its record, with the slack of slices that grow.
	entryBytes = 200
	// blobCopies is the request's, the batch's and the record's.
	blobCopies = 3
	// chargeStep keeps requests from contending for the shared count.
	chargeStep = 64 << 10
	// maxPooledBytes keeps a rare huge request from holding its memory for ever.
	maxPooledBytes = 32 << 20
)

// meter counts what a request takes.
type meter struct {
	account *httpio.Account
	// paid is the part of held that the account has been charged.
	held, paid int
	// err is the account's refusal. After it the request takes no more entries.
	err error
}

// ChargeTo has the request's memory charged to the account of ctx, if it has one.
// If the account refuses, Commit stores nothing and says so.
func (r *Request) ChargeTo(ctx context.Context) { r.meter.account = httpio.AccountOf(ctx) }

func (m *meter) hold(bytes int) {
	m.held += bytes
	if m.held > m.paid {
		m.pay()
	}
}

func (m *meter) pay() {
	if m.err != nil {
		return
	}
	owed := max(chargeStep, m.held-m.paid)
	m.err = m.account.Charge(owed)
	m.paid += owed
}

func refusalBytes(refusal *guard.Refusal) int {
	const fixed = 128 // the Refusal, and its slots in the result and the report
	return fixed + len(refusal.Message) + len(refusal.Metric)
}
