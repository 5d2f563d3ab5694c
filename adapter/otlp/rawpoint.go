package otlp

import (
	"encoding/binary"
	"math"

	"github.com/prometheus/prometheus/model/exemplar"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/pmetric"

	"github.com/promtsd/promtsd/internal/wire"
)

// maxExemplars bounds the memory that reading a point takes.
const maxExemplars = 1024

// rawPoint is a data point as a walk reads it.
type rawPoint struct {
	kind pmetric.MetricType
	// key stands for the point's stream, and for whatever else decides which series it makes.
	key       []byte
	start, at pcommon.Timestamp
	isStale   bool
	// isUnusual reports a point of which only the times were surely read.
	isUnusual bool
	// values has one for each of the point's series, in the translator's order.
	values    []float64
	exemplars []exemplar.Exemplar
	// bounds are a histogram's, packed.
	bounds []byte
}

func (p *rawPoint) read(kind pmetric.MetricType, path, message []byte) error {
	p.kind = kind
	p.key = append(p.key[:0], path...)
	p.start = 0
	p.at = 0
	p.isStale = false
	p.isUnusual = false
	p.values = p.values[:0]
	p.exemplars = p.exemplars[:0]
	p.bounds = nil
	c := cursor{rest: message}
	switch kind {
	case pmetric.MetricTypeGauge, pmetric.MetricTypeSum:
		p.readNumber(&c)
	case pmetric.MetricTypeHistogram:
		p.readHistogram(&c)
	case pmetric.MetricTypeSummary:
		p.readSummary(&c)
	default:
		p.isUnusual = true
		for c.next() {
			p.readCommon(&c)
		}
	}
	return c.err
}

// readCommon takes a field that is not special to a kind of point.
func (p *rawPoint) readCommon(c *cursor) {
	switch {
	case c.is(2, wire.Fixed64):
		p.start = pcommon.Timestamp(c.Value)
	case c.is(3, wire.Fixed64):
		p.at = pcommon.Timestamp(c.Value)
	case c.fitsIn(p.key):
		p.key = append(p.key, c.raw...)
	default:
		p.isUnusual = true
	}
}

func (p *rawPoint) readFlags(c *cursor) {
	p.isStale = pmetric.DataPointFlags(c.Value).NoRecordedValue()
}

func (p *rawPoint) readNumber(c *cursor) {
	var v float64
	hasValue := false
	for c.next() {
		switch {
		case c.is(4, wire.Fixed64):
			v = math.Float64frombits(c.Value)
			hasValue = true
		case c.is(6, wire.Fixed64):
			v = float64(int64(c.Value))
			hasValue = true
		case c.is(5, wire.Bytes):
			p.readExemplar(c.Bytes)
		case c.is(8, wire.Varint):
			p.readFlags(c)
		default:
			p.readCommon(c)
		}
	}
	if !hasValue && !p.isStale {
		p.isUnusual = true
	}
	p.values = append(p.values, v)
}

func (p *rawPoint) readHistogram(c *cursor) {
	var count float64
	var counts []byte
	for c.next() {
		switch {
		case c.is(4, wire.Fixed64):
			count = float64(c.Value)
		case c.is(5, wire.Fixed64):
			p.values = append(p.values[:0], math.Float64frombits(c.Value))
		case c.Number == 6:
			counts = p.packed(c, counts)
		case c.Number == 7:
			p.bounds = p.packed(c, p.bounds)
			p.readCommon(c)
		case c.is(8, wire.Bytes):
			p.readExemplar(c.Bytes)
		case c.is(10, wire.Varint):
			p.readFlags(c)
		case c.is(11, wire.Fixed64), c.is(12, wire.Fixed64): // The minimum and maximum are not stored.
		default:
			p.readCommon(c)
		}
	}
	// The series depend on whether there is a sum, and on the number of counts.
	p.key = append(p.key, byte(len(p.values)))
	p.key = binary.LittleEndian.AppendUint32(p.key, uint32(len(counts)))

	p.bounds = p.bounds[:min(len(p.bounds), len(counts), maxKeyBytes)]
	p.values = append(p.values, count)
	var below uint64
	for i := range len(p.bounds) / 8 {
		below += binary.LittleEndian.Uint64(counts[8*i:])
		p.values = append(p.values, float64(below))
	}
	p.values = append(p.values, count)
}

