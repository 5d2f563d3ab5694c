package otlp

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/prometheus/prometheus/model/histogram"
	"github.com/prometheus/prometheus/model/labels"
	promstorage "github.com/prometheus/prometheus/storage"
	"github.com/prometheus/prometheus/storage/remote/otlptranslator/prometheusremotewrite"

	"github.com/promtsd/promtsd/adapter/guard"
	"github.com/promtsd/promtsd/adapter/httpio"
	"github.com/promtsd/promtsd/adapter/ingest"
)

func (h *Handler) settings() prometheusremotewrite.Settings {
	block := h.options.Config()
	settings := prometheusremotewrite.Settings{
		AddMetricSuffixes:                    block.TranslationStrategy.ShouldAddSuffixes(),
		AllowUTF8:                            !block.TranslationStrategy.ShouldEscape(),
		PromoteResourceAttributes:            prometheusremotewrite.NewPromoteResourceAttributes(block),
		KeepIdentifyingResourceAttributes:    block.KeepIdentifyingResourceAttributes,
		ConvertHistogramsToNHCB:              block.ConvertHistogramsToNHCB,
		PromoteScopeMetadata:                 block.PromoteScopeMetadata,
		LabelNameUnderscoreSanitization:      block.LabelNameUnderscoreSanitization,
		LabelNamePreserveMultipleUnderscores: block.LabelNamePreserveMultipleUnderscores,
	}
	if h.options.Lookback != nil {
		// target_info is repeated twice in this time, so a tiny one would flood the request.
		settings.LookbackDelta = max(h.options.Lookback().Delta, time.Minute)
	}
	return settings
}

// translation is one pass of Prometheus's translator over a batch. It knows the
// point behind each entry, so that refusals can be counted in points.
type translation struct {
	*ingest.Appender
	ctx context.Context
	// request is the one that the appender fills.
	request *ingest.Request
	batch   *batch
	// pointOf is 0 for an entry that is no point's value, such as an exemplar or target_info.
	pointOf []int32
	// These are indexed by a point's number.
	translated []bool
	streams    []string

	firstPoint map[uint64]int32 // by series
	written    map[seriesInstant]pointValue
	// colliding holds the streams that share a series with another.
	colliding map[string]bool
}

type seriesInstant struct {
	series uint64
	t      int64
}

type pointValue struct {
	point       int32
	bits, count uint64
}

// translate fills a request with a batch's samples and refusals.
func translate(ctx context.Context, begin func() *ingest.Request, b *batch, limit int) *translation {
	t := newTranslation(ctx, begin(), b, limit)
	t.run()
	if len(t.colliding) == 0 || t.Overflowed() {
		return t
	}
	t.request.Discard()
	t.separateStreams()
	t = newTranslation(ctx, begin(), b, limit)
	t.run()
	return t
}

func newTranslation(ctx context.Context, request *ingest.Request, b *batch, limit int) *translation {
	appender := ingest.NewAppender(ctx, request)
	appender.SetMaxEntries(limit)
	count := len(b.points)
	return &translation{
		Appender:   appender,
		ctx:        ctx,
		request:    request,
		batch:      b,
		translated: make([]bool, count+1),
		streams:    make([]string, count+1),
		firstPoint: make(map[uint64]int32, count),
		written:    make(map[seriesInstant]pointValue, count),
		colliding:  map[string]bool{},
	}
}

func (t *translation) run() {
	for _, refusal := range t.batch.removed {
		t.refuse(0, refusal)
	}
	err := t.convert()
	for _, refusal := range t.batch.warnings {
		t.refuse(0, refusal)
	}
	fault := "the translator passed over a point"
	if err != nil {
		fault = fmt.Sprintf("%.300v", err)
	}
	explained := false
	for i, point := range t.batch.points {
		if !t.translated[i+1] {
			t.refuse(int32(i+1), t.batch.refusal(guard.InvalidLabels, point.source, fault))
			explained = true
		}
	}
	if err != nil && !explained {
		message := fmt.Sprintf("%s: a part of an OTLP request is refused: %s", guard.InvalidLabels, fault)
		t.refuse(0, &guard.Refusal{Reason: guard.InvalidLabels, Message: message})
	}
}

