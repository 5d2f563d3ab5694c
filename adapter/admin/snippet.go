package admin

import (
	"errors"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Snippets are two ready-made parts of a limits file for one metric.
type Snippets struct {
	// Cap refuses new series a little above the metric's present size.
	Cap string `json:"cap"`
	// Drop discards the metric, with no error for its sender.
	Drop string `json:"drop"`
}

func snippetsFor(metric string, series int) (Snippets, error) {
	type override struct {
		Metric string `yaml:"metric"`
		Series int    `yaml:"max_series_per_metric"`
	}
	type rule struct {
		Action       string   `yaml:"action"`
		SourceLabels []string `yaml:"source_labels,flow"`
		Regex        string   `yaml:"regex"`
	}
	pattern := regexp.QuoteMeta(metric)
	capped, capErr := toYAML(map[string][]override{"overrides": {{pattern, roundAbove(series)}}})
	dropped, dropErr := toYAML(map[string][]rule{"relabel": {{"drop", []string{"__name__"}, pattern}}})
	return Snippets{capped, dropped}, errors.Join(capErr, dropErr)
}

// roundAbove returns the next number above n that is a digit and zeros.
func roundAbove(n int) int {
	unit := 10
	for n/unit >= 10 {
		unit *= 10
	}
	return (n/unit + 1) * unit
}

func toYAML[T any](value T) (string, error) {
	var text strings.Builder
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	encodeErr := encoder.Encode(value)
	closeErr := encoder.Close()
	return text.String(), errors.Join(encodeErr, closeErr)
}
