package query

import (
	"slices"
	"strings"

	"github.com/prometheus/prometheus/promql/parser"
	"github.com/prometheus/prometheus/schema"
)

// aggregation is a node that can be evaluated over parts of its one selector's
// series, and then put together.
type aggregation struct {
	node     *parser.AggregateExpr
	selector *parser.VectorSelector
}

// splittable lists such nodes, always in the same order. It does not look
// inside subqueries or step-invariant parts, which have steps of their own.
func splittable(expr parser.Expr) []aggregation {
	switch e := expr.(type) {
	case *parser.AggregateExpr:
		selector := perSeries(e.Expr)
		if _, ok := mergeOf(e.Op); ok && selector != nil && (e.Param == nil || isNumber(e.Param)) &&
			(e.Without || !slices.ContainsFunc(e.Grouping, schema.IsMetadataLabel)) {
			return []aggregation{{e, selector}}
		}
		return splittable(e.Expr)
	case *parser.BinaryExpr:
		return append(splittable(e.LHS), splittable(e.RHS)...)
	case *parser.Call:
		if e.Func.Name == "info" { // It reads the times of the selectors below it.
			return nil
		}
		var found []aggregation
		for _, argument := range e.Args {
			found = append(found, splittable(argument)...)
		}
		return found
	case *parser.ParenExpr:
		return splittable(e.Expr)
	case *parser.UnaryExpr:
		return splittable(e.Expr)
	}
	return nil
}

// merge says how the results of an aggregation's shards are put together.
type merge struct {
	op parser.ItemType
	// wholeGroups keeps each group within one shard. Then op only ever sees one
	// value, and must leave it as it is.
	wholeGroups bool
}

func mergeOf(op parser.ItemType) (merge, bool) {
	switch op {
	case parser.SUM, parser.MIN, parser.MAX, parser.GROUP:
		return merge{op: op}, true
	case parser.COUNT:
		return merge{op: parser.SUM}, true
	case parser.AVG, parser.STDDEV, parser.STDVAR, parser.QUANTILE:
		return merge{op: parser.SUM, wholeGroups: true}, true
	}
	return merge{}, false
}

// perSeries returns the selector of an expression that treats each series by
// itself and keeps its labels, or nil.
func perSeries(expr parser.Expr) *parser.VectorSelector {
	switch e := expr.(type) {
	case *parser.VectorSelector:
		return e
	case *parser.MatrixSelector:
		return perSeries(e.VectorSelector)
	case *parser.ParenExpr:
		return perSeries(e.Expr)
	case *parser.UnaryExpr:
		return perSeries(e.Expr)
	case *parser.BinaryExpr:
		return onlyOperand(e.LHS, e.RHS)
	case *parser.Call:
		if isPerSeries(e.Func.Name) {
			return onlyOperand(e.Args...)
		}
	}
	return nil
}

// onlyOperand is perSeries of the one operand that is not a number.
func onlyOperand(operands ...parser.Expr) *parser.VectorSelector {
	others := slices.DeleteFunc(slices.Clone(operands), isNumber)
	if len(others) != 1 {
		return nil
	}
	return perSeries(others[0])
}

func isPerSeries(function string) bool {
	switch function {
	case "rate", "irate", "increase", "delta", "idelta", "deriv", "changes", "resets", "predict_linear",
		"abs", "ceil", "floor", "round", "clamp", "clamp_min", "clamp_max":
		return true
	}
	return strings.HasSuffix(function, "_over_time") && function != "absent_over_time"
}

func isNumber(expr parser.Expr) bool {
	if invariant, ok := expr.(*parser.StepInvariantExpr); ok {
		return isNumber(invariant.Expr)
	}
	_, ok := expr.(*parser.NumberLiteral)
	return ok
}
