// Package config reads the file that --config.file names. A Config is never
// changed once it is made, so goroutines may share it.
package config

import (
	"errors"
	"fmt"

	promconfig "github.com/prometheus/prometheus/config"
	"go.yaml.in/yaml/v3"

	"github.com/promtsd/promtsd/adapter/ha"
	"github.com/promtsd/promtsd/adapter/yamlfile"
	"github.com/promtsd/promtsd/query"
)

// Config is the settings of a valid file.
type Config struct {
	OTLP     promconfig.OTLPConfig
	Lookback []query.LookbackRule
	HA       ha.Config
}

// Default returns the settings in force with no file.
func Default() *Config { return &Config{OTLP: promconfig.DefaultOTLPConfig, HA: ha.DefaultConfig()} }

// blocks keeps each block as a node, so that its faults can name their lines.
type blocks struct {
	OTLP     yaml.Node `yaml:"otlp"`
	Lookback yaml.Node `yaml:"lookback"`
	HA       yaml.Node `yaml:"ha"`
}

// Parse reads a file. Its errors name the line.
func Parse(file []byte) (*Config, error) {
	root, err := yamlfile.Parse(file)
	if err != nil {
		return nil, err
	}
	config := Default()
	if root == nil || isEmpty(root.Content[0]) {
		return config, nil
	}
	if root.Content[0].Kind != yaml.MappingNode {
		return nil, fmt.Errorf("line %d: the file must hold blocks, such as `otlp` and `lookback`", root.Content[0].Line)
	}
	var found blocks
	err = yamlfile.Decode(file, &found)
	if err != nil {
		return nil, err
	}
	config.OTLP, err = parseOTLP(resolve(&found.OTLP))
	if err != nil {
		return nil, err
	}
	config.Lookback, err = parseLookback(resolve(&found.Lookback))
	if err != nil {
		return nil, err
	}
	config.HA, err = parseHA(resolve(&found.HA))
	if err != nil {
		return nil, err
	}
	return config, nil
}

func resolve(node *yaml.Node) *yaml.Node {
	if node.Alias != nil {
		return node.Alias
	}
	return node
}

func isEmpty(node *yaml.Node) bool { return node.IsZero() || node.Tag == "!!null" }

func faultAt(node *yaml.Node, setting string, cause error) error {
	return fmt.Errorf("line %d: %s: %w", node.Line, setting, cause)
}

// valuesOf returns a mapping's values by key, and refuses a key that is not known.
func valuesOf(mapping *yaml.Node, block string, known func(key string) bool) (map[string]*yaml.Node, error) {
	if mapping.Kind != yaml.MappingNode {
		return nil, faultAt(mapping, block, errors.New("keys with values are wanted here"))
	}
	var nodes map[string]yaml.Node
	err := mapping.Decode(&nodes)
	if err != nil {
		return nil, yamlfile.OneLine(err)
	}
	for i := 0; i < len(mapping.Content); i += 2 {
		key := mapping.Content[i]
		if key.Tag != "!!merge" && !known(key.Value) {
			return nil, faultAt(key, block, fmt.Errorf("unknown key %s", key.Value))
		}
	}
	values := map[string]*yaml.Node{}
	for key, node := range nodes {
		if !known(key) { // It came by a merge.
			return nil, faultAt(&node, block, fmt.Errorf("unknown key %s", key))
		}
		values[key] = resolve(&node)
	}
	return values, nil
}
