package config

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/common/model"
	"go.yaml.in/yaml/v3"

	"github.com/promtsd/promtsd/adapter/ha"
)

// minFailoverTimeout keeps elections from costing a write for every request.
const minFailoverTimeout = time.Second

func parseHA(block *yaml.Node) (ha.Config, error) {
	config := ha.DefaultConfig()
	if isEmpty(block) {
		return config, nil
	}
	setters := map[string]func(text string) error{
		"cluster_label": func(text string) error {
			config.ClusterLabel = text
			if text == "" {
				return errors.New("it must name a label")
			}
			return checkHALabel(text)
		},
		"replica_label": func(text string) error {
			config.ReplicaLabel = text
			return checkHALabel(text)
		},
		"failover_timeout": func(text string) error {
			timeout, err := model.ParseDuration(text)
			config.FailoverTimeout = time.Duration(timeout)
			if err != nil || config.FailoverTimeout < minFailoverTimeout {
				return fmt.Errorf("%q must be a duration of at least %s, such as 30s", text, minFailoverTimeout)
			}
			return nil
		},
		"max_clusters": func(text string) (err error) {
			config.MaxClusters, err = strconv.Atoi(text)
			if err != nil || config.MaxClusters < 1 {
				return fmt.Errorf("%q must be a whole number above 0", text)
			}
			return nil
		},
	}
	values, err := valuesOf(block, "ha", func(key string) bool { return setters[key] != nil })
	if err != nil {
		return config, err
	}
	for _, key := range slices.Sorted(maps.Keys(values)) {
		value := values[key]
		if value.Kind != yaml.ScalarNode || isEmpty(value) {
			return config, faultAt(value, key, errors.New("it needs one value"))
		}
		if err := setters[key](strings.TrimSpace(value.Value)); err != nil {
			return config, faultAt(value, key, err)
		}
	}
	if config.ClusterLabel == config.ReplicaLabel {
		return config, faultAt(block, "ha", errors.New("cluster_label and replica_label must differ"))
	}
	return config, nil
}

func checkHALabel(name string) error {
	if name == model.MetricNameLabel {
		return errors.New("it cannot be the metric's name")
	}
	return nil
}
