package ingest

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/prometheus/prometheus/model/histogram"
	"github.com/prometheus/prometheus/prompb"

	"github.com/promtsd/promtsd/adapter/guard"
)

// InvalidSample returns the refusal of a histogram or an exemplar that has no stored form.
func InvalidSample(metric string, cause error) *guard.Refusal {
	message := fmt.Sprintf("%s: metric %.200q: %v", guard.InvalidSample, metric, cause)
	return &guard.Refusal{Reason: guard.InvalidSample, Metric: metric, Message: message}
}

// SentHistogramBlob validates a histogram of either kind, and returns its stored form.
func SentHistogramBlob(sent *prompb.Histogram) ([]byte, error) {
	switch {
	case sent.ResetHint < prompb.Histogram_UNKNOWN || sent.ResetHint > prompb.Histogram_GAUGE:
		return nil, fmt.Errorf("unknown histogram reset hint %d", sent.ResetHint)
	case sent.IsFloatHistogram():
		return FloatHistogramBlob(sent.ToFloatHistogram())
	default:
		return HistogramBlob(sent.ToIntHistogram())
	}
}

// tooFine reports a resolution that is legal to send but that no reader knows.
// Such a histogram's buckets are merged, as Prometheus merges them.
func tooFine(schema int32) bool {
	return schema > histogram.ExponentialSchemaMax && schema <= histogram.ExponentialSchemaMaxReserved
}

// HistogramBlob validates a histogram, which it may change, and returns its stored form.
func HistogramBlob(h *histogram.Histogram) ([]byte, error) {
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

// FloatHistogramBlob is HistogramBlob for float counts.
func FloatHistogramBlob(h *histogram.FloatHistogram) ([]byte, error) {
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

// ExemplarBlob returns an exemplar's stored form. The labels are sorted, so
// that one sent twice is stored once.
func ExemplarBlob(sent []prompb.Label, value float64) ([]byte, error) {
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
