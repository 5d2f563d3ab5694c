package ingest

import (
	"fmt"

	"github.com/prometheus/prometheus/model/labels"

	"github.com/promtsd/promtsd/adapter/guard"
	"github.com/promtsd/promtsd/adapter/ha"
	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/head"
	"github.com/promtsd/promtsd/storage/metadata"
)

// Request is entries that are stored and answered together.
type Request struct {
	protocol *Protocol
	sender   string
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
	replica ha.Replica
}

// keyChunkBytes is where keys go on in a new buffer. Entries keep each old one
// alive, so growing one for ever would hold every key several times.
const keyChunkBytes = 1 << 20

// Begin starts a request from a sender, such as a host. It must end with Commit or Discard.
func (d *Protocol) Begin(sender string) *Request {
	r, _ := d.ingester.requests.Get().(*Request)
	if r == nil {
		r = new(Request)
	}
	r.protocol = d
	r.sender = sender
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
	if r.meter.held > maxPooledBytes {
		return
	}
	clear(r.entries)
	r.run.Reset()
	r.meter = meter{}
	r.entries = r.entries[:0]
	r.keys = r.keys[:0]
	r.metadata = nil
	r.lastRefusal = entry{}
	r.release = nil
	r.protocol.ingester.requests.Put(r)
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

// AddLabels is Add for a LabelsProtocol.
func (r *Request) AddLabels(ls labels.Labels, p format.Point, blob []byte) {
	if r.meter.err != nil {
		return
	}
	chargedCapacity := cap(r.keys)
	if len(r.keys) >= keyChunkBytes {
		r.keys = make([]byte, 0, keyChunkBytes+keyChunkBytes/8)
		chargedCapacity = 0
	}
	start := len(r.keys)
	r.keys = appendLabelsKey(r.keys, ls)
	key := r.keys[start:]
	if last := len(r.entries) - 1; last >= 0 && r.entries[last].key == Borrow(key) {
		// A run of one series' entries shares one key.
		key = bytesOf(r.entries[last].key)
		r.keys = r.keys[:start]
	}
	r.Add(key, p, blob)
	if cap(r.keys) != chargedCapacity {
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
	last := len(r.metadata) - 1
	isRepeat := last >= 0 && r.metadata[last] == m
	if r.meter.err != nil || isRepeat {
		return
	}
	r.metadata = append(r.metadata, m)
	r.meter.hold(2*entryBytes + blobCopies*(len(m.Family)+len(m.Type)+len(m.Help)+len(m.Unit)))
}
