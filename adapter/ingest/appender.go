package ingest

import (
	"context"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/histogram"
	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/prompb"
	promstorage "github.com/prometheus/prometheus/storage"

	"github.com/promtsd/promtsd/adapter/httpio"
	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/metadata"
)

// MaxEntries bounds a request's samples, histograms and exemplars. A body of the largest
// size holds under two million real ones, so this stops only one that is made to expand in memory.
const MaxEntries = 4 << 20

// ErrTooManyEntries reports a request that is past MaxEntries. It carries the status to answer with.
var ErrTooManyEntries = httpio.TooLarge("the request holds more than %d samples, histograms and exemplars", MaxEntries)

// Appender is Prometheus's AppenderV2 over one request, for code of Prometheus's that
// produces samples. Refusals are reported by Commit.
type Appender struct {
	ctx        context.Context
	request    *Request
	maxEntries int
	overflowed bool
	described  metadata.Metadata
}

// NewAppender returns an appender that owns request, which must be of a LabelsProtocol.
func NewAppender(ctx context.Context, request *Request) *Appender {
	request.ChargeTo(ctx)
	return &Appender{ctx: ctx, request: request, maxEntries: MaxEntries}
}

// SetMaxEntries replaces MaxEntries for this appender.
func (a *Appender) SetMaxEntries(maxEntries int) { a.maxEntries = maxEntries }

// Overflowed reports that Append was called past the limit. Commit then stores nothing.
func (a *Appender) Overflowed() bool { return a.overflowed }

// Append adds a sample with its exemplars and metadata.
func (a *Appender) Append(_ promstorage.SeriesRef, series labels.Labels, start, t int64, v float64,
	h *histogram.Histogram, fh *histogram.FloatHistogram, options promstorage.AppendV2Options,
) (promstorage.SeriesRef, error) {
	return 0, a.AppendWithStart(series, format.CumulativeStart(start, t), t, v, h, fh, options)
}

// AppendWithStart is Append for a sample that may be a delta.
func (a *Appender) AppendWithStart(series labels.Labels, start format.Start, t int64, v float64,
	h *histogram.Histogram, fh *histogram.FloatHistogram, options promstorage.AppendV2Options,
) error {
	if a.request.Len() >= a.maxEntries {
		a.overflowed = true
		return ErrTooManyEntries
	}
	point := format.Point{T: t, Kind: format.Histogram}
	var blob []byte
	var invalid error
	switch {
	case h != nil:
		blob, invalid = HistogramBlob(h.Copy())
	case fh != nil:
		blob, invalid = FloatHistogramBlob(fh.Copy())
	default:
		point = format.FloatPoint(t, v)
	}
	point.Start = start
	a.add(series, point, blob, invalid)

	for _, e := range options.Exemplars {
		if !e.HasTs || e.Ts == 0 {
			e.Ts = t
		}
		blob, invalid := ExemplarBlob(prompb.FromLabels(e.Labels, nil), e.Value)
		a.add(series, format.Point{T: e.Ts, Kind: format.Exemplar}, blob, invalid)
	}

	m := options.Metadata
	sent := metadata.Metadata{Family: options.MetricFamilyName, Type: string(m.Type), Help: m.Help, Unit: m.Unit}
	if sent.Family != "" && sent != a.described && !m.IsEmpty() {
		a.described = sent
		a.request.AddMetadata(sent)
	}
	return nil
}

func (a *Appender) add(series labels.Labels, p format.Point, blob []byte, invalid error) {
	if invalid != nil {
		a.request.Refuse(InvalidSample(series.Get(model.MetricNameLabel), invalid))
		return
	}
	a.request.AddLabels(series, p, blob)
}

// Commit stores what is valid. Its error carries the status to answer with.
func (a *Appender) Commit() error {
	if a.overflowed {
		a.request.Discard()
		return httpio.TooLarge("the request comes to more than %d samples", a.maxEntries)
	}
	_, err := a.request.CommitStrictly(a.ctx)
	return err
}

// Rollback stores nothing.
func (a *Appender) Rollback() error {
	a.request.Discard()
	return nil
}
