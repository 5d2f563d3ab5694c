package prom

import (
	"net/http"
	"strings"
	"testing"

	"github.com/prometheus/otlptranslator"
	"github.com/prometheus/prometheus/config"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/pmetric"
	"go.opentelemetry.io/collector/pdata/pmetric/pmetricotlp"
)

const baseNanos = pcommon.Timestamp(base * 1e6)

// putAll sets attributes that are written "key=value key=value".
func putAll(attributes pcommon.Map, pairs string) {
	for pair := range strings.FieldsSeq(pairs) {
		key, value, _ := strings.Cut(pair, "=")
		attributes.PutStr(key, value)
	}
}

func addResource(request pmetricotlp.ExportRequest, attributes string) pmetric.ResourceMetrics {
	resource := request.Metrics().ResourceMetrics().AppendEmpty()
	putAll(resource.Resource().Attributes(), attributes)
	return resource
}

func addMetric(resource pmetric.ResourceMetrics, scopeName, name string) pmetric.Metric {
	scope := resource.ScopeMetrics().AppendEmpty()
	scope.Scope().SetName(scopeName)
	metric := scope.Metrics().AppendEmpty()
	metric.SetName(name)
	return metric
}

func addPoint(points pmetric.NumberDataPointSlice, attributes string, value int64) pmetric.NumberDataPoint {
	point := points.AppendEmpty()
	point.SetTimestamp(baseNanos)
	point.SetIntValue(value)
	putAll(point.Attributes(), attributes)
	return point
}

func addGauge(resource pmetric.ResourceMetrics, scope, name, attributes string, value int64) pmetric.NumberDataPoint {
	return addPoint(addMetric(resource, scope, name).SetEmptyGauge().DataPoints(), attributes, value)
}

func addHistogram(resource pmetric.ResourceMetrics, name string) pmetric.HistogramDataPoint {
	histogram := addMetric(resource, "", name).SetEmptyHistogram()
	histogram.SetAggregationTemporality(pmetric.AggregationTemporalityCumulative)
	point := histogram.DataPoints().AppendEmpty()
	point.SetTimestamp(baseNanos)
	point.SetCount(3)
	point.ExplicitBounds().Append(1)
	point.BucketCounts().Append(1, 2)
	return point
}

// exportAll demands that nothing is refused.
func (s *server) exportAll(request pmetricotlp.ExportRequest) {
	s.t.Helper()
	got := s.export(request)
	require.Equal(s.t, http.StatusOK, got.status, got.body)
	require.Empty(s.t, got.body)
}

func (s *server) atBase(expression string) string {
	return s.data("query", "query", expression, "time", "1800000000")
}

func (s *server) requireValue(expression, want string) {
	s.t.Helper()
	require.Contains(s.t, s.atBase(expression), `[1800000000,"`+want+`"]`, expression)
}

func TestOTLPResourcesNeverMerge(t *testing.T) {
	s := start(t)
	for _, attributes := range []string{
		"host.name=a", "host.name=b", "host.name=b zone=1", "zone=1", "zone=2", "service.name=x", "service.name=n/x",
		"service.namespace=n service.name=x", "service.name=x k8s.pod.name=p host.name=a", "instance=i",
		"service.instance.id= zone=1", "service.instance.id= zone=2",
		"zone=1 host.name=b", // The third again, in another order.
	} {
		request := pmetricotlp.NewExportRequest()
		addGauge(addResource(request, attributes), "", "m", "", 1)
		s.exportAll(request)
	}
	s.requireValue("count(count by (instance) (m))", "12")
	s.requireValue("count(m * on (job, instance) target_info)", "12")
	s.requireValue(`count(m{job="x", instance=~"p-[0-9a-f]{12}"})`, "1")
}

func TestOTLPResourcesThatNeedNoInstance(t *testing.T) {
	s, request := start(t), pmetricotlp.NewExportRequest()
	addGauge(addResource(request, ""), "", "bare", "instance=own", 1)
	addGauge(addResource(request, "service.name=x service.instance.id=1 host.name=a"), "", "named", "job=x", 1)
	s.exportAll(request)
	require.Contains(t, s.atBase("bare"), `{"__name__":"bare","instance":"own"}`)
	require.Contains(t, s.atBase("named"), `{"__name__":"named","instance":"1","job":"x"}`)
}

