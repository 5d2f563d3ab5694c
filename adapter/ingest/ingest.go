// Package ingest is the one append path. A protocol hands it each point with the
// bytes that name its series on the wire. One cache look-up on those bytes gives
// the series; only a miss parses labels and asks the guard.
//
// An Ingester and its Protocols are safe for concurrent use. A Request belongs to
// one goroutine.
package ingest

import (
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/promtsd/promtsd/adapter/guard"
	"github.com/promtsd/promtsd/adapter/ha"
	"github.com/promtsd/promtsd/internal/memlimit"
	"github.com/promtsd/promtsd/storage/activity"
	"github.com/promtsd/promtsd/storage/annotation"
	"github.com/promtsd/promtsd/storage/journal"
	"github.com/promtsd/promtsd/storage/metadata"
	"github.com/promtsd/promtsd/storage/naming"
)

// Storage is what an Ingester needs of a database.
type Storage interface {
	Append(batch *journal.Batch) error
	Oldest() int64
	FutureLimit(lead time.Duration, t int64) (limit int64, doubt error)
	Memory() memlimit.Limit
	Resolver() *naming.Resolver
	Activity() *activity.Feed
	Metadata() *metadata.Store
	Annotations() *annotation.Store
}

// Ingester stores what the write protocols receive.
type Ingester struct {
	db        Storage
	guard     *guard.Guard
	replicas  *ha.Tracker // nil if there is none
	written   *prometheus.CounterVec
	dropped   *prometheus.CounterVec
	protocols atomic.Uint32
	cache     *cache
	metadata  metadataCache
	pacer     *pacer
	requests  sync.Pool
	batches   sync.Pool
}

// New returns an ingester. registerer may be nil.
func New(db Storage, g *guard.Guard, registerer prometheus.Registerer) *Ingester {
	return &Ingester{
		db:      db,
		guard:   g,
		cache:   newCache(int(db.Memory().SeriesCache())),
		pacer:   newPacer(),
		batches: sync.Pool{New: func() any { return new(journal.Batch) }},
		written: promauto.With(registerer).NewCounterVec(prometheus.CounterOpts{
			Name: "promtsd_samples_written_total", Help: "Samples, histograms and exemplars stored and acknowledged.",
		}, []string{"protocol"}),
		dropped: promauto.With(registerer).NewCounterVec(prometheus.CounterOpts{
			Name: "promtsd_samples_dropped_total", Help: "Samples, histograms and exemplars that relabelling dropped.",
		}, []string{"protocol"}),
	}
}

// WithReplicas gives the ingester a tracker for its protocols to use, and returns the ingester.
func (in *Ingester) WithReplicas(tracker *ha.Tracker) *Ingester {
	in.replicas = tracker
	return in
}

// epoch rises whenever cached verdicts may no longer hold.
func (in *Ingester) epoch() uint64 {
	if in.replicas == nil {
		return in.guard.Epoch()
	}
	return in.guard.Epoch() + in.replicas.Epoch()
}

// Protocol is one write protocol, with its way of naming a series in bytes.
type Protocol struct {
	ingester *Ingester
	id       uint32
	parse    Parser
	name     string
	written  prometheus.Counter
	dropped  prometheus.Counter

	noForecasts bool
	// replicas is nil unless replicas of a Prometheus may use the protocol.
	replicas *ha.Tracker
}

// Parser adds a key's labels in any order, and may borrow from the key. Its
// error refuses the series.
type Parser func(key []byte, b LabelAdder) error

// LabelAdder takes the labels of one series.
type LabelAdder interface{ Add(name, value string) }

// Protocol registers a protocol. Its name labels its counters.
func (in *Ingester) Protocol(name string, parse Parser) *Protocol {
	return &Protocol{
		ingester: in,
		id:       in.protocols.Add(1),
		parse:    parse,
		name:     name,
		written:  in.written.WithLabelValues(name),
		dropped:  in.dropped.WithLabelValues(name),
	}
}

// LabelsProtocol registers a protocol that uses Request.AddLabels.
func (in *Ingester) LabelsProtocol(name string) *Protocol { return in.Protocol(name, ParseLabelsKey) }

// Deduplicated has the ingester's tracker store one copy of what replicas send, and returns the protocol.
func (d *Protocol) Deduplicated() *Protocol {
	d.replicas = d.ingester.replicas
	return d
}

// bytesOf is the inverse of Borrow. The bytes must not be changed.
func bytesOf(s string) []byte { return unsafe.Slice(unsafe.StringData(s), len(s)) }

// Borrow returns bytes as a string with no copy. That holds only while they do not change.
func Borrow(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }
