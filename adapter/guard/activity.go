package guard

import (
	"cmp"
	"context"
	"slices"
)

// Activity is the series with a sample in this hour or the one before.
type Activity struct {
	Series int
	// Metrics has the largest first.
	Metrics []MetricActivity
}

// MetricActivity is one metric's share of an Activity.
type MetricActivity struct {
	Name   string
	Series int
	// NewSeries had no sample in the hour before.
	NewSeries int
}

// Active returns the counts that limit live series.
func (g *Guard) Active(ctx context.Context) (Activity, error) {
	base := thisHour()
	var active Activity
	err := g.withLoaded(ctx, need{bases: []int64{base}}, func() { active = g.ledger.hours[base].activity() })
	if err != nil {
		return Activity{}, err
	}
	slices.SortFunc(active.Metrics, func(a, b MetricActivity) int {
		return cmp.Or(b.Series-a.Series, cmp.Compare(a.Name, b.Name))
	})
	return active, nil
}

// activity lists the metrics in no order.
func (h *hour) activity() Activity {
	metrics := make([]MetricActivity, 0, len(h.metrics))
	for _, m := range h.metrics {
		metrics = append(metrics, MetricActivity{Name: m.name, Series: m.series, NewSeries: m.series - m.fromHourBefore})
	}
	return Activity{Series: h.series.size(), Metrics: metrics}
}
