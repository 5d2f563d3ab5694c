package ingest

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/prometheus/prometheus/model/labels"

	"github.com/promtsd/promtsd/adapter/guard"
	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/head"
	"github.com/promtsd/promtsd/storage/health"
	"github.com/promtsd/promtsd/storage/journal"
	"github.com/promtsd/promtsd/storage/metadata"
)

// Request is entries that are stored and answered together.
type Request struct {
	dialect *Dialect
	sender  string
	// run has one point for each entry.
	run      format.Run
	entries  []entry
	keys     []byte
	metadata []metadata.Metadata

	lastRefusal entry
	misses      []miss
	release     func()
	meter       meter
}

type entry struct {
	key string
	// An entry with neither of these is not yet resolved, or is dropped.
	series  head.Series
	refusal *guard.Refusal
}

// keyChunkBytes is where keys go on in a new buffer. Entries keep each old one
// alive, so growing one for ever would hold every key several times.
const keyChunkBytes = 1 << 20

// Begin starts a request from a sender, such as a host. It must end with Commit or Discard.
func (d *Dialect) Begin(sender string) *Request {
	r, _ := d.ingester.requests.Get().(*Request)
	if r == nil {
		r = new(Request)
	}
	r.dialect, r.sender = d, sender
	return r
}

// OnRelease sets what to call once the request has no more use for what it has
// borrowed. That is before it waits for storage, so the next request can work in
// the same memory while the processor's cache still holds it.
func (r *Request) OnRelease(release func()) { r.release = release }

// Discard ends the request and stores nothing.
func (r *Request) Discard() {
	if r.release != nil {
		r.release()
	}
	if r.meter.held > mostPooledBytes {
		return
	}
	clear(r.entries)
	r.run.Reset()
	r.meter = meter{}
	r.entries, r.keys, r.metadata, r.lastRefusal, r.release = r.entries[:0], r.keys[:0], nil, entry{}, nil
	r.dialect.ingester.requests.Put(r)
}

// Len returns the number of entries, which is also the number of the next.
func (r *Request) Len() int { return len(r.entries) }

// Add adds an entry. key is borrowed until the request ends; blob is copied.
func (r *Request) Add(key []byte, p format.Point, blob []byte) {
	if r.meter.err != nil {
		return
	}
	if len(blob) > format.MaxBlobBytes {
		fault := fmt.Sprintf("a histogram or exemplar has %d bytes, and the limit is %d", len(blob), format.MaxBlobBytes)
		r.Refuse(r.refusal(guard.InvalidSample, Borrow(key), fault))
		return
	}
	r.run.Add(p, blob)
	r.entries = append(r.entries, entry{})
	r.entries[len(r.entries)-1].key = Borrow(key)
	r.meter.hold(entryBytes + blobCopies*len(blob))
}

// AddLabels is Add for a LabelsDialect.
func (r *Request) AddLabels(ls labels.Labels, p format.Point, blob []byte) {
	if r.meter.err != nil {
		return
	}
	room := cap(r.keys)
	if len(r.keys) >= keyChunkBytes {
		r.keys, room = make([]byte, 0, keyChunkBytes+keyChunkBytes/8), 0
	}
	start := len(r.keys)
	r.keys = appendLabelsKey(r.keys, ls)
	key := r.keys[start:]
	if last := len(r.entries) - 1; last >= 0 && r.entries[last].key == Borrow(key) {
		key, r.keys = bytesOf(r.entries[last].key), r.keys[:start]
	}
	r.Add(key, p, blob)
	if cap(r.keys) != room {
		r.meter.hold(cap(r.keys))
	}
}

// Refuse adds an entry that its protocol found bad.
func (r *Request) Refuse(refusal *guard.Refusal) {
	if r.meter.err != nil {
		return
	}
	r.meter.hold(entryBytes)
	if last := len(r.entries) - 1; last < 0 || r.entries[last].refusal != refusal {
		r.meter.hold(refusalBytes(refusal))
	}
	r.run.Add(format.Point{}, nil)
	r.entries = append(r.entries, entry{refusal: refusal})
}

