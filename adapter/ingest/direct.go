package ingest

import (
	"github.com/prometheus/prometheus/model/labels"
	promstorage "github.com/prometheus/prometheus/storage"

	"github.com/promtsd/promtsd/internal/memlimit"
	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/metadata"
)

// These serve a protocol that remembers the keys which an Appender made, and later adds them itself.

// Memory returns the limit of which a protocol's own cache takes a share.
func (in *Ingester) Memory() memlimit.Limit { return in.db.Memory() }

// MemoryErr returns the refusal of the request's account, if there was one. After it
// the request takes no more entries, so work on further ones is wasted.
func (r *Request) MemoryErr() error { return r.meter.err }

// Entry returns what was added as an entry. All of it is borrowed until the request ends.
func (r *Request) Entry(number int) (key string, p format.Point, blob []byte) {
	p = r.run.Points[number]
	return r.entries[number].key, p, r.run.BlobOf(p)
}

// Metadata returns what was added, which is borrowed until the request ends.
func (r *Request) Metadata() []metadata.Metadata { return r.metadata }

// AddByKey is Add for a key that is kept as a string.
func (r *Request) AddByKey(key string, p format.Point, blob []byte) { r.Add(bytesOf(key), p, blob) }

// LabelsKey returns the key that AddLabels would make.
func LabelsKey(ls labels.Labels) string { return string(appendLabelsKey(nil, ls)) }

// MetadataOf returns the metadata that comes with a sample.
func MetadataOf(options promstorage.AppendV2Options) metadata.Metadata {
	m := options.Metadata
	return metadata.Metadata{Family: options.MetricFamilyName, Type: string(m.Type), Help: m.Help, Unit: m.Unit}
}
