package guard

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/promtsd/promtsd/internal/labelset"
	"github.com/promtsd/promtsd/storage/format"
)

// ledger counts the active series of each hour of sample time that is being
// written. It is a cache: any hour can be read again from storage. Series, metrics
// and values are known by 64-bit hashes, since a collision only blurs a count.
//
// Backfill visits the same years once for each series, and reading them again
// each time would be quadratic. So an hour that must give up its memory is
// reduced to a ceiling on its count, which serves until a limit is within reach.
type ledger struct {
	limits *Limits
	hours  map[int64]*hour
	// limit bounds bytes, which is what the hours take. leftOver is what they took after the last reduction.
	limit, bytes, leftOver int
}

// hour holds the series with a sample in it or in the hour before.
type hour struct {
	base   int64
	loaded bool
	// held keeps the hour whole while a request that needs it is loading.
	held bool
	used time.Time
	// bytes is what the counts take, and 0 once the hour is reduced.
	bytes int
	// Once the hour is reduced these are empty, and it has at most ceiling series.
	series  hashSet
	metrics map[uint64]*metricCount
	// values holds each metric's labels, where their number is limited.
	values  hashSet
	ceiling int
}

func (h *hour) reduced() bool { return h.metrics == nil }

// need is the hours that a caller asks the ledger about.
type need struct {
	bases []int64
	// safeBelow is a count under which no limit can refuse any of the caller's
	// series. With 0, no reduced hour serves.
	safeBelow int
}

func (n need) servedBy(h *hour) bool {
	if h == nil {
		return false
	}
	return !h.reduced() || h.ceiling < n.safeBelow
}

func needOf(limits *Limits, candidates []*Candidate) need {
	var bases []int64
	tightest := math.MaxInt
	for i, c := range candidates {
		if i == 0 || c.Base != candidates[i-1].Base {
			bases = append(bases, c.Base)
		}
		for _, limit := range [...]int{limits.MaxSeries, c.limits.MaxSeriesPerMetric, c.limits.MaxValuesPerTag} {
			if limit > 0 {
				tightest = min(tightest, limit)
			}
		}
	}
	return need{bases: bases, safeBelow: tightest - len(candidates)}
}

type metricCount struct {
	name                   string
	series, fromHourBefore int
	// values counts each tag's values, if they are limited.
	values map[string]*int
}

// valueHash stands for a label within a metric.
func valueHash(metric, label *labelset.Label) uint64 { return metric.Hash + label.Hash }

// setLimits forgets the counts if they may lack values that are now limited.
func (l *ledger) setLimits(limits *Limits) {
	limitsValues := func(o Override) bool { return o.MaxValuesPerTag != nil }
	if l.hours == nil || limits.MaxValuesPerTag > 0 || slices.ContainsFunc(limits.Overrides, limitsValues) {
		l.hours = map[int64]*hour{}
		l.bytes = 0
		l.leftOver = 0
	}
	l.limits = limits
}

func (l *ledger) size(base int64) int {
	if h := l.hours[base]; h != nil {
		return h.series.size()
	}
	return 0
}

// use marks the needed hours as used, and reports whether the ledger has them all.
func (l *ledger) use(n need) bool {
	now := time.Now()
	all := true
	for _, base := range n.bases {
		if h := l.hours[base]; n.servedBy(h) && h.loaded {
			h.used = now
		} else {
			all = false
		}
	}
	return all
}

// hold keeps the needed hours until release, and also returns those of them that
// are yet to be loaded. They count from now on.
func (l *ledger) hold(n need) (held, wanted []*hour) {
	for _, base := range slices.Compact(slices.Sorted(slices.Values(n.bases))) {
		h := l.hours[base]
		if !n.servedBy(h) {
			h = &hour{base: base, metrics: map[uint64]*metricCount{}}
			l.hours[base] = h
			l.grow(h, hourBytes)
		}
		h.held = true
		held = append(held, h)
		if !h.loaded {
			wanted = append(wanted, h)
		}
	}
	return held, wanted
}

// release drops the hours that a failed load has left incomplete.
func (l *ledger) release(held []*hour, loaded bool) {
	now := time.Now()
	for _, h := range held {
		h.held = false
		h.used = now
		h.loaded = h.loaded || loaded
		if !h.loaded && l.hours[h.base] == h {
			l.forget(h)
		}
	}
}

