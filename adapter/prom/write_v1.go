package prom

import (
	"errors"
	"strings"

	"github.com/gogo/protobuf/proto"
	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/prompb"

	"github.com/promtsd/promtsd/adapter/ingest"
	"github.com/promtsd/promtsd/internal/wire"
	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/metadata"
)

// The fields of a 1.0 WriteRequest, of its TimeSeries, and of a Label.
const (
	seriesV1   = 1
	metadataV1 = 3

	labelV1     = 1
	sampleV1    = 2
	exemplarV1  = 3
	histogramV1 = 4

	labelNameV1  = 1
	labelValueV1 = 2
)

var (
	requestShapeV1 = wire.Shape{seriesV1: wire.Bytes, metadataV1: wire.Bytes}
	seriesShapeV1  = wire.Shape{labelV1: wire.Bytes, sampleV1: wire.Bytes, exemplarV1: wire.Bytes, histogramV1: wire.Bytes}
	labelShapeV1   = wire.Shape{labelNameV1: wire.Bytes, labelValueV1: wire.Bytes}
)

func (d *decoder) requestV1(body []byte) error {
	var f wire.Field
	for len(body) > 0 {
		if series, rest, ok := wire.Cut(body, wire.BytesTag(seriesV1)); ok {
			if err := d.seriesV1(series); err != nil {
				return err
			}
			body = rest
			continue
		}
		rest, err := requestShapeV1.Next(body, &f)
		if err != nil {
			return err
		}
		if err := d.requestFieldV1(f); err != nil {
			return err
		}
		body = rest
	}
	return nil
}

func (d *decoder) requestFieldV1(f wire.Field) error {
	switch f.Number {
	case seriesV1:
		return d.seriesV1(f.Bytes)
	case metadataV1:
		var m prompb.MetricMetadata
		if err := proto.Unmarshal(f.Bytes, &m); err != nil {
			return err
		}
		if m.MetricFamilyName != "" {
			d.sink.AddMetadata(metadata.Metadata{Family: m.MetricFamilyName, Type: typeName(m.Type), Help: m.Help, Unit: m.Unit})
		}
		return d.count()
	case symbolV2, seriesV2:
		// Skipped as unknown fields, they would be acknowledged and lost.
		return errors.New("it is a 2.0 request, which needs proto=" + messageV2 + " in its Content-Type")
	}
	return nil
}

// seriesV1 adds the entries of a TimeSeries. Its key is the bytes of its label
// fields, which are not looked into unless the series is a new one.
func (d *decoder) seriesV1(series []byte) error {
	rest := series
	for ok := true; ok; {
		_, rest, ok = wire.Cut(rest, wire.BytesTag(labelV1))
	}
	key := series[:len(series)-len(rest)]
	if sample, tail, ok := wire.Cut(rest, wire.BytesTag(sampleV1)); ok && len(tail) == 0 {
		return d.sample(key, sample)
	}

	key, err := d.withLaterLabels(key, rest)
	if err != nil {
		return err
	}
	return seriesShapeV1.Each(rest, func(f wire.Field) error {
		switch f.Number {
		case sampleV1:
			return d.sample(key, f.Bytes)
		case histogramV1:
			return d.histogram(key, parseKeyV1, f.Bytes)
		case exemplarV1:
			var e prompb.Exemplar
			if len(f.Bytes) > format.MaxBlobBytes {
				return d.addBlob(key, parseKeyV1, format.Point{}, nil, errBlobTooLarge)
			}
			if err := proto.Unmarshal(f.Bytes, &e); err != nil {
				return err
			}
			return d.exemplar(key, parseKeyV1, e)
		}
		return nil
	})
}

// withLaterLabels completes a key with the labels that follow other fields.
func (d *decoder) withLaterLabels(key, rest []byte) ([]byte, error) {
	start := len(d.keys)
	oldCapacity := cap(d.keys)
	err := seriesShapeV1.Each(rest, func(f wire.Field) error {
		if f.Number == labelV1 {
			d.keys = wire.Append(d.keys, labelV1, f.Bytes)
		}
		return nil
	})
	if len(d.keys) == start {
		return key, err
	}
	d.keys = append(d.keys, key...)
	// Earlier keys keep the old buffer alive.
	if err == nil && cap(d.keys) != oldCapacity {
		err = d.account.Charge(cap(d.keys))
	}
	return d.keys[start:], err
}

// parseKeyV1 reads the label fields of a TimeSeries.
func parseKeyV1(key []byte, b ingest.LabelAdder) error {
	// Labels of the usual form are cut quickly. The general walk takes over at the first that is not.
	for len(key) > 0 {
		label, rest, isLabel := wire.Cut(key, wire.BytesTag(labelV1))
		name, label, hasName := wire.Cut(label, wire.BytesTag(labelNameV1))
		value, label, hasValue := wire.Cut(label, wire.BytesTag(labelValueV1))
		if !isLabel || !hasName || !hasValue || len(label) > 0 {
			break
		}
		b.Add(ingest.Borrow(name), ingest.Borrow(value))
		key = rest
	}
	return seriesShapeV1.Each(key, func(label wire.Field) error {
		var name, value []byte
		err := labelShapeV1.Each(label.Bytes, func(f wire.Field) error {
			switch f.Number {
			case labelNameV1:
				name = f.Bytes
			case labelValueV1:
				value = f.Bytes
			}
			return nil
		})
		b.Add(ingest.Borrow(name), ingest.Borrow(value))
		return err
	})
}

// keyParser turns the key of a series into its labels.
type keyParser ingest.Parser

// metric names a series in a refusal.
func (parse keyParser) metric(key []byte) string {
	var b labels.ScratchBuilder
	const enough = 16 << 10 // Each of a series' entries may be refused: keep that cheap.
	if len(key) > enough || parse(key, &b) != nil {
		return ""
	}
	b.Sort()
	return strings.Clone(b.Labels().Get(model.MetricNameLabel))
}

// typeName spells a metric type, of either version, as the HTTP API does.
func typeName(t prompb.MetricMetadata_MetricType) string {
	names := [...]string{"unknown", "counter", "gauge", "histogram", "gaugehistogram", "summary", "info", "stateset"}
	if t < 0 || int(t) >= len(names) {
		t = prompb.MetricMetadata_UNKNOWN
	}
	return names[t]
}
