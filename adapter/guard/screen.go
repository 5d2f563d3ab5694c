package guard

import (
	"unicode/utf8"

	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/model/relabel"

	"github.com/promtsd/promtsd/internal/labelset"
	"github.com/promtsd/promtsd/storage/table"
)

// screened is what screening knows of one label.
type screened struct {
	storable bool
	// limits are set once the label is seen as a metric.
	limits *MetricLimits
}

// screen relabels the candidates, and lists those that pass the checks which
// need no counts.
func (g *Guard) screen(limits *Limits, a *Admission) {
	builder := labels.NewBuilder(labels.EmptyLabels())
	for i := range a.Candidates {
		c := &a.Candidates[i]
		if c.Refusal != nil {
			continue
		}
		if len(limits.Relabel) > 0 {
			builder.Reset(c.Labels.Labels())
			keep := relabel.ProcessBuilder(builder, limits.Relabel...)
			if !keep {
				continue
			}
			c.Labels = a.Labels.Of(builder.Labels())
		}
		for len(a.screened) < a.Labels.Len() {
			a.screened = append(a.screened, screened{})
		}
		c.Refusal = g.checkStorable(c.Labels, a.screened)
		if c.Refusal != nil {
			continue
		}
		metric := c.Labels.Metric()
		known := &a.screened[metric.Number]
		if known.limits == nil {
			known.limits = limits.For(metric.Value)
		}
		c.limits = known.limits
		c.noteBreach(limits, checkSizes(c.limits, c.Labels))
		if c.Refusal == nil {
			a.valid = append(a.valid, c)
		}
	}
}

// checkStorable finds what no setting can allow.
func (g *Guard) checkStorable(set labelset.Set, known []screened) *Refusal {
	if set.Metric() == nil {
		return RefuseSeries(InvalidLabels, set, "it has no metric name")
	}
	for i, l := range set {
		switch {
		case i > 0 && l.Name == set[i-1].Name:
			return RefuseSeries(InvalidLabels, set, "the label "+quote(l.Name)+" is given twice")
		case known[l.Number].storable:
		case l.Name == "":
			return RefuseSeries(InvalidLabels, set, "a label has no name")
		case !utf8.ValidString(l.Name) || !utf8.ValidString(l.Value):
			return RefuseSeries(InvalidLabels, set, "the label "+quote(l.Name)+" is not valid UTF-8")
		case !g.uids.Fits(l.Name) || !g.uids.Fits(l.Value):
			limit := digits(table.MaxKeyBytes)
			fault := "the label " + quote(l.Name) + " is longer than the " + limit + " bytes that a table can hold"
			return RefuseSeries(MaxValueBytes, set, fault)
		default:
			known[l.Number].storable = true
		}
	}
	if len(set) > g.maxTags {
		return RefuseSeries(MaxTags, set, "it has more labels than the "+digits(g.maxTags)+" that a row key can hold")
	}
	return nil
}

func exceeds(count, limit int) bool { return limit > 0 && count > limit }

func checkSizes(limits *MetricLimits, set labelset.Set) *Refusal {
	if tags := len(set) - 1; exceeds(tags, limits.MaxTags) {
		return RefuseSeries(MaxTags, set, "it has "+digits(tags)+" labels, and the limit is "+digits(limits.MaxTags))
	}
	for _, l := range set {
		name := l.Name
		if l.IsMetric() {
			name = l.Value
		}
		switch {
		case exceeds(len(name), limits.MaxNameBytes):
			return RefuseSeries(MaxNameBytes, set, "the name "+quote(name)+" "+hasBytesOver(name, limits.MaxNameBytes))
		case exceeds(len(l.Value), limits.MaxValueBytes) && !l.IsMetric():
			return RefuseSeries(MaxValueBytes, set, "the value of "+quote(name)+" "+hasBytesOver(l.Value, limits.MaxValueBytes))
		}
	}
	return nil
}
