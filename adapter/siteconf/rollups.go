package siteconf

import (
	"cmp"
	"encoding/json"
	"errors"
	"os"
	"strings"

	"github.com/promtsd/promtsd/query/tsdquery"
)

// rollupKeys holds the tsd.rollups keys of an opentsdb.conf.
type rollupKeys struct {
	enabled                        *bool
	config, aggregateKey, rawValue string
}

// resolve returns nil if rollups are off. With an error, every interval counts as a rollup's.
func (k rollupKeys) resolve() (*tsdquery.Rollups, error) {
	if k.enabled == nil || !*k.enabled {
		return nil, nil
	}
	intervals, err := rollupIntervals(k.config)
	if err != nil {
		intervals = []int64{1}
	}
	return &tsdquery.Rollups{
		Intervals:    intervals,
		AggregateKey: cmp.Or(k.aggregateKey, "_aggregate"),
		RawValue:     cmp.Or(k.rawValue, "RAW"),
	}, err
}

// rollupIntervals reads tsd.rollups.config, which is JSON or the path of a .json file.
func rollupIntervals(setting string) (intervals []int64, err error) {
	text := []byte(setting)
	if strings.HasSuffix(setting, ".json") {
		text, err = os.ReadFile(setting)
	}
	if err != nil {
		return nil, err
	}
	var config struct {
		Intervals []struct {
			Interval string
			// The default interval stands for the raw table.
			DefaultInterval tsdquery.Flag
		}
	}
	err = json.Unmarshal(text, &config)
	if err != nil {
		return nil, err
	}
	if len(config.Intervals) == 0 {
		return nil, errors.New("the key lists none")
	}
	for _, table := range config.Intervals {
		if table.DefaultInterval {
			continue
		}
		millis, err := tsdquery.ParseInterval(table.Interval)
		if err != nil {
			return nil, err
		}
		intervals = append(intervals, millis)
	}
	return intervals, nil
}
