package guard

import (
	"errors"
	"fmt"
	"math"
	"strings"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/relabel"
	"go.yaml.in/yaml/v3"

	"github.com/promtsd/promtsd/adapter/yamlfile"
)

// Limits is the limits file. 0 means no limit.
type Limits struct {
	DryRun           bool `yaml:"dry_run"`
	MetricLimits     `yaml:",inline"`
	MaxSeries        int  `yaml:"max_series"`
	MaxNewUIDsPerDay int  `yaml:"max_new_uids_per_day"`
	CreateMetrics    bool `yaml:"create_metrics"`
	// Only opentsdb.conf sets these two.
	CreateTagKeys   bool `yaml:"-"`
	CreateTagValues bool `yaml:"-"`

	MaxFuture FutureLimit `yaml:"max_future,omitempty"`

	Overrides []Override        `yaml:"overrides,omitempty"`
	Relabel   []*relabel.Config `yaml:"relabel,omitempty"`
}

// MetricLimits are the limits that an override can change.
type MetricLimits struct {
	MaxTags                   int `yaml:"max_tags"`
	MaxNameBytes              int `yaml:"max_name_bytes"`
	MaxValueBytes             int `yaml:"max_value_bytes"`
	MaxSeriesPerMetric        int `yaml:"max_series_per_metric"`
	MaxValuesPerTag           int `yaml:"max_values_per_tag"`
	MaxNewUIDsPerMetricPerDay int `yaml:"max_new_uids_per_metric_per_day"`
}

// Override changes limits for the metrics whose whole name matches. A nil field
// leaves its limit as it is.
type Override struct {
	Metric                    relabel.Regexp `yaml:"metric"`
	MaxTags                   *int           `yaml:"max_tags,omitempty"`
	MaxNameBytes              *int           `yaml:"max_name_bytes,omitempty"`
	MaxValueBytes             *int           `yaml:"max_value_bytes,omitempty"`
	MaxSeriesPerMetric        *int           `yaml:"max_series_per_metric,omitempty"`
	MaxValuesPerTag           *int           `yaml:"max_values_per_tag,omitempty"`
	MaxNewUIDsPerMetricPerDay *int           `yaml:"max_new_uids_per_metric_per_day,omitempty"`
}

// DefaultLimits returns the limits in force with no file.
func DefaultLimits() Limits {
	return Limits{
		MetricLimits: MetricLimits{
			MaxTags: 64, MaxNameBytes: 1024, MaxValueBytes: 4096,
			MaxSeriesPerMetric: 1_000_000, MaxNewUIDsPerMetricPerDay: 250_000,
		},
		MaxSeries: 5_000_000, MaxNewUIDsPerDay: 1_000_000,
		CreateMetrics: true, CreateTagKeys: true, CreateTagValues: true,
		MaxFuture: FutureLimit{Lead: defaultMaxFuture},
	}
}

// For returns the limits of one metric. The first override that matches wins.
func (l *Limits) For(metric string) *MetricLimits {
	for i := range l.Overrides {
		o := &l.Overrides[i]
		if !o.Metric.MatchString(metric) {
			continue
		}
		limits := l.MetricLimits
		set := func(limit, to *int) {
			if to != nil {
				*limit = *to
			}
		}
		set(&limits.MaxTags, o.MaxTags)
		set(&limits.MaxNameBytes, o.MaxNameBytes)
		set(&limits.MaxValueBytes, o.MaxValueBytes)
		set(&limits.MaxSeriesPerMetric, o.MaxSeriesPerMetric)
		set(&limits.MaxValuesPerTag, o.MaxValuesPerTag)
		set(&limits.MaxNewUIDsPerMetricPerDay, o.MaxNewUIDsPerMetricPerDay)
		return &limits
	}
	return &l.MetricLimits
}

// ParseLimits lays a limits file over base. Its errors name the line.
func ParseLimits(file []byte, base Limits) (Limits, error) {
	root, err := yamlfile.Parse(file)
	if err != nil || root == nil {
		return base, err
	}
	if err := checkNode(root); err != nil {
		return base, err
	}
	limits := base
	err = yamlfile.Decode(file, &limits)
	if err != nil {
		return base, err
	}
	for _, rule := range limits.Relabel {
		if err := rule.Validate(model.UTF8Validation); err != nil {
			return base, err
		}
	}
	return limits, nil
}

// checkNode finds the faults that decoding would miss, or report without a line.
func checkNode(node *yaml.Node) error {
	for i, child := range node.Content {
		if node.Kind == yaml.MappingNode && i%2 == 1 {
			key := node.Content[i-1].Value
			if at, err := checkValue(key, child); err != nil {
				return fmt.Errorf("line %d: %s: %w", at.Line, key, err)
			}
		}
		if err := checkNode(child); err != nil {
			return err
		}
	}
	return nil
}

// checkValue returns the fault of one key's value, and the node that has it.
func checkValue(key string, value *yaml.Node) (at *yaml.Node, err error) {
	if value.Alias != nil {
		value = value.Alias
	}
	isList := value.Kind == yaml.SequenceNode
	switch {
	case key == "max_future":
		return value, value.Decode(new(FutureLimit))
	case strings.HasPrefix(key, "max_") && !isCount(value):
		return value, fmt.Errorf("%q must be a whole number in digits, or 0 for no limit", value.Value)
	case key == "metric" || key == "regex":
		return value, value.Decode(new(relabel.Regexp))
	case key == "overrides" && isList:
		return checkEntries(value, checkOverride)
	case key == "relabel" && isList:
		return checkEntries(value, checkRelabelRule)
	}
	return value, nil
}

func isCount(value *yaml.Node) bool {
	var number float64
	err := value.Decode(&number)
	return err == nil && number >= 0 && number == math.Trunc(number)
}

func checkEntries(list *yaml.Node, check func(entry *yaml.Node) error) (at *yaml.Node, err error) {
	for _, entry := range list.Content {
		if entry.Tag == "!!null" {
			return entry, errors.New("an entry is empty")
		}
		if checkNode(entry) != nil {
			continue // The walk reaches this fault later, and reports it with its own line.
		}
		if err := check(entry); err != nil {
			return entry, err
		}
	}
	return list, nil
}

// checkOverride leaves an entry that does not decode to the decoding of the whole file.
func checkOverride(entry *yaml.Node) error {
	var override Override
	if err := entry.Decode(&override); err == nil && override.Metric.Regexp == nil {
		return errors.New("an entry has no metric")
	}
	return nil
}

func checkRelabelRule(entry *yaml.Node) error {
	var rule relabel.Config
	if err := entry.Decode(&rule); err != nil {
		return yamlfile.OneLine(err)
	}
	return rule.Validate(model.UTF8Validation)
}