// withHoursBefore lists what must be read to load the hours, which ascend.
func withHoursBefore(hours []*hour) (bases []int64) {
	for _, h := range hours {
		bases = append(bases, max(0, h.base-format.Hour), h.base)
	}
	return slices.Compact(bases)
}

// prefetch reads ahead what checking and adding the candidates will.
func (l *ledger) prefetch(candidates []*Candidate) {
	base := candidates[0].Base
	for _, h := range [...]*hour{l.hours[base-format.Hour], l.hours[base], l.hours[base+format.Hour]} {
		if h == nil {
			continue
		}
		for _, c := range candidates {
			h.series.prefetch(c.Labels.Hash())
		}
	}
}

// isActive reports whether a series is known to have a sample in an hour or in the one before.
func (l *ledger) isActive(h *hour, hash uint64) bool {
	if h.series.get(hash) != 0 {
		return true
	}
	before := l.hours[h.base-format.Hour]
	return before != nil && before.series.get(hash)&inHour != 0
}

// check returns the limit that one more series would break in its hour, if any.
func (l *ledger) check(c *Candidate) *Refusal {
	h := l.hours[c.Base]
	// A reduced hour serves a need only if no limit is within reach.
	if h.reduced() || l.isActive(h, c.Labels.Hash()) {
		return nil
	}
	metric := c.Labels.Metric()
	m := cmp.Or(h.metrics[metric.Hash], &metricCount{})
	if limit := c.limits.MaxSeriesPerMetric; exceeds(m.series+1, limit) {
		return RefuseSeries(MaxSeriesPerMetric, c.Labels, "its metric has reached the limit of "+digits(limit)+" active series")
	}
	// A tag has no more values than its metric has series.
	if limit := c.limits.MaxValuesPerTag; exceeds(m.series+1, limit) {
		for _, label := range c.Labels {
			count := m.values[label.Name]
			isFull := count != nil && *count >= limit
			if isFull && h.values.get(valueHash(metric, label)) == 0 {
				fault := "its label " + quote(label.Name) + " has reached the limit of " + digits(limit) + " active values"
				return RefuseSeries(MaxValuesPerTag, c.Labels, fault)
			}
		}
	}
	if limit := l.limits.MaxSeries; exceeds(h.series.size()+1, limit) {
		return RefuseSeries(MaxSeries, c.Labels, "the server has reached the limit of "+digits(limit)+" active series")
	}
	return nil
}

// add counts a series with a sample in the hour at base.
func (l *ledger) add(base int64, set labelset.Set) {
	l.mark(l.hours[base], inHour, set)
	l.mark(l.hours[base+format.Hour], inHourBefore, set)
}

func (l *ledger) mark(h *hour, where presence, set labelset.Set) {
	if h == nil {
		return
	}
	if h.reduced() {
		h.ceiling++
		return
	}
	was := h.series.mark(set.Hash(), where)
	if was&where != 0 {
		return
	}
	metric := set.Metric()
	m := h.metrics[metric.Hash]
	if m == nil {
		m = &metricCount{name: strings.Clone(metric.Value)}
		if l.limits.For(m.name).MaxValuesPerTag > 0 {
			m.values = map[string]*int{}
		}
		h.metrics[metric.Hash] = m
		l.grow(h, nameBytes+len(m.name))
	}
	if where == inHourBefore {
		m.fromHourBefore++
	}
	if was != 0 {
		return
	}
	m.series++
	l.grow(h, hashBytes)
	if m.values != nil {
		l.countValues(h, m, set)
	}
}

// countValues counts those of a new series' label values that are new to its metric.
func (l *ledger) countValues(h *hour, m *metricCount, set labelset.Set) {
	metric := set.Metric()
	for _, label := range set {
		if label == metric {
			continue
		}
		was := h.values.mark(valueHash(metric, label), inHour)
		if was != 0 {
			continue
		}
		count := m.values[label.Name]
		if count == nil {
			count = new(int)
			m.values[strings.Clone(label.Name)] = count
			l.grow(h, nameBytes+len(label.Name))
		}
		l.grow(h, hashBytes)
		*count++
	}
}