// packed returns a list of eight-byte numbers. It must come whole, with no earlier part.
func (p *rawPoint) packed(c *cursor, earlier []byte) []byte {
	if c.Kind != wire.Bytes || len(c.Bytes)%8 != 0 || len(earlier) > 0 {
		p.isUnusual = true
		return nil
	}
	return c.Bytes
}

// exemplarsOf returns those of the exemplars left that go with one of the point's values.
// They are the first ones: the translator takes a histogram's to be in the order of its buckets.
func (p *rawPoint) exemplarsOf(value int, left []exemplar.Exemplar) []exemplar.Exemplar {
	last := len(p.values) - 1
	if value == last {
		return left
	}
	bucket := value - (last - len(p.bounds)/8)
	if bucket < 0 {
		return nil
	}
	bound := math.Float64frombits(binary.LittleEndian.Uint64(p.bounds[8*bucket:]))
	for i, e := range left {
		if e.Value > bound {
			return left[:i]
		}
	}
	return left
}

func (p *rawPoint) readSummary(c *cursor) {
	const sum, count = 0, 1
	p.values = append(p.values, 0, 0)
	for c.next() {
		switch {
		case c.is(4, wire.Fixed64):
			p.values[count] = float64(c.Value)
		case c.is(5, wire.Fixed64):
			p.values[sum] = math.Float64frombits(c.Value)
		case c.is(6, wire.Bytes) && len(p.key) < maxKeyBytes:
			p.readQuantile(c.Bytes)
		case c.is(8, wire.Varint):
			p.readFlags(c)
		default:
			p.readCommon(c)
		}
	}
}

func (p *rawPoint) readQuantile(message []byte) {
	var quantile, v uint64
	c := cursor{rest: message}
	for c.next() {
		switch {
		case c.is(1, wire.Fixed64):
			quantile = c.Value
		case c.is(2, wire.Fixed64):
			v = c.Value
		default:
			p.isUnusual = true
		}
	}
	if c.err != nil {
		p.isUnusual = true
	}
	// No field begins with 0, so none can be taken for a quantile.
	p.key = binary.LittleEndian.AppendUint64(append(p.key, 0), quantile)
	p.values = append(p.values, math.Float64frombits(v))
}

// readExemplar leaves one with attributes of its own to the translator.
func (p *rawPoint) readExemplar(message []byte) {
	var (
		trace    pcommon.TraceID
		span     pcommon.SpanID
		at       pcommon.Timestamp
		v        float64
		hasValue bool
	)
	c := cursor{rest: message}
	for c.next() {
		switch {
		case c.is(2, wire.Fixed64):
			at = pcommon.Timestamp(c.Value)
		case c.is(3, wire.Fixed64):
			v = math.Float64frombits(c.Value)
			hasValue = true
		case c.is(6, wire.Fixed64):
			v = float64(int64(c.Value))
			hasValue = true
		case c.is(4, wire.Bytes) && isID(c.Bytes, span[:]):
			span = pcommon.SpanID{}
			copy(span[:], c.Bytes)
		case c.is(5, wire.Bytes) && isID(c.Bytes, trace[:]):
			trace = pcommon.TraceID{}
			copy(trace[:], c.Bytes)
		default:
			p.isUnusual = true
		}
	}
	if c.err != nil || p.isUnusual || !hasValue || len(p.exemplars) == maxExemplars {
		p.isUnusual = true
		return
	}
	p.exemplars = append(p.exemplars, traceExemplar(trace, span, at, v))
}

func isID(sent, id []byte) bool { return len(sent) == 0 || len(sent) == len(id) }
