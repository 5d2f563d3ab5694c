package guard

import (
	"encoding/binary"
	"slices"
	"strings"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/model/relabel"

	"github.com/promtsd/promtsd/storage/labelset"
)

// mostOutcomes is reached where parts do not repeat, and remembering only costs.
const mostOutcomes = 1 << 14

// relabeller applies rules to the series of one table. Most rules concern a
// label or two, which many series share. So Prometheus's code is given just that
// part of a series, and its answer serves every series with the same part.
type relabeller struct {
	rules []*relabel.Config
	// inParts is false if a rule may write any label.
	inParts bool
	table   *labelset.Table
	builder *labels.Builder
	// outcomes are by a rule's number and those of a part's labels.
	outcomes map[string]outcome

	key              []byte
	now, next, parts labelset.Set
}

type outcome struct {
	labels labelset.Set
	keep   bool
}

func newRelabeller(rules []*relabel.Config, table *labelset.Table) *relabeller {
	writesAny := func(rule *relabel.Config) bool {
		return rule.Action == relabel.LabelMap || strings.Contains(rule.TargetLabel, "$")
	}
	return &relabeller{
		rules: rules, inParts: !slices.ContainsFunc(rules, writesAny), table: table,
		builder: labels.NewBuilder(labels.EmptyLabels()), outcomes: map[string]outcome{},
	}
}

func (r *relabeller) apply(series labelset.Set) outcome {
	if !r.inParts || len(r.outcomes) > mostOutcomes {
		return r.process(series, r.rules...)
	}
	r.now = append(r.now[:0], series...)
	for n, rule := range r.rules {
		r.next, r.parts = r.next[:0], r.parts[:0]
		byLabel := rule.Action == relabel.LabelDrop || rule.Action == relabel.LabelKeep
		for i, l := range r.now {
			switch {
			case byLabel:
				r.next = append(r.next, r.recall(n, r.now[i:i+1]).labels...)
			case l.Name == rule.TargetLabel || slices.Contains(rule.SourceLabels, model.LabelName(l.Name)):
				r.parts = append(r.parts, l)
			default:
				r.next = append(r.next, l)
			}
		}
		if !byLabel {
			o := r.recall(n, r.parts)
			if !o.keep {
				return o
			}
			r.next = append(r.next, o.labels...)
		}
		r.now, r.next = r.next, r.now
	}
	return outcome{r.table.Join(r.now), true}
}

// recall returns what one rule makes of some labels, which are in any order.
func (r *relabeller) recall(rule int, part []*labelset.Label) outcome {
	r.key = binary.LittleEndian.AppendUint32(r.key[:0], uint32(rule))
	for _, l := range part {
		r.key = binary.LittleEndian.AppendUint32(r.key, l.Number)
	}
	o, known := r.outcomes[string(r.key)]
	if !known {
		o = r.process(r.table.Join(part), r.rules[rule])
		r.outcomes[string(r.key)] = o
	}
	return o
}

func (r *relabeller) process(series labelset.Set, rules ...*relabel.Config) outcome {
	r.builder.Reset(series.Labels())
	if !relabel.ProcessBuilder(r.builder, rules...) {
		return outcome{}
	}
	return outcome{r.table.Of(r.builder.Labels()), true}
}
