package guard

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/prometheus/prometheus/model/labels"

	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/translate"
)

// ledger counts the active series of each hour of sample time that is being
// written. It is a cache: any hour can be read again from storage. Series are
// known by a hash, since a collision only makes a count one short.
type ledger struct {
	limits *Limits
	hours  map[int64]*hour
}

// hour holds the series with a sample in it or in the hour before.
type hour struct {
	base    int64
	loaded  bool
	used    time.Time
	series  map[uint64]presence
	metrics map[string]*metricCount
}

type presence uint8

const (
	inHour presence = 1 << iota
	inHourBefore
)

type metricCount struct {
	series, fromHourBefore int
	// values holds each tag's values, if they are limited.
	values map[string]map[uint64]struct{}
}

// setLimits forgets the counts if they may lack values that are now limited.
func (l *ledger) setLimits(limits *Limits) {
	limitsValues := func(o Override) bool { return o.MaxValuesPerTag != nil }
	if l.hours == nil || limits.MaxValuesPerTag > 0 || slices.ContainsFunc(limits.Overrides, limitsValues) {
		l.hours = map[int64]*hour{}
	}
	l.limits = limits
}

func (l *ledger) size(base int64) int {
	if h := l.hours[base]; h != nil {
		return len(h.series)
	}
	return 0
}

// use reports whether the hours are all loaded.
func (l *ledger) use(bases []int64) bool {
	now, all := time.Now(), true
	for _, base := range bases {
		if h := l.hours[base]; h != nil && h.loaded {
			h.used = now
		} else {
			all = false
		}
	}
	return all
}

// open returns those of the hours that are yet to be loaded. They count from now on.
func (l *ledger) open(bases []int64) (wanted []*hour) {
	for _, base := range slices.Compact(slices.Sorted(slices.Values(bases))) {
		h := l.hours[base]
		if h == nil {
			h = &hour{base: base, series: make(map[uint64]presence, l.size(base-format.Hour)), metrics: map[string]*metricCount{}}
			l.hours[base] = h
		}
		if h.used = time.Now(); !h.loaded {
			wanted = append(wanted, h)
		}
	}
	return wanted
}

// withHoursBefore lists what must be read to load the hours, which ascend.
func withHoursBefore(hours []*hour) (bases []int64) {
	for _, h := range hours {
		bases = append(bases, max(0, h.base-format.Hour), h.base)
	}
	return slices.Compact(bases)
}

// forgetIdle drops the hours used longest ago: all that are idle, and more if
// backfill has brought many.
func (l *ledger) forgetIdle() {
	const (
		idleLife    = time.Hour
		hourCost    = 32 // in series
		spareSeries = 200_000
	)
	total, largest := 0, 0
	for base, h := range l.hours {
		if time.Since(h.used) > idleLife {
			delete(l.hours, base)
			continue
		}
		total, largest = total+hourCost+len(h.series), max(largest, len(h.series))
	}
	room := 3*largest + spareSeries
	if total <= room {
		return
	}
	for _, h := range slices.SortedFunc(maps.Values(l.hours), func(a, b *hour) int { return a.used.Compare(b.used) }) {
		// An hour that is loading, or was just loaded, has a request waiting for it.
		if total > room && h.loaded && time.Since(h.used) > time.Second {
			total -= hourCost + len(h.series)
			delete(l.hours, h.base)
		}
	}
}

// check returns the limit that one more series would break in its hour, if any.
func (l *ledger) check(c *Candidate, metric string, hash uint64) *Refusal {
	h, before := l.hours[c.Base], l.hours[c.Base-format.Hour]
	if h.series[hash] != 0 || before != nil && before.series[hash]&inHour != 0 {
		return nil
	}
	m := cmp.Or(h.metrics[metric], &metricCount{})
	if limit := c.limits.MaxSeriesPerMetric; exceeds(m.series+1, limit) {
		return RefuseSeries(MaxSeriesPerMetric, c.Labels, "its metric has reached the limit of "+digits(limit)+" active series")
	}
	if limit := c.limits.MaxValuesPerTag; limit > 0 {
		for key, value := range translate.Tags(c.Labels) {
			if _, known := m.values[key][xxhash.Sum64String(value)]; !known && len(m.values[key]) >= limit {
				return RefuseSeries(MaxValuesPerTag, c.Labels, "its label "+quote(key)+" has reached the limit of "+digits(limit)+" active values")
			}
		}
	}
	if limit := l.limits.MaxSeries; exceeds(len(h.series)+1, limit) {
		return RefuseSeries(MaxSeries, c.Labels, "the server has reached the limit of "+digits(limit)+" active series")
	}
	return nil
}

// add counts a series with a sample in the hour at base.
func (l *ledger) add(base int64, ls labels.Labels, hash uint64) {
	l.mark(l.hours[base], inHour, ls, hash)
	l.mark(l.hours[base+format.Hour], inHourBefore, ls, hash)
}

func (l *ledger) mark(h *hour, where presence, ls labels.Labels, hash uint64) {
	if h == nil {
		return
	}
	was := h.series[hash]
	if was&where != 0 {
		return
	}
	h.series[hash] = was | where
	metric := translate.Metric(ls)
	m := h.metrics[metric]
	if m == nil {
		m = &metricCount{}
		if l.limits.For(metric).MaxValuesPerTag > 0 {
			m.values = map[string]map[uint64]struct{}{}
		}
		h.metrics[strings.Clone(metric)] = m
	}
	if where == inHourBefore {
		m.fromHourBefore++
	}
	if was != 0 {
		return
	}
	if m.series++; m.values == nil {
		return
	}
	for key, value := range translate.Tags(ls) {
		if m.values[key] == nil {
			m.values[strings.Clone(key)] = map[uint64]struct{}{}
		}
		m.values[key][xxhash.Sum64String(value)] = struct{}{}
	}
}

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
	if err := g.lockLoaded(ctx, []int64{base}); err != nil {
		return Activity{}, err
	}
	h := g.ledger.hours[base]
	activity := Activity{Series: len(h.series), Metrics: make([]MetricActivity, 0, len(h.metrics))}
	for name, m := range h.metrics {
		activity.Metrics = append(activity.Metrics, MetricActivity{Name: name, Series: m.series, NewSeries: m.series - m.fromHourBefore})
	}
	g.mu.Unlock()
	slices.SortFunc(activity.Metrics, func(a, b MetricActivity) int { return cmp.Or(b.Series-a.Series, cmp.Compare(a.Name, b.Name)) })
	return activity, nil
}
