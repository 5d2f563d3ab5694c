package otlp

import (
	"context"

	"github.com/prometheus/prometheus/model/histogram"
	"github.com/prometheus/prometheus/model/labels"
	promstorage "github.com/prometheus/prometheus/storage"
	"github.com/prometheus/prometheus/storage/remote/otlptranslator/prometheusremotewrite"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/pmetric"

	"github.com/promtsd/promtsd/adapter/ingest"
)

// learner walks a request beside its translation, and puts what is new into the memo.
type learner struct {
	memo       *memo
	translated *translation
	// resource, number and entry are how far the walk has come.
	resource int
	number   int32
	entry    int
	series   []byte
}

// learn takes only a translation with no fault. There the points' numbers are in the
// order of the walk, and no name owes anything to the rest of the request.
func (m *memo) learn(body []byte, translated *translation) {
	if !translated.isFaultless() || m.full.Load() {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	// What was learnt before an error holds all the same.
	_ = new(walker).walk(body, &learner{memo: m, translated: translated})
}

func (l *learner) part(key []byte) (*part, error) {
	known := l.memo.parts[string(key)]
	if known != nil {
		return known, nil
	}
	added := new(part)
	if level(key[0]) == resourceLevel {
		b := l.translated.batch
		resource := b.metrics.ResourceMetrics().At(l.resource).Resource()
		if err := findTargetInfo(l.translated.ctx, resource, b.settings, added); err != nil {
			return nil, err
		}
	}
	return added, l.memo.addPart(key, added)
}

func (l *learner) point(p *rawPoint, metric *part) (left bool, err error) {
	source := l.translated.batch.points[l.number].source
	metric.temporality = source.temporality
	metric.metadata = source.metadata
	l.number++
	if l.gatherSeries() != len(p.values) || p.isUnusual {
		return false, nil
	}
	_, known := l.memo.find(p.key, 0)
	if known {
		return false, nil
	}
	return false, l.memo.addStream(p.key, l.series)
}

// gatherSeries sets series to the keys of the current point's values, and counts them.
func (l *learner) gatherSeries() (count int) {
	l.series = l.series[:0]
	pointOf := l.translated.pointOf
	for ; l.entry < len(pointOf) && pointOf[l.entry] <= l.number; l.entry++ {
		key, _, _ := l.translated.request.Entry(l.entry)
		if pointOf[l.entry] == l.number && len(l.series) <= maxSeriesBytes {
			l.series = appendSeries(l.series, key)
			count++
		}
	}
	return count
}

func (l *learner) endResource(*part) error {
	l.resource++
	return nil
}

// findTargetInfo has a resource translated alone. In a request, it may have
// no points, or the translator may have left its target_info out as a repeat.
func findTargetInfo(ctx context.Context, resource pcommon.Resource, settings prometheusremotewrite.Settings, into *part) error {
	metrics := pmetric.NewMetrics()
	alone := metrics.ResourceMetrics().AppendEmpty()
	resource.CopyTo(alone.Resource())
	metric := alone.ScopeMetrics().AppendEmpty().Metrics().AppendEmpty()
	metric.SetName("probe")
	metric.SetEmptyGauge().DataPoints().AppendEmpty()
	settings.DisableTargetInfo = false
	_, err := prometheusremotewrite.NewPrometheusConverter(targetInfoFinder{into: into}).FromMetrics(ctx, metrics, settings)
	return err
}

// targetInfoFinder is an appender of which the translator calls only Append.
type targetInfoFinder struct {
	promstorage.AppenderV2
	into *part
}

func (f targetInfoFinder) Append(_ promstorage.SeriesRef, series labels.Labels, _, _ int64, _ float64,
	_ *histogram.Histogram, _ *histogram.FloatHistogram, options promstorage.AppendV2Options,
) (promstorage.SeriesRef, error) {
	if options.MetricFamilyName == "target_info" {
		f.into.targetInfo = ingest.LabelsKey(series)
		f.into.metadata = ingest.MetadataOf(options)
	}
	return 0, nil
}
