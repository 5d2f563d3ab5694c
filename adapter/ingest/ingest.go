// Package ingest is the one append path. A protocol hands it each point with the
// bytes that name its series on the wire. One cache look-up on those bytes gives
// the series; only a miss parses labels and asks the guard.
//
// An Ingester and its Dialects are safe for concurrent use. A Request belongs to
// one goroutine.
package ingest

import (
	"encoding/binary"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/prometheus/model/labels"

	"github.com/promtsd/promtsd/adapter/guard"
	"github.com/promtsd/promtsd/storage"
	"github.com/promtsd/promtsd/storage/journal"
)

// Ingester stores what the write protocols receive.
type Ingester struct {
	db       *storage.DB
	guard    *guard.Guard
	written  *prometheus.CounterVec
	dropped  *prometheus.CounterVec
	dialects atomic.Uint32
	cache    *cache
	metadata metadataCache
	pacer    *pacer
	requests sync.Pool
	batches  sync.Pool
}

// New returns an ingester. registerer may be nil.
func New(db *storage.DB, g *guard.Guard, registerer prometheus.Registerer) *Ingester {
	return &Ingester{
		db: db, guard: g, cache: newCache(int(db.Memory().SeriesCache())), pacer: newPacer(),
		batches: sync.Pool{New: func() any { return new(journal.Batch) }},
		written: promauto.With(registerer).NewCounterVec(prometheus.CounterOpts{
			Name: "promtsd_samples_written_total", Help: "Samples, histograms and exemplars stored and acknowledged.",
		}, []string{"protocol"}),
		dropped: promauto.With(registerer).NewCounterVec(prometheus.CounterOpts{
			Name: "promtsd_samples_dropped_total", Help: "Samples, histograms and exemplars that relabelling dropped.",
		}, []string{"protocol"}),
	}
}

// Dialect is one way of naming a series in bytes.
type Dialect struct {
	ingester *Ingester
	id       uint32
	parse    Parser
	protocol string
	written  prometheus.Counter
	dropped  prometheus.Counter

	noForecasts bool
}

// Parser adds a key's labels in any order, and may borrow from the key. Its
// error refuses the series.
type Parser func(key []byte, b LabelAdder) error

// LabelAdder takes the labels of one series.
type LabelAdder interface{ Add(name, value string) }

// Dialect registers a protocol.
func (in *Ingester) Dialect(protocol string, parse Parser) *Dialect {
	return &Dialect{
		ingester: in, id: in.dialects.Add(1), parse: parse, protocol: protocol,
		written: in.written.WithLabelValues(protocol), dropped: in.dropped.WithLabelValues(protocol),
	}
}

// LabelsDialect registers a protocol that uses Request.AddLabels.
func (in *Ingester) LabelsDialect(protocol string) *Dialect {
	return in.Dialect(protocol, func(key []byte, b LabelAdder) error {
		next := func() string {
			length, size := binary.Uvarint(key)
			text := Borrow(key[size : size+int(length)])
			key = key[size+int(length):]
			return text
		}
		for len(key) > 0 {
			b.Add(next(), next())
		}
		return nil
	})
}

func appendLabelsKey(dst []byte, ls labels.Labels) []byte {
	ls.Range(func(l labels.Label) {
		dst = append(binary.AppendUvarint(dst, uint64(len(l.Name))), l.Name...)
		dst = append(binary.AppendUvarint(dst, uint64(len(l.Value))), l.Value...)
	})
	return dst
}

// bytesOf is the inverse of Borrow. The bytes must not be changed.
func bytesOf(s string) []byte { return unsafe.Slice(unsafe.StringData(s), len(s)) }

// Borrow views bytes as a string, which holds only while they do not change.
func Borrow(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }
