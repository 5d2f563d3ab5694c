package query

import (
	"slices"

	"github.com/prometheus/prometheus/model/histogram"
	"github.com/prometheus/prometheus/promql"
	"github.com/prometheus/prometheus/promql/parser"
	"github.com/prometheus/prometheus/util/annotations"
)

// A delta holds what was counted since the sample before it. Prometheus's functions would take
// each for a counter that has just reset: they would leave out a window's first, and extrapolate
// from the rest. Two requests four minutes apart would count as three. So over deltas the four
// functions that are told start times are ours, and add the samples up.
//
// The engine finds functions in one table for the whole process, and tells them nothing of a sample
// but its start time. So they are replaced there, and a delta's start is given negated.

// deltaFunction evaluates a window that holds only deltas.
type deltaFunction func(window deltaWindow) (promql.Vector, annotations.Annotations)

var _ = replaceFunctions(map[string]deltaFunction{
	"increase": deltaWindow.increase,
	"rate":     deltaWindow.rate,
	"irate":    deltaWindow.irate,
	"resets":   deltaWindow.resets,
})

func isDeltaStart(start int64) bool { return start < 0 }

func replaceFunctions(functions map[string]deltaFunction) bool {
	for name, overDeltas := range functions {
		promql.FunctionCalls[name] = withDeltas(promql.FunctionCalls[name], overDeltas)
	}
	return true
}

// withDeltas leaves a window with no deltas to the usual function.
func withDeltas(usual promql.FunctionCall, overDeltas deltaFunction) promql.FunctionCall {
	return func(
		vectors []promql.Vector, series promql.Matrix, args parser.Expressions, helper *promql.EvalNodeHelper,
	) (promql.Vector, annotations.Annotations) {
		starts := helper.StartTimestamps
		if starts == nil {
			return usual(vectors, series, args, helper)
		}
		ends, deltaEnds := countEnds(starts)
		switch deltaEnds {
		case 0:
			return usual(vectors, series, args, helper)
		case ends:
			return overDeltas(deltaWindow{series: series[0], args: args, helper: helper})
		}
		// The sender has changed between deltas and running totals. The best that can be
		// done is what Prometheus does, which takes each delta for a reset.
		helper.StartTimestamps = &promql.StartTimestamps{Floats: asTimes(starts.Floats), Histograms: asTimes(starts.Histograms)}
		defer func() { helper.StartTimestamps = starts }()
		return usual(vectors, series, args, helper)
	}
}

// countEnds looks at the first and last of a window's floats and of its histograms, and counts the deltas among them.
func countEnds(starts *promql.StartTimestamps) (ends, deltas int) {
	for _, list := range [...][]int64{starts.Floats, starts.Histograms} {
		if len(list) == 0 {
			continue
		}
		for _, start := range [...]int64{list[0], list[len(list)-1]} {
			ends++
			if isDeltaStart(start) {
				deltas++
			}
		}
	}
	return ends, deltas
}

func asTimes(starts []int64) []int64 {
	times := slices.Clone(starts)
	for i, start := range times {
		if isDeltaStart(start) {
			times[i] = ^start
		}
	}
	return times
}

// deltaWindow is one series' deltas in a range selector, at one step.
type deltaWindow struct {
	series promql.Series
	args   parser.Expressions
	helper *promql.EvalNodeHelper
}

func (w deltaWindow) increase() (promql.Vector, annotations.Annotations) { return w.sumPer(1) }

func (w deltaWindow) rate() (promql.Vector, annotations.Annotations) {
	return w.sumPer(w.args[0].(*parser.MatrixSelector).Range.Seconds())
}

// irate is the last delta, over the time for which it was counted.
func (w deltaWindow) irate() (promql.Vector, annotations.Annotations) {
	var times []int64
	starts := w.helper.StartTimestamps.Floats
	if floats := w.series.Floats; len(floats) > 0 {
		times = []int64{floats[max(len(floats)-2, 0)].T, floats[len(floats)-1].T}
		w.series.Floats = floats[len(floats)-1:]
	} else {
		histograms := w.series.Histograms
		times = []int64{histograms[max(len(histograms)-2, 0)].T, histograms[len(histograms)-1].T}
		w.series.Histograms = histograms[len(histograms)-1:]
		starts = w.helper.StartTimestamps.Histograms
	}
	previous, last := times[0], times[1]
	began := ^starts[len(starts)-1]
	if began == last { // It has no start time.
		began = previous
	}
	if began == last {
		return w.helper.Out, nil
	}
	return w.sumPer(float64(last-began) / 1000)
}

// resets is 0, since a delta has no running total to lose.
func (w deltaWindow) resets() (promql.Vector, annotations.Annotations) {
	return append(w.helper.Out, promql.Sample{}), nil
}

// sumPer divides the sum of the deltas by some seconds.
func (w deltaWindow) sumPer(seconds float64) (promql.Vector, annotations.Annotations) {
	sum, warnings := promql.FunctionCalls["sum_over_time"](nil, promql.Matrix{w.series}, w.args, w.helper)
	for i := range sum {
		if sum[i].H == nil {
			sum[i].F /= seconds
			continue
		}
		sum[i].H.Div(seconds)
		sum[i].H.CounterResetHint = histogram.GaugeType
	}
	return sum, warnings
}