func (t *translation) convert() (err error) {
	defer func() {
		// Prometheus's labels panic on a string over 16 MiB.
		cause := recover()
		if cause != nil {
			err = fmt.Errorf("the translation stopped: %v", cause)
		}
	}()
	_, err = prometheusremotewrite.NewPrometheusConverter(t).FromMetrics(t.ctx, t.batch.metrics, t.batch.settings)
	return err
}

func (t *translation) refuse(point int32, refusal *guard.Refusal) {
	t.request.Refuse(refusal)
	t.attribute(point)
}

// attribute gives the first new entry to a point. Any others are its exemplars.
func (t *translation) attribute(point int32) {
	for len(t.pointOf) < t.request.Len() {
		t.pointOf = append(t.pointOf, point)
		point = 0
	}
}

// Append takes a point's number in place of its start time.
func (t *translation) Append(_ promstorage.SeriesRef, series labels.Labels, number, at int64, v float64,
	h *histogram.Histogram, fh *histogram.FloatHistogram, options promstorage.AppendV2Options,
) (promstorage.SeriesRef, error) {
	point := int32(number)
	if point > 0 {
		value := pointValue{point: point, bits: math.Float64bits(v)}
		if h != nil {
			value = pointValue{point: point, bits: math.Float64bits(h.Sum), count: h.Count}
		}
		t.translated[point] = true
		t.noteCollisions(seriesInstant{series.Hash(), at}, value)
		if len(options.Exemplars) == 0 {
			options.Exemplars = t.batch.points[point-1].exemplars
		}
	}
	_, err := t.Appender.Append(0, series, 0, at, v, h, fh, options)
	t.attribute(point)
	return 0, err
}

// noteCollisions notices two streams in one series, and a value that replaces another.
func (t *translation) noteCollisions(at seriesInstant, value pointValue) {
	first, taken := t.firstPoint[at.series]
	if !taken {
		t.firstPoint[at.series] = value.point
	} else if t.streamOf(first) != t.streamOf(value.point) {
		t.colliding[t.streamOf(first)] = true
		t.colliding[t.streamOf(value.point)] = true
	}
	old, replaced := t.written[at]
	t.written[at] = value
	differs := old.bits != value.bits || old.count != value.count
	if replaced && differs {
		const fault = "a later point of the request has the same labels and millisecond, and replaces this one"
		t.refuse(old.point, t.batch.refusal(guard.DuplicateSample, t.batch.points[old.point-1].source, fault))
	}
}

func (t *translation) streamOf(number int32) string {
	if t.streams[number] == "" {
		point := t.batch.points[number-1]
		t.streams[number] = point.source.streamOf(point.attributes)
	}
	return t.streams[number]
}

// separateStreams labels every stream of a collision, so that their order does not matter.
func (t *translation) separateStreams() {
	for i, point := range t.batch.points {
		stream := t.streamOf(int32(i + 1))
		if !t.colliding[stream] {
			continue
		}
		point.attributes.PutStr(streamLabel, stream)
		if attributeText(point.attributes, scopeLabel) == "" {
			point.attributes.PutStr(scopeLabel, point.source.scope.Name())
		}
	}
}

// store commits the entries. It fails with a 400 only if no point left a sample.
func (t *translation) store() (partialSuccess, error) {
	if t.ctx.Err() != nil {
		return partialSuccess{}, errors.Join(t.ctx.Err(), t.Rollback())
	}
	result, err := t.request.Commit(t.ctx)
	if err != nil {
		return partialSuccess{}, fmt.Errorf("storing the samples: %w", err)
	}
	if len(result.Refused) == 0 {
		return partialSuccess{}, nil
	}
	rejected, stored := t.tally(result.Refused)
	message := fmt.Sprintf("%d of %d data points were refused; the first fault: %s",
		rejected, len(t.batch.points)+len(t.batch.removed), result.Refused[0].Message)
	if rejected > 0 && !stored {
		return partialSuccess{}, httpio.BadRequest("%s", message)
	}
	return partialSuccess{Rejected: int64(rejected), Message: message}, nil
}

// tally counts the points that lost any sample, and reports whether any point kept one.
func (t *translation) tally(refused []ingest.Refused) (rejected int, stored bool) {
	lost := map[int32]bool{}
	for entry, point := range t.pointOf {
		isRefused := len(refused) > 0 && refused[0].Entry == entry
		if isRefused {
			refused = refused[1:]
		}
		if point > 0 && isRefused {
			lost[point] = true
		} else if point > 0 {
			stored = true
		}
	}
	return len(t.batch.removed) + len(lost), stored
}