// AddMetadata describes a metric family. Its strings are borrowed until the request ends.
func (r *Request) AddMetadata(m metadata.Metadata) {
	if last := len(r.metadata) - 1; r.meter.err != nil || last >= 0 && r.metadata[last] == m {
		return
	}
	r.metadata = append(r.metadata, m)
	r.meter.hold(2*entryBytes + blobCopies*(len(m.Family)+len(m.Type)+len(m.Help)+len(m.Unit)))
}

// Result is what became of a request's entries.
type Result struct {
	// These were stored, or dropped on purpose by relabelling.
	Samples, Histograms, Exemplars int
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
	return fmt.Errorf("%d of %d entries were refused and the rest stored; the first: %w", len(r.Refused), len(r.Refused)+stored, r.Refused[0].Refusal)
}

// Commit stores the valid entries and ends the request. With no error they are
// durable. With one, some may be stored, and sending them all again is safe.
func (r *Request) Commit(ctx context.Context) (Result, error) {
	dialect, sender, in := r.dialect, r.sender, r.dialect.ingester
	batch := in.batches.Get().(*journal.Batch)
	pooled := r.meter.held <= mostPooledBytes
	claim := in.guard.NewClaim()
	defer func() {
		claim.Release()
		if pooled {
			batch.Reset()
			in.batches.Put(batch)
		}
	}()
	entries := r.Len()
	result, wasted, err := r.resolve(ctx, batch, claim)
	r.Discard()
	if err == nil {
		err = in.db.Append(batch)
	}
	if errors.Is(err, health.ErrReadOnly) {
		dialect.report(sender, entries, guard.ReadOnly, err)
	}
	if err != nil {
		return Result{}, err
	}
	dialect.written.Add(float64(batch.Len()))
	dialect.dropped.Add(float64(result.Samples + result.Histograms + result.Exemplars - batch.Len()))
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

// resolve adds the valid entries to batch. It also returns the time spent on
// series that the guard refused.
func (r *Request) resolve(
	ctx context.Context, batch *journal.Batch, claim *guard.Claim,
) (result Result, wasted time.Duration, err error) {
	in := r.dialect.ingester
	if r.meter.err != nil {
		return Result{}, 0, r.meter.err
	}
	r.checkTimes(in.db.Oldest())
	if err := r.checkFuture(); err != nil {
		return Result{}, 0, err
	}
	epoch := in.guard.Epoch()
	if r.misses = in.cache.find(r, epoch, r.misses[:0]); len(r.misses) > 0 {
		if wasted, err = r.admit(ctx, epoch, claim); err != nil {
			return Result{}, 0, err
		}
	}
	for i := range r.entries {
		e, p := &r.entries[i], r.run.Points[i]
		switch {
		case e.refusal != nil:
			result.Refused = append(result.Refused, Refused{i, e.refusal})
			continue
		case p.Kind == format.Histogram:
			result.Histograms++
		case p.Kind == format.Exemplar:
			result.Exemplars++
		default:
			result.Samples++
		}
		if !e.series.IsZero() {
			batch.Add(e.series, p, r.run.BlobOf(p))
		}
	}
	if len(r.metadata) > 0 {
		refusals, err := in.metadata.store(ctx, in.db, r.metadata)
		if err != nil {
			return Result{}, 0, err
		}
		for _, refusal := range refusals {
			result.Refused = append(result.Refused, Refused{-1, refusal})
		}
	}
	return result, wasted, nil
}

func (r *Request) checkTimes(oldest int64) {
	for i, p := range r.run.Points {
		if p.T >= oldest && p.T <= format.MaxTime {
			continue
		}
		switch e := &r.entries[i]; {
		case e.refusal != nil:
		case p.T < 0 || p.T > format.MaxTime:
			e.refusal = r.refusal(guard.TimeOutOfRange, e.key, fmt.Sprintf("the time %d ms is outside 0 to %d, which row keys can hold", p.T, format.MaxTime))
		default:
			e.refusal = r.refusal(guard.Retention, e.key, fmt.Sprintf("the time %d ms is older than --retention keeps", p.T))
		}
	}
}
