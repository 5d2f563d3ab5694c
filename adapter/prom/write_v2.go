package prom

import (
	"encoding/binary"
	"errors"
	"fmt"
	"strings"

	"github.com/gogo/protobuf/proto"
	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/prompb"
	writev2 "github.com/prometheus/prometheus/prompb/io/prometheus/write/v2"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/promtsd/promtsd/adapter/httpio"
	"github.com/promtsd/promtsd/adapter/ingest"
	"github.com/promtsd/promtsd/internal/wire"
	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/metadata"
)

// The fields of a 2.0 Request, of its TimeSeries, and of a Metadata message.
const (
	symbolV2 = 4
	seriesV2 = 5

	refsV2      = 1
	sampleV2    = 2
	histogramV2 = 3
	exemplarV2  = 4
	metadataV2  = 5

	metricTypeV2 = 1
	helpV2       = 3
	unitV2       = 4
)

var (
	requestShapeV2 = wire.Shape{symbolV2: wire.Bytes, seriesV2: wire.Bytes}
	seriesShapeV2  = wire.Shape{
		refsV2:      wire.Any, // They may be packed or not.
		sampleV2:    wire.Bytes,
		histogramV2: wire.Bytes,
		exemplarV2:  wire.Bytes,
		metadataV2:  wire.Bytes,
	}
	metadataShapeV2 = wire.Shape{metricTypeV2: wire.Varint, helpV2: wire.Varint, unitV2: wire.Varint}
)

var (
	errTooManySymbols = httpio.TooLarge("the request holds more than %d symbols", maxSymbols)
	errExpandsTooFar  = httpio.TooLarge("the request's labels come to more than %d bytes", maxExpandedBytes)
)

// symbol is an entry of the request's symbol table.
type symbol struct {
	text []byte
	// described is the metadata last seen for the metric of this name. Every
	// series repeats its metric's, and only a change is passed on.
	described description
}

// description is a Metadata message.
type description struct{ metricType, help, unit uint32 }

func (d *decoder) requestV2(body []byte) error {
	d.hasStarts = true
	// The symbols may come after the series that refer to them.
	err := requestShapeV2.Each(body, func(f wire.Field) error {
		switch f.Number {
		case symbolV2:
			if len(d.symbols) == cap(d.symbols) && len(d.symbols) < maxSymbols {
				if err := d.growSymbols(); err != nil {
					return err
				}
			}
			d.symbols = append(d.symbols, symbol{text: f.Bytes})
			if len(d.symbols) > maxSymbols {
				return errTooManySymbols
			}
		case seriesV1, metadataV1:
			return errors.New("it is a 1.0 request, whose Content-Type must not name " + messageV2)
		}
		return nil
	})
	if err != nil {
		return err
	}
	if len(d.symbols) > 0 && len(d.symbols[0].text) > 0 {
		return errors.New("the first symbol must be the empty string")
	}
	return requestShapeV2.Each(body, func(f wire.Field) error {
		if f.Number != seriesV2 {
			return nil
		}
		return d.seriesV2(f.Bytes)
	})
}

// seriesV2 adds the entries of a TimeSeries. Its key is its names and values
// spelled out, since a reference means something else in the next request.
func (d *decoder) seriesV2(series []byte) error {
	d.refs = d.refs[:0]
	if refs, sample, metadata, ok := cutUsualV2(series); ok {
		return d.usualV2(refs, sample, metadata)
	}
	var metadata description
	native := false
	err := seriesShapeV2.Each(series, func(f wire.Field) error {
		switch {
		case f.Number == refsV2 && f.Kind == wire.Bytes:
			return d.readRefs(f.Bytes)
		case f.Number == refsV2 && f.Kind == wire.Varint:
			d.refs = append(d.refs, uint32(f.Value))
		case f.Number == refsV2:
			return errors.New("the label references have the wrong wire type")
		case f.Number == metadataV2:
			return metadata.read(f.Bytes)
		case f.Number == histogramV2:
			native = true
		}
		return nil
	})
	if err != nil {
		return err
	}
	key, err := d.keyV2(metadata, native)
	if err != nil {
		return err
	}
	return seriesShapeV2.Each(series, func(f wire.Field) error {
		switch f.Number {
		case sampleV2:
			return d.sample(key, f.Bytes)
		case histogramV2:
			return d.histogram(key, ingest.ParseLabelsKey, f.Bytes)
		case exemplarV2:
			return d.exemplarV2(key, f.Bytes)
		}
		return nil
	})
}

// cutUsualV2 takes apart a series of the form that Prometheus sends: packed
// references, one sample, and metadata, which may be empty.
func cutUsualV2(series []byte) (refs, sample, metadata []byte, ok bool) {
	refs, series, ok = wire.Cut(series, wire.BytesTag(refsV2))
	if !ok {
		return nil, nil, nil, false
	}
	sample, series, ok = wire.Cut(series, wire.BytesTag(sampleV2))
	if !ok {
		return nil, nil, nil, false
	}
	metadata, series, _ = wire.Cut(series, wire.BytesTag(metadataV2))
	// Cut does not take an empty field at the very end.
	endsInEmptyMetadata := len(series) == 2 && series[0] == wire.BytesTag(metadataV2) && series[1] == 0
	return refs, sample, metadata, len(series) == 0 || endsInEmptyMetadata
}

