package config

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/prometheus/otlptranslator"
	promconfig "github.com/prometheus/prometheus/config"
	"go.yaml.in/yaml/v3"

	"github.com/promtsd/promtsd/adapter/yamlfile"
)

// otlpKeys lists what the receiver honours, so that a key which Prometheus adds
// later is refused rather than ignored.
var otlpKeys = []string{
	"promote_resource_attributes", "promote_all_resource_attributes", "ignore_resource_attributes",
	"keep_identifying_resource_attributes", "translation_strategy", "convert_histograms_to_nhcb",
	"promote_scope_metadata", "label_name_underscore_sanitization", "label_name_preserve_multiple_underscores",
}

var strategies = []otlptranslator.TranslationStrategyOption{
	otlptranslator.UnderscoreEscapingWithSuffixes, otlptranslator.UnderscoreEscapingWithoutSuffixes,
	otlptranslator.NoUTF8EscapingWithSuffixes, otlptranslator.NoTranslation,
}

func parseOTLP(block *yaml.Node) (promconfig.OTLPConfig, error) {
	settings := promconfig.DefaultOTLPConfig
	if isEmpty(block) {
		return settings, nil
	}
	values, err := valuesOf(block, "otlp", func(key string) bool { return slices.Contains(otlpKeys, key) })
	if err != nil {
		return settings, err
	}
	for _, key := range otlpKeys {
		err = checkOTLPType(key, values[key])
		if err != nil {
			return settings, faultAt(values[key], key, err)
		}
	}
	err = block.Decode(&settings)
	if err != nil {
		message := strings.ReplaceAll(yamlfile.OneLine(err).Error(), "\n", "; ")
		return settings, faultAt(block, "otlp", errors.New(message))
	}
	return settings, nil
}

// checkOTLPType finds what decoding would let pass, or report without its key.
func checkOTLPType(key string, value *yaml.Node) error {
	if value == nil || isEmpty(value) {
		return nil
	}
	switch key {
	case "translation_strategy":
		if !slices.Contains(strategies, otlptranslator.TranslationStrategyOption(value.Value)) {
			return fmt.Errorf("%q is not one of %v", value.Value, strategies)
		}
	case "promote_resource_attributes", "ignore_resource_attributes":
		if value.Decode(new([]string)) != nil {
			return errors.New("it must be a list of names, such as [host.name]")
		}
	default:
		if value.Decode(new(bool)) != nil {
			return fmt.Errorf("%q must be true or false", value.Value)
		}
	}
	return nil
}
