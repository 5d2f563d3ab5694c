package query

import (
	"math"
	"slices"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/promql"
	"github.com/prometheus/prometheus/promql/parser"
	"github.com/prometheus/prometheus/util/kahansum"
)

// groupSum adds up one group's values at each step, as the engine does.
type groupSum struct {
	steps steps
	sums  []stepSum
}

type stepSum struct {
	sum, compensation float64
	seen              bool
}

func newGroupSum(at steps) groupSum { return groupSum{steps: at, sums: make([]stepSum, at.count)} }

func (g *groupSum) add(step int, v float64) {
	s := &g.sums[step]
	s.sum, s.compensation = kahansum.Inc(v, s.sum, s.compensation)
	s.seen = true
}

// close appends the group's result, and starts the next group. A partial sum is
// two series, since rounding it to one would lose what other shards may cancel.
func (g *groupSum) close(matrix promql.Matrix, metric labels.Labels, partial bool) promql.Matrix {
	var sums, compensations []promql.FPoint
	for step, s := range g.sums {
		if !s.seen {
			continue
		}
		t, total := g.steps.start+int64(step)*g.steps.interval, s.sum+s.compensation
		if sums == nil {
			sums = make([]promql.FPoint, 0, len(g.sums)-step)
		}
		if !partial || s.compensation == 0 || math.IsNaN(total) {
			sums = append(sums, promql.FPoint{T: t, F: total})
			continue
		}
		sums = append(sums, promql.FPoint{T: t, F: s.sum})
		compensations = append(compensations, promql.FPoint{T: t, F: s.compensation})
	}
	clear(g.sums)
	for _, points := range [][]promql.FPoint{sums, compensations} {
		if len(points) > 0 {
			matrix = append(matrix, promql.Series{Metric: metric, Floats: points})
		}
	}
	return matrix
}

func groupLabels(node *parser.AggregateExpr, member labels.Labels) labels.Labels {
	if node.Without {
		kept := labels.NewBuilder(member).Del(node.Grouping...)
		return kept.Del(model.MetricNameLabel, model.MetricTypeLabel, model.MetricUnitLabel).Labels()
	}
	return member.MatchLabels(true, node.Grouping...)
}

// partialSum sums the floats of a shard's operand, which must all be of one group.
func partialSum(node *parser.AggregateExpr, operand promql.Matrix, at steps) promql.Matrix {
	if len(operand) == 0 {
		return nil
	}
	sum := newGroupSum(at)
	for _, s := range operand {
		for _, p := range s.Floats {
			sum.add(int((p.T-at.start)/at.interval), p.F)
		}
	}
	return sum.close(nil, groupLabels(node, operand[0].Metric), true)
}

func hasHistograms(matrix promql.Matrix) bool {
	return slices.ContainsFunc(matrix, func(s promql.Series) bool { return len(s.Histograms) > 0 })
}
