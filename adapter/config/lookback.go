package config

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/promql/parser"
	"go.yaml.in/yaml/v3"

	"github.com/promtsd/promtsd/query"
)

func parseLookback(block *yaml.Node) ([]query.LookbackRule, error) {
	if isEmpty(block) {
		return nil, nil
	}
	if block.Kind != yaml.SequenceNode {
		return nil, faultAt(block, "lookback", errors.New("it must be a list, whose entries have match and delta"))
	}
	var rules []query.LookbackRule
	for _, entry := range block.Content {
		rule, err := parseLookbackRule(resolve(entry))
		if err != nil {
			return nil, err
		}
		rules = append(rules, rule)
	}
	return rules, nil
}

func parseLookbackRule(entry *yaml.Node) (rule query.LookbackRule, err error) {
	values, err := valuesOf(entry, "lookback", func(key string) bool { return key == "match" || key == "delta" })
	if err != nil {
		return rule, err
	}
	match, delta := values["match"], values["delta"]
	if match == nil || delta == nil {
		return rule, faultAt(entry, "lookback", errors.New("an entry needs both match and delta"))
	}
	rule.Matchers, err = parseSelector(match)
	if err != nil {
		return rule, faultAt(match, "match", err)
	}
	duration, err := model.ParseDuration(strings.TrimSpace(delta.Value))
	if err != nil || duration <= 0 {
		return rule, faultAt(delta, "delta", fmt.Errorf("%q must be a duration above 0, such as 25h", delta.Value))
	}
	rule.Delta = time.Duration(duration)
	return rule, nil
}

func parseSelector(value *yaml.Node) ([]*labels.Matcher, error) {
	// Without quotes, YAML takes a selector's braces for a mapping.
	if value.Kind != yaml.ScalarNode || isEmpty(value) {
		return nil, errors.New(`it must be a selector in quotes, such as '{job="backup"}'`)
	}
	return parser.NewParser(parser.Options{EnableUnquotedUTF8Names: true}).ParseMetricSelector(value.Value)
}