func TestOTLPKeepsAttributesThatLabelsWouldReplace(t *testing.T) {
	s, request := start(t), pmetricotlp.NewExportRequest()
	resource := addResource(request, "service.name=x service.instance.id=1")
	addGauge(resource, "", "m", "job=j exported_job=e instance=i __name__=n", 1)
	addHistogram(resource, "h").Attributes().PutStr("le", "own")
	summary := addMetric(resource, "", "q").SetEmptySummary().DataPoints().AppendEmpty()
	summary.SetTimestamp(baseNanos)
	summary.Attributes().PutStr("quantile", "own")
	s.exportAll(request)
	s.requireValue(`m{job="x", exported_exported_job="j", exported_job="e", exported_instance="i", exported___name__="n"}`, "1")
	s.requireValue(`h_bucket{le="+Inf", exported_le="own"}`, "3")
	s.requireValue(`q_count{exported_quantile="own"}`, "0")
}

func TestOTLPStreamsThatTranslateAlikeStayApart(t *testing.T) {
	type stream struct{ scope, name, attributes string }
	for name, pair := range map[string][2]stream{
		"scopes":          {{"one", "a_b", ""}, {"two", "a_b", ""}},
		"metric names":    {{"", "a.b", ""}, {"", "a_b", ""}},
		"attribute names": {{"", "a_b", "c.d=1"}, {"", "a_b", "c_d=1"}},
		"an empty value":  {{"", "a_b", "c="}, {"", "a_b", ""}},
	} {
		t.Run(name, func(t *testing.T) {
			s := start(t)
			for _, order := range [][]int64{{0, 1}, {1, 0}} {
				request := pmetricotlp.NewExportRequest()
				resource := addResource(request, "host.name=a")
				for _, i := range order {
					addGauge(resource, pair[i].scope, pair[i].name, pair[i].attributes, i+1)
				}
				addGauge(resource, "one", "a_b", "alone=1", 10)
				s.exportAll(request)
				s.requireValue("sum(a_b)", "13")
				s.requireValue(`a_b{otel_stream=""}`, "10")
			}
		})
	}
	s, request := start(t), pmetricotlp.NewExportRequest()
	resource := addResource(request, "")
	addGauge(resource, "lib", "m", "code=200", 1)
	addGauge(resource, "lib", "m", "", 2).Attributes().PutInt("code", 200)
	s.exportAll(request)
	s.requireValue(`sum(m{code="200", otel_scope_name="lib"})`, "3")
}

func TestOTLPSettings(t *testing.T) {
	type block = config.OTLPConfig
	for selector, change := range map[string]func(*block){
		`a_b_seconds{host_name="a", zone=""}`: func(c *block) { c.PromoteResourceAttributes = []string{"host.name"} },
		`a_b_seconds{host_name="", zone="1"}`: func(c *block) {
			c.PromoteAllResourceAttributes, c.IgnoreResourceAttributes = true, []string{"host.name"}
		},
		`target_info{service_name="x"}`:      func(c *block) { c.KeepIdentifyingResourceAttributes = true },
		`{"a.b", "c..d"="1"}`:                func(c *block) { c.TranslationStrategy = otlptranslator.NoTranslation },
		`histogram_count(h) / 3`:             func(c *block) { c.ConvertHistogramsToNHCB = true },
		`a_b_seconds{otel_scope_name="lib"}`: func(c *block) { c.PromoteScopeMetadata = true },
		`a_b_seconds{_e="1"}`:                func(c *block) { c.LabelNameUnderscoreSanitization = false },
		`a_b_seconds{c_d="1"}`:               func(c *block) { c.LabelNamePreserveMultipleUnderscores = false },
	} {
		s, request := start(t), pmetricotlp.NewExportRequest()
		resource := addResource(request, "service.name=x host.name=a zone=1")
		metric := addMetric(resource, "lib", "a.b")
		metric.SetUnit("s")
		addPoint(metric.SetEmptyGauge().DataPoints(), "c..d=1 _e=1", 1)
		addHistogram(resource, "h")
		s.exportAll(request)
		require.Contains(t, s.atBase(selector), `"result":[]`, selector)

		settings := config.DefaultOTLPConfig
		change(&settings)
		s.api.options.OTLP = func() config.OTLPConfig { return settings }
		s.exportAll(request)
		s.requireValue(selector, "1")
	}
}
