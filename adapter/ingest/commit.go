package ingest

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/promtsd/promtsd/adapter/guard"
	"github.com/promtsd/promtsd/adapter/ha"
	"github.com/promtsd/promtsd/adapter/httpio"
	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/health"
	"github.com/promtsd/promtsd/storage/journal"
)

// Result is what became of a request's entries.
type Result struct {
	// These were stored, dropped on purpose by relabelling, or left to another replica.
	Samples, Histograms, Exemplars int
	// dropped counts those of them that relabelling dropped.
	dropped int
	// Refused is in the order of entries.
	Refused []Refused
}

// Refused is an entry that was not stored. Refused metadata comes last, as entry -1.
type Refused struct { //nolint:errname // It only embeds a Refusal.
	Entry int
	*guard.Refusal
}

// Err returns the text of a 400, or nil if nothing was refused.
func (r Result) Err() error {
	if len(r.Refused) == 0 {
		return nil
	}
	stored := r.Samples + r.Histograms + r.Exemplars
	return fmt.Errorf("%d of %d entries were refused and the rest stored; the first: %w",
		len(r.Refused), len(r.Refused)+stored, r.Refused[0].Refusal)
}

// Commit stores the valid entries and ends the request. With no error they are
// durable. With one, some may be stored, and sending them all again is safe.
func (r *Request) Commit(ctx context.Context) (Result, error) {
	// The request goes back to its pool before the append, so these are read first.
	protocol := r.protocol
	sender := r.sender
	entries := r.Len()

	in := protocol.ingester
	batch := in.batches.Get().(*journal.Batch)
	pooled := r.meter.held <= maxPooledBytes
	claim := in.guard.NewClaim()
	defer func() {
		claim.Release()
		if pooled {
			batch.Reset()
			in.batches.Put(batch)
		}
	}()
	var replicated ha.Sorter
	result, wasted, err := r.resolve(ctx, batch, &replicated, claim)
	r.Discard()
	if err == nil && protocol.replicas != nil {
		err = protocol.replicas.Sort(ctx, &replicated, batch)
	}
	if err == nil {
		err = in.db.Append(batch)
	}
	if errors.Is(err, health.ErrReadOnly) {
		protocol.report(sender, entries, guard.ReadOnly, err)
	}
	if err != nil {
		return Result{}, err
	}
	protocol.written.Add(float64(batch.Len()))
	protocol.dropped.Add(float64(result.dropped))
	if len(result.Refused) > 0 {
		refusals := make([]*guard.Refusal, len(result.Refused))
		for i, refused := range result.Refused {
			refusals[i] = refused.Refusal
		}
		in.guard.Report(sender, refusals, false)
	}
	if wasted > 0 {
		in.pacer.wait(ctx, wasted)
	}
	return result, nil
}

// CommitStrictly is Commit for a caller to whom any refusal is an error, with status 400.
// The valid entries are stored all the same.
func (r *Request) CommitStrictly(ctx context.Context) (Result, error) {
	result, err := r.Commit(ctx)
	if err != nil {
		return Result{}, fmt.Errorf("storing the samples: %w", err)
	}
	if err := result.Err(); err != nil {
		return result, httpio.BadRequest("%v", err)
	}
	return result, nil
}

// resolve adds the valid entries to batch or, if a replica has sent them, to replicated.
// It also returns the time spent on series that the guard refused.
func (r *Request) resolve(
	ctx context.Context, batch *journal.Batch, replicated *ha.Sorter, claim *guard.Claim,
) (result Result, wasted time.Duration, err error) {
	in := r.protocol.ingester
	if r.meter.err != nil {
		return Result{}, 0, r.meter.err
	}
	r.checkTimes(in.db.Oldest())
	if err := r.checkFuture(); err != nil {
		return Result{}, 0, err
	}
	epoch := in.epoch()
	r.misses = in.cache.find(r, epoch, r.misses[:0])
	if len(r.misses) > 0 {
		wasted, err = r.admit(ctx, epoch, claim)
		if err != nil {
			return Result{}, 0, err
		}
	}
	for i := range r.entries {
		e := &r.entries[i]
		p := r.run.Points[i]
		switch {
		case e.refusal != nil:
			result.Refused = append(result.Refused, Refused{Entry: i, Refusal: e.refusal})
			continue
		case p.Kind == format.Histogram:
			result.Histograms++
		case p.Kind == format.Exemplar:
			result.Exemplars++
		default:
			result.Samples++
		}
		switch {
		case e.series.IsZero():
			result.dropped++
		case e.replica.IsZero():
			batch.Add(e.series, p, r.run.BlobOf(p))
		default:
			replicated.Add(e.replica, e.series, p, r.run.BlobOf(p))
		}
	}
	if len(r.metadata) > 0 {
		refusals, err := in.metadata.put(ctx, in.db.Metadata(), r.metadata)
		if err != nil {
			return Result{}, 0, err
		}
		for _, refusal := range refusals {
			result.Refused = append(result.Refused, Refused{Entry: -1, Refusal: refusal})
		}
	}
	return result, wasted, nil
}

func (r *Request) checkTimes(oldest int64) {
	for i, p := range r.run.Points {
		if p.T >= oldest && p.T <= format.MaxTime {
			continue
		}
		e := &r.entries[i]
		switch {
		case e.refusal != nil:
		case p.T < 0 || p.T > format.MaxTime:
			fault := fmt.Sprintf("the time %d ms is outside 0 to %d, which row keys can hold", p.T, format.MaxTime)
			e.refusal = r.refusal(guard.TimeOutOfRange, e.key, fault)
		default:
			e.refusal = r.refusal(guard.Retention, e.key, fmt.Sprintf("the time %d ms is older than --retention keeps", p.T))
		}
	}
}
