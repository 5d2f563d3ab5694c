package prom

import (
	"math"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/prometheus/model/labels"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/pmetric"
	"go.opentelemetry.io/collector/pdata/pmetric/pmetricotlp"

	"github.com/promtsd/promtsd/adapter/guard"
	"github.com/promtsd/promtsd/adapter/httpio"
	"github.com/promtsd/promtsd/query"
	"github.com/promtsd/promtsd/storage"
	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/storagetest"
)

func addExponential(resource pmetric.ResourceMetrics) pmetric.ExponentialHistogramDataPoint {
	histogram := addMetric(resource, "", "e").SetEmptyExponentialHistogram()
	histogram.SetAggregationTemporality(pmetric.AggregationTemporalityCumulative)
	point := histogram.DataPoints().AppendEmpty()
	point.SetTimestamp(baseNanos)
	return point
}

func TestOTLPPartialSuccess(t *testing.T) {
	type resource = pmetric.ResourceMetrics
	long := "url=" + strings.Repeat("x", 5000)
	for name, c := range map[string]struct {
		reason          guard.Reason
		points, samples int64
		add             func(resource)
	}{
		"a long value": {guard.MaxValueBytes, 1, 1, func(r resource) { addGauge(r, "", "m", long, 1) }},
		"a histogram is one point": {guard.MaxValueBytes, 1, 3, func(r resource) {
			putAll(addHistogram(r, "h").Attributes(), long)
		}},
		"an unknown temporality": {guard.Temporality, 2, 2, func(r resource) {
			sum := addMetric(r, "", "d").SetEmptySum()
			sum.SetAggregationTemporality(3)
			addPoint(sum.DataPoints(), "a=1", 1)
			addPoint(sum.DataPoints(), "a=2", 1)
		}},
		"no temporality": {guard.Temporality, 1, 1, func(r resource) {
			addPoint(addMetric(r, "", "d").SetEmptySum().DataPoints(), "", 1)
		}},
		"no type": {guard.InvalidSample, 0, 1, func(r resource) { addMetric(r, "", "m") }},
		"no name": {guard.InvalidLabels, 1, 1, func(r resource) { addGauge(r, "", "", "", 1) }},
		"no value": {guard.InvalidSample, 1, 1, func(r resource) {
			addMetric(r, "", "m").SetEmptyGauge().DataPoints().AppendEmpty().SetTimestamp(baseNanos)
		}},
		"no time":    {guard.TimeOutOfRange, 1, 1, func(r resource) { addGauge(r, "", "m", "", 1).SetTimestamp(0) }},
		"a far time": {guard.TimeOutOfRange, 1, 1, func(r resource) { addGauge(r, "", "m", "", 1).SetTimestamp(math.MaxUint64) }},
		"a bad attribute before a good point": {guard.InvalidLabels, 1, 1, func(r resource) {
			points := addMetric(r, "", "m").SetEmptyGauge().DataPoints()
			addPoint(points, "=1", 1)
			addPoint(points, "a=1", 1)
		}},
		"a bad resource attribute": {guard.InvalidLabels, 0, 1, func(r resource) { putAll(r.Resource().Attributes(), "=1") }},
		"a bad exemplar": {guard.InvalidSample, 0, 1, func(r resource) {
			addHistogram(r, "h").Exemplars().AppendEmpty()
		}},
		"surplus buckets": {guard.InvalidSample, 1, 1, func(r resource) {
			addHistogram(r, "h").BucketCounts().Append(1)
		}},
		"a low scale":      {guard.InvalidSample, 1, 1, func(r resource) { addExponential(r).SetScale(-5) }},
		"a wrong count":    {guard.InvalidSample, 1, 1, func(r resource) { addExponential(r).SetCount(5) }},
		"a replaced value": {guard.DuplicateSample, 1, 1, func(r resource) { addGauge(r, "", "good", "", 6) }},
	} {
		for _, mediaType := range []string{httpio.ProtobufType, httpio.JSONType} {
			t.Run(name+" in "+mediaType, func(t *testing.T) {
				s, request, response := start(t), pmetricotlp.NewExportRequest(), pmetricotlp.NewExportResponse()
				sender := addResource(request, "host.name=a")
				c.add(sender)
				addGauge(sender, "", "good", "", 7)
				encode, decode := request.MarshalProto, response.UnmarshalProto
				if mediaType == httpio.JSONType {
					encode, decode = request.MarshalJSON, response.UnmarshalJSON
				}
				body, err := encode()
				require.NoError(t, err)
				got := s.do(http.MethodPost, otlpPath, body, "Content-Type", mediaType)
				require.Equal(t, http.StatusOK, got.status, got.body)
				require.NoError(t, decode([]byte(got.body)))
				require.Equal(t, c.points, response.PartialSuccess().RejectedDataPoints(), got.body)
				require.Contains(t, response.PartialSuccess().ErrorMessage(), string(c.reason))
				s.requireValue("good", "7")
				counted := map[guard.Reason]int64{}
				for _, summary := range s.guard.Refusals() {
					counted[summary.Reason] += summary.Samples
				}
				require.Equal(t, map[guard.Reason]int64{c.reason: c.samples}, counted)
			})
		}
	}
}

