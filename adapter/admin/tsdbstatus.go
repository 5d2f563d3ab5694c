package admin

import (
	"context"
	"net/http"
	"time"

	"github.com/prometheus/common/model"
)

// tsdbStatus is Prometheus's reply to /api/v1/status/tsdb. Its head is our
// recent series.
type tsdbStatus struct {
	HeadStats struct {
		NumSeries     int   `json:"numSeries"`
		NumLabelPairs int   `json:"numLabelPairs"`
		ChunkCount    int   `json:"chunkCount"` // Always 0: rows are not chunks.
		MinTime       int64 `json:"minTime"`
		MaxTime       int64 `json:"maxTime"`
	} `json:"headStats"`
	SeriesByMetric []Count `json:"seriesCountByMetricName"`
	ValuesByLabel  []Count `json:"labelValueCountByLabelName"`
	BytesByLabel   []Count `json:"memoryInBytesByLabelName"`
	SeriesByPair   []Count `json:"seriesCountByLabelValuePair"`
}

func (a *API) tsdbStatus(r *http.Request) (status tsdbStatus, err error) {
	limit, err := limitParameter(r)
	if err != nil {
		return status, err
	}
	head := &status.HeadStats
	now := time.Now()
	found := labelCounts{}
	head.MinTime, head.MaxTime = activeSince(now), now.UnixMilli()
	err = a.explore(r, func(ctx context.Context) error {
		activity, err := a.options.Guard.Active(ctx)
		if err != nil {
			return err
		}
		for _, metric := range activity.Metrics {
			series, err := a.count(ctx, metric.Name, found)
			if err != nil {
				return err
			}
			head.NumSeries += series
		}
		return nil
	})
	values, bytes, pairs := map[string]int{}, map[string]int{}, map[string]int{}
	for name, counts := range found {
		values[name] = len(counts)
		head.NumLabelPairs += len(counts)
		for value, series := range counts {
			bytes[name] += (len(name) + len(value)) * series
		}
		for _, count := range topCounts(counts, limit) {
			pairs[name+"="+count.Name] = count.Value
		}
	}
	status.SeriesByMetric = topCounts(found[model.MetricNameLabel], limit)
	status.ValuesByLabel = topCounts(values, limit)
	status.BytesByLabel = topCounts(bytes, limit)
	status.SeriesByPair = topCounts(pairs, limit)
	return status, err
}