func (d *decoder) usualV2(refs, sample, metadata []byte) error {
	var described description
	if err := d.readRefs(refs); err != nil {
		return err
	}
	if err := described.read(metadata); err != nil {
		return err
	}
	key, err := d.keyV2(described, false)
	if err != nil {
		return err
	}
	return d.sample(key, sample)
}

func (d *decoder) readRefs(packed []byte) error {
	for len(packed) > 0 {
		ref := uint64(packed[0])
		n := 1
		if ref >= 0x80 {
			ref, n = protowire.ConsumeVarint(packed)
			if n < 0 {
				return wire.ErrTruncated
			}
		}
		d.refs = append(d.refs, uint32(ref))
		packed = packed[n:]
	}
	return nil
}

func (m *description) read(message []byte) error {
	return metadataShapeV2.Each(message, func(f wire.Field) error {
		switch f.Number {
		case metricTypeV2:
			m.metricType = uint32(f.Value)
		case helpV2:
			m.help = uint32(f.Value)
		case unitV2:
			m.unit = uint32(f.Value)
		}
		return nil
	})
}

func (d *decoder) checkRefs(refs ...uint32) error {
	if len(refs)%2 != 0 {
		return fmt.Errorf("an odd number of label references, %d", len(refs))
	}
	for _, ref := range refs {
		if int(ref) >= len(d.symbols) {
			return fmt.Errorf("reference %d is outside the table of %d symbols", ref, len(d.symbols))
		}
	}
	return nil
}

// symbolText borrows the text of a reference that checkRefs has passed.
func (d *decoder) symbolText(ref uint32) string { return ingest.Borrow(d.symbols[ref].text) }

// keyV2 spells out d.refs as a labels key, and passes on the series' metadata.
func (d *decoder) keyV2(metadata description, native bool) ([]byte, error) {
	if err := d.checkRefs(d.refs...); err != nil {
		return nil, err
	}
	keys := d.keys
	for _, ref := range d.refs {
		text := d.symbolText(ref)
		if cap(keys)-len(keys) < len(text)+binary.MaxVarintLen32 {
			var err error
			keys, err = d.growKeys(keys[len(d.keys):], len(text))
			if err != nil {
				return nil, err
			}
		}
		keys = ingest.AppendKeyText(keys, text)
	}
	key := keys[len(d.keys):]
	d.keys = keys
	if metadata == (description{}) {
		return key, nil
	}
	return key, d.describe(metadata, native)
}

func (d *decoder) describe(sent description, native bool) error {
	for i := 0; i < len(d.refs); i += 2 {
		name := &d.symbols[d.refs[i+1]]
		if d.symbolText(d.refs[i]) != model.MetricNameLabel || name.described == sent {
			continue
		}
		if err := d.checkRefs(sent.help, sent.unit); err != nil {
			return err
		}
		name.described = sent
		m := metadata.Metadata{
			Family: ingest.Borrow(name.text),
			Type:   typeName(prompb.MetricMetadata_MetricType(sent.metricType)),
			Help:   d.symbolText(sent.help),
			Unit:   d.symbolText(sent.unit),
		}
		if !native {
			m.Family = familyOf(m.Family, m.Type)
		}
		d.sink.AddMetadata(m)
	}
	return nil
}

// familyOf returns the family of a float series, which is what metadata is
// filed under.
func familyOf(name, metricType string) string {
	if metricType != "histogram" && metricType != "gaugehistogram" && metricType != "summary" {
		return name
	}
	for _, suffix := range [...]string{"_bucket", "_sum", "_count", "_gsum", "_gcount"} {
		if family, ok := strings.CutSuffix(name, suffix); ok {
			return family
		}
	}
	return name
}

func (d *decoder) exemplarV2(key, message []byte) error {
	var sent writev2.Exemplar
	if err := proto.Unmarshal(message, &sent); err != nil {
		return err
	}
	if err := d.checkRefs(sent.LabelsRefs...); err != nil {
		return err
	}
	e := prompb.Exemplar{Value: sent.Value, Timestamp: sent.Timestamp}
	size := 0
	for i := 0; i < len(sent.LabelsRefs); i += 2 {
		label := prompb.Label{Name: d.symbolText(sent.LabelsRefs[i]), Value: d.symbolText(sent.LabelsRefs[i+1])}
		size += 2 + label.Size()
		if size > format.MaxBlobBytes {
			return d.addBlob(key, ingest.ParseLabelsKey, format.Point{}, nil, errBlobTooLarge)
		}
		e.Labels = append(e.Labels, label)
	}
	d.exemplarBytes += size
	if d.exemplarBytes > maxExpandedBytes {
		return errExpandsTooFar
	}
	return d.exemplar(key, ingest.ParseLabelsKey, e)
}