func TestOTLPPointOlderThanRetentionSparesTheRest(t *testing.T) {
	db := storagetest.OpenOn(t, storagetest.Store(t), storage.Options{Retention: 24 * time.Hour})
	// Retention starts only once a sample has confirmed the clock.
	storagetest.Write(t, db, labels.FromStrings("__name__", "up"), format.FloatPoint(time.Now().UnixMilli(), 1))
	require.NoError(t, db.Flush(t.Context()))
	require.Eventually(t, func() bool { return db.Oldest() > 0 }, 20*time.Second, 10*time.Millisecond)
	s, request := startWith(t, db, query.DefaultLimits()), pmetricotlp.NewExportRequest()
	resource := addResource(request, "host.name=a")
	addGauge(resource, "", "m", "", 1).SetTimestamp(1)
	addGauge(resource, "", "m", "", 2).SetTimestamp(pcommon.NewTimestampFromTime(time.Now()))
	got := s.export(request)
	require.Equal(t, http.StatusOK, got.status, got.body)
	require.Contains(t, got.body, "1 of 2 data points were refused; the first fault: retention")
}

func TestOTLPNoRecordedValueEndsASeries(t *testing.T) {
	s := start(t)
	for _, gone := range []bool{false, true} {
		request := pmetricotlp.NewExportRequest()
		resource := addResource(request, "")
		flags := pmetric.DefaultDataPointFlags.WithNoRecordedValue(gone)
		addGauge(resource, "", "m", "", 1).SetFlags(flags)
		addHistogram(resource, "h").SetFlags(flags)
		addExponential(resource).SetFlags(flags)
		s.exportAll(request)
		for _, metric := range []string{"m", "h_count", "e"} {
			require.Equal(t, gone, strings.Contains(s.atBase(metric), `"result":[]`), metric)
		}
	}
}

func TestOTLPKeepsAGaugesExemplarsAndARepeatedPoint(t *testing.T) {
	s, request := start(t), pmetricotlp.NewExportRequest()
	resource := addResource(request, "")
	addGauge(resource, "", "m", "", 1)
	exemplar := addGauge(resource, "", "m", "", 1).Exemplars().AppendEmpty()
	exemplar.SetIntValue(9)
	exemplar.SetSpanID([8]byte{1})
	s.exportAll(request)
	require.Contains(t, s.data("query_exemplars", "query", "m"), `{"span_id":"0100000000000000"},"value":"9"`)
}

func TestOTLPAnswersAKnownRequestAsItDidANewOne(t *testing.T) {
	s, request := start(t), pmetricotlp.NewExportRequest()
	resource := addResource(request, "host.name=a")
	long := "url=" + strings.Repeat("x", 5000)
	putAll(addHistogram(resource, "h").Attributes(), long)
	putAll(addExponential(resource).Attributes(), long)
	good := addGauge(resource, "", "good", "", 7)
	first := s.export(request)
	require.Contains(t, first.body, "2 of 3 data points were refused")

	good.SetIntValue(8)
	second := s.export(request)
	require.Equal(t, http.StatusOK, second.status)
	require.Equal(t, first.body, second.body)
	s.requireValue("good", "8")
}
