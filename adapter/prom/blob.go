package prom

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/gogo/protobuf/proto"
	"github.com/prometheus/prometheus/model/histogram"
	"github.com/prometheus/prometheus/prompb"

	"github.com/promtsd/promtsd/adapter/guard"
	"github.com/promtsd/promtsd/storage/format"
)

var errBlobTooLarge = fmt.Errorf("a histogram or an exemplar is larger than %d bytes", format.MaxBlobBytes)

func invalidSample(metric string, cause error) *guard.Refusal {
	return &guard.Refusal{Reason: guard.InvalidSample, Metric: metric, Message: fmt.Sprintf("%s: metric %.200q: %v", guard.InvalidSample, metric, cause)}
}

// histogram adds a Histogram message. That of 2.0 is the one of 1.0 with a
// start timestamp, which is not stored.
func (d *decoder) histogram(key []byte, parse keyParser, message []byte) error {
	if len(message) > format.MaxBlobBytes {
		return d.addBlob(key, parse, format.Point{}, nil, errBlobTooLarge)
	}
	var sent prompb.Histogram
	if err := proto.Unmarshal(message, &sent); err != nil {
		return err
	}
	var blob []byte
	var invalid error
	switch {
	case sent.ResetHint < prompb.Histogram_UNKNOWN || sent.ResetHint > prompb.Histogram_GAUGE:
		invalid = fmt.Errorf("unknown histogram reset hint %d", sent.ResetHint)
	case sent.IsFloatHistogram():
		blob, invalid = floatHistogramBlob(sent.ToFloatHistogram())
	default:
		blob, invalid = histogramBlob(sent.ToIntHistogram())
	}
	return d.addBlob(key, parse, format.Point{T: sent.Timestamp, Kind: format.Histogram}, blob, invalid)
}

func (d *decoder) exemplar(key []byte, parse keyParser, e prompb.Exemplar) error {
	blob, invalid := exemplarBlob(e.Labels, e.Value)
	return d.addBlob(key, parse, format.Point{T: e.Timestamp, Kind: format.Exemplar}, blob, invalid)
}

// tooFine reports a resolution that is legal to send but that no reader knows.
// Such a histogram's buckets are merged, as Prometheus merges them.
func tooFine(schema int32) bool {
	return schema > histogram.ExponentialSchemaMax && schema <= histogram.ExponentialSchemaMaxReserved
}

// histogramBlob validates a histogram, which it may change, and returns its stored form.
func histogramBlob(h *histogram.Histogram) ([]byte, error) {
	if tooFine(h.Schema) {
		if err := h.ReduceResolution(histogram.ExponentialSchemaMax); err != nil {
			return nil, err
		}
	}
	if err := h.Validate(); err != nil {
		return nil, err
	}
	stored := prompb.FromIntHistogram(0, h)
	return stored.Marshal()
}

// floatHistogramBlob is histogramBlob for float counts.
func floatHistogramBlob(h *histogram.FloatHistogram) ([]byte, error) {
	if tooFine(h.Schema) {
		if err := h.ReduceResolution(histogram.ExponentialSchemaMax); err != nil {
			return nil, err
		}
	}
	if err := h.Validate(); err != nil {
		return nil, err
	}
	stored := prompb.FromFloatHistogram(0, h)
	return stored.Marshal()
}

// exemplarBlob returns an exemplar's stored form. The labels are sorted, so
// that one sent twice is stored once.
func exemplarBlob(sent []prompb.Label, value float64) ([]byte, error) {
	stored := prompb.Exemplar{Value: value}
	for _, label := range sent {
		if label.Name == "" || !utf8.ValidString(label.Name) || !utf8.ValidString(label.Value) {
			return nil, errors.New("an exemplar's label has no name or is not valid UTF-8")
		}
		if label.Value != "" {
			stored.Labels = append(stored.Labels, prompb.Label{Name: label.Name, Value: label.Value})
		}
	}
	slices.SortFunc(stored.Labels, func(a, b prompb.Label) int { return strings.Compare(a.Name, b.Name) })
	for i := 1; i < len(stored.Labels); i++ {
		if name := stored.Labels[i].Name; name == stored.Labels[i-1].Name {
			return nil, fmt.Errorf("an exemplar has the label %.200q twice", name)
		}
	}
	return stored.Marshal()
}
