package otlp

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/prometheus/prometheus/config"
	"github.com/prometheus/prometheus/model/histogram"
	"github.com/prometheus/prometheus/model/labels"
	promstorage "github.com/prometheus/prometheus/storage"
	"github.com/prometheus/prometheus/storage/remote/otlptranslator/prometheusremotewrite"

	"github.com/promtsd/promtsd/adapter/guard"
	"github.com/promtsd/promtsd/adapter/ingest"
)

func settingsOf(block config.OTLPConfig, lookback time.Duration) prometheusremotewrite.Settings {
	return prometheusremotewrite.Settings{
		AddMetricSuffixes:                    block.TranslationStrategy.ShouldAddSuffixes(),
		AllowUTF8:                            !block.TranslationStrategy.ShouldEscape(),
		PromoteResourceAttributes:            prometheusremotewrite.NewPromoteResourceAttributes(block),
		KeepIdentifyingResourceAttributes:    block.KeepIdentifyingResourceAttributes,
		ConvertHistogramsToNHCB:              block.ConvertHistogramsToNHCB,
		PromoteScopeMetadata:                 block.PromoteScopeMetadata,
		LabelNameUnderscoreSanitization:      block.LabelNameUnderscoreSanitization,
		LabelNamePreserveMultipleUnderscores: block.LabelNamePreserveMultipleUnderscores,
		LookbackDelta:                        lookback,
	}
}

// translation is one pass of Prometheus's translator over a batch.
type translation struct {
	*ingest.Appender
	filling
	batch *batch
	// faulty reports a refusal, or streams that had to be told apart.
	faulty bool
	// These are indexed by a point's number.
	translated []bool
	streams    []string

	firstPoint map[uint64]int32 // by series
	written    map[seriesInstant]sample
	// colliding holds the streams that share a series with another.
	colliding map[string]bool
}

type seriesInstant struct {
	series uint64
	t      int64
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
	t.faulty = true
	t.run()
	return t
}

func newTranslation(ctx context.Context, request *ingest.Request, b *batch, limit int) *translation {
	appender := ingest.NewAppender(ctx, request)
	appender.SetMaxEntries(limit)
	count := len(b.points)
	return &translation{
		Appender:   appender,
		filling:    filling{ctx: ctx, request: request, points: count, removed: len(b.removed)},
		batch:      b,
		translated: make([]bool, count+1),
		streams:    make([]string, count+1),
		firstPoint: make(map[uint64]int32, count),
		written:    make(map[seriesInstant]sample, count),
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

// isFaultless reports that every point was translated, and that no two streams met in a series.
func (t *translation) isFaultless() bool {
	return !t.faulty && len(t.colliding) == 0 && !t.Overflowed() && t.request.MemoryErr() == nil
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
	t.faulty = true
	t.request.Refuse(refusal)
	t.attribute(point)
}

// Append takes a point's number in place of its start time.
func (t *translation) Append(_ promstorage.SeriesRef, series labels.Labels, number, at int64, v float64,
	h *histogram.Histogram, _ *histogram.FloatHistogram, options promstorage.AppendV2Options,
) (promstorage.SeriesRef, error) {
	s := sample{point: int32(number), v: v, h: h}
	if s.point > 0 {
		point := &t.batch.points[s.point-1]
		s.setStart(startOf(point.source.temporality, point.start, at))
		t.translated[s.point] = true
		point.source.metadata = ingest.MetadataOf(options)
		if len(options.Exemplars) == 0 {
			options.Exemplars = point.exemplars
		}
		instant := seriesInstant{series.Hash(), at}
		t.noteStream(instant.series, s.point)
		var err error
		s, err = t.settle(instant, s)
		if err != nil {
			t.refuse(s.point, t.batch.refusal(guard.InvalidSample, point.source, err.Error()))
			return 0, nil
		}
	}
	err := t.AppendWithStart(series, s.start, at, s.v, s.h, s.sum, options)
	t.attribute(s.point)
	return 0, cmp.Or(err, t.request.MemoryErr())
}

// noteStream notices two streams in one series.
func (t *translation) noteStream(series uint64, point int32) {
	first, taken := t.firstPoint[series]
	if !taken {
		t.firstPoint[series] = point
	} else if t.streamOf(first) != t.streamOf(point) {
		t.colliding[t.streamOf(first)] = true
		t.colliding[t.streamOf(point)] = true
	}
}

// settle returns what to write for a sample, given what the request already has for its instant.
// The later entry wins in storage, so a delta carries the sum of those before it.
func (t *translation) settle(at seriesInstant, s sample) (sample, error) {
	if s.h != nil && s.start.IsDelta() {
		// A bad histogram must not spoil a sum.
		if err := s.h.Validate(); err != nil {
			return s, err
		}
	}
	old, taken := t.written[at]
	switch {
	case !taken:
	case old.point != s.point && old.addsTo(s):
		var err error
		s, err = s.plus(old)
		if err != nil {
			return s, err
		}
	case old.differsFrom(s):
		const fault = "a later point of the request has the same labels and millisecond, and replaces this one"
		t.refuse(old.point, t.batch.refusal(guard.DuplicateSample, t.batch.points[old.point-1].source, fault))
	}
	t.written[at] = s
	return s, nil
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
