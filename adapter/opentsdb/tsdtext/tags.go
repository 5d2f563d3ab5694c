package tsdtext

import (
	"fmt"

	"github.com/prometheus/common/model"

	"github.com/promtsd/promtsd/adapter/ingest"
)

// TagSet gathers the tags of one series under OpenTSDB's rules.
type TagSet map[string]string

// Add refuses an empty key, and a second value for a key.
func (s TagSet) Add(key, value string) error {
	switch previous, repeated := s[key]; {
	case key == "":
		return fmt.Errorf("invalid tag: the value %s has an empty key", Excerpt(value))
	case repeated && previous != value:
		return fmt.Errorf("duplicate tag: %s is both %s and %s", Excerpt(key), Excerpt(previous), Excerpt(value))
	}
	s[key] = value
	return nil
}

// Build hands over the labels of the series.
func (s TagSet) Build(metric string, b ingest.LabelAdder) error {
	if _, reserved := s[model.MetricNameLabel]; reserved {
		return fmt.Errorf("invalid tag: the key %s is reserved for the metric's name", model.MetricNameLabel)
	}
	b.Add(model.MetricNameLabel, metric)
	for key, value := range s {
		// To Prometheus an empty value is no label, so both protocols name the same series.
		if value != "" {
			b.Add(key, value)
		}
	}
	return nil
}
