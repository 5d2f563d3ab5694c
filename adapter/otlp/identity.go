package otlp

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"slices"
	"strings"

	"github.com/prometheus/common/model"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/pmetric"

	"github.com/promtsd/promtsd/storage/metadata"
)

const (
	serviceName      = "service.name"
	serviceNamespace = "service.namespace"
	serviceInstance  = "service.instance.id"

	scopeLabel  = "otel_scope_name"
	streamLabel = "otel_stream"

	maxReadableNameBytes = 64
)

// namingAttributes name a resource for people, the best first. Stored labels
// depend on this order and on the fingerprint's encoding, so neither may change.
var namingAttributes = []string{
	model.InstanceLabel, "k8s.pod.name", "container.name", "faas.instance", "host.name", "container.id",
	"k8s.node.name", "host.id", serviceName,
}

// nameInstance gives an instance to a resource that has attributes but no
// service.instance.id. Without one, it would share its series with its peers.
func nameInstance(resource pcommon.Map) {
	if resource.Len() == 0 || attributeText(resource, serviceInstance) != "" {
		return
	}
	instance := readableName(resource) + "-" + fingerprint(appendAttributes(nil, resource))
	resource.PutStr(serviceInstance, instance)
	// The translator makes target_info only for a resource with more than service.*.
	// An empty attribute counts for that, and makes no label.
	_, present := resource.Get(model.InstanceLabel)
	if !present {
		resource.PutStr(model.InstanceLabel, "")
	}
}

func readableName(resource pcommon.Map) string {
	for _, key := range namingAttributes {
		name := attributeText(resource, key)
		if name != "" {
			return strings.ToValidUTF8(name[:min(len(name), maxReadableNameBytes)], "")
		}
	}
	return "resource"
}

// jobOf returns the job label that the translator will give.
func jobOf(resource pcommon.Map) string {
	name, named := resource.Get(serviceName)
	if !named {
		return ""
	}
	namespace, nested := resource.Get(serviceNamespace)
	if !nested {
		return name.AsString()
	}
	return namespace.AsString() + "/" + name.AsString()
}

func attributeText(attributes pcommon.Map, key string) string {
	value, present := attributes.Get(key)
	if !present {
		return ""
	}
	return value.AsString()
}

// exportAttribute renames an attribute that the translator would overwrite, as a scrape does.
func exportAttribute(attributes pcommon.Map, key string) {
	text := attributeText(attributes, key)
	if text == "" {
		return
	}
	attributes.Remove(key)
	key = model.ExportedLabelPrefix + key
	for attributeText(attributes, key) != "" {
		key = model.ExportedLabelPrefix + key
	}
	attributes.PutStr(key, text)
}

// pointSource is what the points of one metric have in common.
type pointSource struct {
	job, instance string
	scope         pcommon.InstrumentationScope
	scopeHash     string
	metric        pmetric.Metric
	// temporality is unspecified for a gauge.
	temporality pmetric.AggregationTemporality
	// metadata is what the translator has said of the metric.
	metadata metadata.Metadata
}

func hashScope(scope pcommon.InstrumentationScope) string {
	encoded := appendText(nil, scope.Name())
	encoded = appendText(encoded, scope.Version())
	return fingerprint(appendAttributes(encoded, scope.Attributes()))
}

// protect renames those of a point's attributes that its series' own labels would replace.
func (s *pointSource) protect(attributes pcommon.Map) {
	exportAttribute(attributes, model.MetricNameLabel)
	if s.job != "" && attributeText(attributes, model.JobLabel) != s.job {
		exportAttribute(attributes, model.JobLabel)
	}
	if s.instance != "" && attributeText(attributes, model.InstanceLabel) != s.instance {
		exportAttribute(attributes, model.InstanceLabel)
	}
	if s.metric.Type() == pmetric.MetricTypeHistogram {
		exportAttribute(attributes, model.BucketLabel)
	}
	if s.metric.Type() == pmetric.MetricTypeSummary {
		exportAttribute(attributes, model.QuantileLabel)
	}
}

// streamOf identifies a point's stream by what OTLP tells apart, before any translation.
func (s *pointSource) streamOf(attributes pcommon.Map) string {
	var encoded []byte
	m := s.metric
	for _, text := range []string{s.job, s.instance, s.scopeHash, m.Name(), m.Unit(), m.Type().String()} {
		encoded = appendText(encoded, text)
	}
	return fingerprint(appendAttributes(encoded, attributes))
}

// fingerprint has 48 bits, which keep a hundred thousand namesakes apart.
func fingerprint(encoded []byte) string {
	sum := sha256.Sum256(encoded)
	return hex.EncodeToString(sum[:6])
}

func appendText(dst []byte, text string) []byte {
	dst = binary.AppendUvarint(dst, uint64(len(text)))
	return append(dst, text...)
}

// appendAttributes encodes attributes with their types, whatever their order.
func appendAttributes(dst []byte, attributes pcommon.Map) []byte {
	pairs := make([]string, 0, attributes.Len())
	for key, value := range attributes.All() {
		pairs = append(pairs, string(appendValue(appendText(nil, key), value)))
	}
	slices.Sort(pairs)
	dst = binary.AppendUvarint(dst, uint64(len(pairs)))
	for _, pair := range pairs {
		dst = append(dst, pair...)
	}
	return dst
}

func appendValue(dst []byte, value pcommon.Value) []byte {
	dst = append(dst, byte(value.Type()))
	if value.Type() == pcommon.ValueTypeMap {
		return appendAttributes(dst, value.Map())
	}
	if value.Type() != pcommon.ValueTypeSlice {
		return appendText(dst, value.AsString())
	}
	dst = binary.AppendUvarint(dst, uint64(value.Slice().Len()))
	for _, item := range value.Slice().All() {
		dst = appendValue(dst, item)
	}
	return dst
}
