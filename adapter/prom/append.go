package prom

import (
	"context"
	"fmt"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/histogram"
	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/prompb"
	promstorage "github.com/prometheus/prometheus/storage"

	"github.com/promtsd/promtsd/adapter/ingest"
	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/metadata"
)

// Appender is Prometheus's AppenderV2 over one request to the append path, for
// code of Prometheus's that produces samples. Refusals are reported by Commit.
type Appender struct {
	ctx        context.Context
	request    *ingest.Request
	maxEntries int
	overflowed bool
	described  metadata.Metadata
}

// NewAppender returns an appender that owns request, which must be of a labels dialect.
func NewAppender(ctx context.Context, request *ingest.Request) *Appender {
	request.ChargeTo(ctx)
	return &Appender{ctx: ctx, request: request, maxEntries: maxEntries}
}

// Append adds a sample with its exemplars and metadata. The start timestamp is not stored.
func (a *Appender) Append(_ promstorage.SeriesRef, series labels.Labels, _, t int64, v float64,
	h *histogram.Histogram, fh *histogram.FloatHistogram, options promstorage.AppendV2Options,
) (promstorage.SeriesRef, error) {
	if a.request.Len() >= a.maxEntries {
		a.overflowed = true
		return 0, errTooManyEntries
	}
	point := format.Point{T: t, Kind: format.Histogram}
	var blob []byte
	var invalid error
	switch {
	case h != nil:
		blob, invalid = ingest.HistogramBlob(h.Copy())
	case fh != nil:
		blob, invalid = ingest.FloatHistogramBlob(fh.Copy())
	default:
		point = format.FloatPoint(t, v)
	}
	a.add(series, point, blob, invalid)

	for _, e := range options.Exemplars {
		if !e.HasTs || e.Ts == 0 {
			e.Ts = t
		}
		blob, invalid := ingest.ExemplarBlob(prompb.FromLabels(e.Labels, nil), e.Value)
		a.add(series, format.Point{T: e.Ts, Kind: format.Exemplar}, blob, invalid)
	}

	m := options.Metadata
	metadata := metadata.Metadata{Family: options.MetricFamilyName, Type: string(m.Type), Help: m.Help, Unit: m.Unit}
	if metadata.Family != "" && metadata != a.described && !m.IsEmpty() {
		a.described = metadata
		a.request.AddMetadata(metadata)
	}
	return 0, nil
}

func (a *Appender) add(series labels.Labels, p format.Point, blob []byte, invalid error) {
	if invalid != nil {
		a.request.Refuse(invalidSample(series.Get(model.MetricNameLabel), invalid))
		return
	}
	a.request.AddLabels(series, p, blob)
}

// Commit stores what is valid. Its error carries the status to answer with.
func (a *Appender) Commit() error {
	if a.overflowed {
		a.request.Discard()
		return tooLarge("the request comes to more than %d samples", a.maxEntries)
	}
	_, err := commit(a.ctx, a.request)
	return err
}

// Rollback stores nothing.
func (a *Appender) Rollback() error {
	a.request.Discard()
	return nil
}

// commit stores a request, and turns its refusals into a 400.
func commit(ctx context.Context, request *ingest.Request) (ingest.Result, error) {
	result, err := request.Commit(ctx)
	if err != nil {
		return ingest.Result{}, fmt.Errorf("storing the samples: %w", err)
	}
	if err := result.Err(); err != nil {
		return result, badRequest("%v", err)
	}
	return result, nil
}
