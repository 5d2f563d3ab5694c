package guard

import (
	"unicode/utf8"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/model/relabel"

	"github.com/promtsd/promtsd/storage/table"
	"github.com/promtsd/promtsd/translate"
)

// screen relabels the candidates, and returns those that pass the checks which
// need no counts.
func (g *Guard) screen(limits *Limits, candidates []Candidate) []*Candidate {
	valid := make([]*Candidate, 0, len(candidates))
	builder := labels.NewBuilder(labels.EmptyLabels())
	var lastMetric string
	var lastLimits MetricLimits
	for i := range candidates {
		c := &candidates[i]
		if c.Refusal != nil {
			continue
		}
		if len(limits.Relabel) > 0 {
			builder.Reset(c.Labels)
			if !relabel.ProcessBuilder(builder, limits.Relabel...) {
				continue
			}
			c.Labels = builder.Labels()
		}
		c.Labels = c.Labels.WithoutEmpty()
		if c.Refusal = g.checkStorable(c.Labels); c.Refusal != nil {
			continue
		}
		if metric := translate.Metric(c.Labels); metric != lastMetric {
			lastMetric, lastLimits = metric, limits.For(metric)
		}
		c.limits = lastLimits
		if refusal := checkSizes(c.limits, c.Labels); refusal == nil || !c.refuse(limits, refusal) {
			valid = append(valid, c)
		}
	}
	return valid
}

// checkStorable finds what no setting can allow.
func (g *Guard) checkStorable(ls labels.Labels) (refusal *Refusal) {
	if translate.Metric(ls) == "" {
		return RefuseSeries(InvalidLabels, ls, "it has no metric name")
	}
	count, previous := 0, ""
	ls.Range(func(l labels.Label) {
		switch count++; {
		case refusal != nil:
		case l.Name == "":
			refusal = RefuseSeries(InvalidLabels, ls, "a label has no name")
		case l.Name == previous:
			refusal = RefuseSeries(InvalidLabels, ls, "the label "+quote(l.Name)+" is given twice")
		case !utf8.ValidString(l.Name) || !utf8.ValidString(l.Value):
			refusal = RefuseSeries(InvalidLabels, ls, "the label "+quote(l.Name)+" is not valid UTF-8")
		case !g.db.UIDs().Fits(l.Name) || !g.db.UIDs().Fits(l.Value):
			refusal = RefuseSeries(MaxValueBytes, ls, "the label "+quote(l.Name)+" is longer than the "+digits(table.MaxKeyBytes)+" bytes that a table can hold")
		case count > g.db.MaxTags():
			refusal = RefuseSeries(MaxTags, ls, "it has more labels than the "+digits(g.db.MaxTags())+" that a row key can hold")
		}
		previous = l.Name
	})
	return refusal
}

func exceeds(count, limit int) bool { return limit > 0 && count > limit }

func checkSizes(limits MetricLimits, ls labels.Labels) (refusal *Refusal) {
	if tags := ls.Len() - 1; exceeds(tags, limits.MaxTags) {
		return RefuseSeries(MaxTags, ls, "it has "+digits(tags)+" labels, and the limit is "+digits(limits.MaxTags))
	}
	ls.Range(func(l labels.Label) {
		name := l.Name
		if name == model.MetricNameLabel {
			name = l.Value
		}
		switch {
		case refusal != nil:
		case exceeds(len(name), limits.MaxNameBytes):
			refusal = RefuseSeries(MaxNameBytes, ls, "the name "+quote(name)+" has "+digits(len(name))+" bytes, and the limit is "+digits(limits.MaxNameBytes))
		case l.Name != model.MetricNameLabel && exceeds(len(l.Value), limits.MaxValueBytes):
			refusal = RefuseSeries(MaxValueBytes, ls, "the value of "+quote(name)+" has "+digits(len(l.Value))+" bytes, and the limit is "+digits(limits.MaxValueBytes))
		}
	})
	return refusal
}
