package query

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/model/value"
	"github.com/prometheus/prometheus/promql"
	"github.com/prometheus/prometheus/promql/parser"
	promstorage "github.com/prometheus/prometheus/storage"
	"github.com/prometheus/prometheus/tsdb/chunkenc"
	"github.com/prometheus/prometheus/util/annotations"
)

// rateSum evaluates a shard of sum(rate(x[d])), the usual fleet-wide query, over
// floats. The function and the summation are Prometheus's. Only the window is
// ours: it slides over a slice, where the engine, which spends most of its time
// on that, copies samples through two buffers at each step.
type rateSum struct {
	node     *parser.AggregateExpr
	call     *parser.Call
	selector *parser.VectorSelector
	width    int64
	steps    steps

	samples []promql.FPoint // of the current series
	// starts has the start time of each of the samples, or is empty if none has one.
	starts   []int64
	group    groupSum
	warnings annotations.Annotations
	// partial says that other shards hold the rest of the group.
	partial bool

	// The function's arguments, kept here so that no series allocates them.
	window       [1]promql.Series
	helper       promql.EvalNodeHelper
	out          [1]promql.Sample
	windowStarts promql.StartTimestamps
}

// rateSumMemory outlives a shard, which over a long range is only a series or two.
type rateSumMemory struct {
	iterator chunkenc.Iterator
	samples  []promql.FPoint
}

var rateSumMemories = sync.Pool{New: func() any { return new(rateSumMemory) }}

// newRateSum returns nil for an aggregation of any other form.
func newRateSum(a aggregation, at steps) *rateSum {
	call, ok := a.node.Expr.(*parser.Call)
	if !ok || a.node.Op != parser.SUM || !slices.Contains([]string{"rate", "increase", "irate", "delta"}, call.Func.Name) ||
		a.selector.Anchored || a.selector.Smoothed || a.selector.Timestamp != nil {
		return nil
	}
	window, ok := call.Args[0].(*parser.MatrixSelector)
	if !ok {
		return nil
	}
	a.selector.Offset = a.selector.OriginalOffset
	return &rateSum{
		node:     a.node,
		call:     call,
		selector: a.selector,
		width:    window.Range.Milliseconds(),
		steps:    at,
		group:    newGroupSum(at),
	}
}

// evaluate takes series in the order of their groups. It returns nil if it
// meets a histogram, or too many samples: those are for the engine.
func (r *rateSum) evaluate(ctx context.Context, series []promstorage.Series, maxSamples int) *promql.Result {
	var matrix promql.Matrix
	memory := rateSumMemories.Get().(*rateSumMemory)
	it := memory.iterator
	r.samples = memory.samples
	defer func() {
		memory.iterator, memory.samples = it, r.samples
		rateSumMemories.Put(memory)
	}()
	groups := newGrouper(r.node)
	group := groups.hash(series[0].Labels())
	for i, s := range series {
		it = s.Iterator(it)
		if !r.read(it, maxSamples) {
			return nil
		}
		if err := cmp.Or(it.Err(), r.add(ctx, s.Labels())); err != nil {
			return &promql.Result{Err: err}
		}
		if i+1 < len(series) {
			previous := group
			group = groups.hash(series[i+1].Labels())
			if group == previous {
				continue
			}
		}
		matrix = r.group.close(matrix, groupLabels(r.node, s.Labels()), r.partial)
	}
	if len(matrix) == 0 {
		return &promql.Result{Value: matrix}
	}
	r.warnings.Merge(r.notACounter(series[0].Labels().Get(model.MetricNameLabel)))
	return &promql.Result{Value: matrix, Warnings: r.warnings}
}

func (r *rateSum) read(it chunkenc.Iterator, maxSamples int) bool {
	r.starts = r.starts[:0]
	if own, ok := it.(*iterator); ok && !own.run.HasBlobs() && len(own.points) <= maxSamples {
		samples := slices.Grow(r.samples[:0], len(own.points))
		for i := range own.points {
			p := &own.points[i]
			v := p.Float()
			if value.IsStaleNaN(v) {
				continue
			}
			if p.Start != 0 {
				r.setStart(len(samples), engineStart(*p))
			}
			samples = append(samples, promql.FPoint{T: p.T, F: v})
		}
		r.setSamples(samples)
		return true
	}
	samples, kind := r.samples[:0], it.Next()
	for ; kind == chunkenc.ValFloat && len(samples) < maxSamples; kind = it.Next() {
		if t, v := it.At(); !value.IsStaleNaN(v) {
			r.setStart(len(samples), it.AtST())
			samples = append(samples, promql.FPoint{T: t, F: v})
		}
	}
	r.setSamples(samples)
	return kind == chunkenc.ValNone
}

// setStart takes the start time of the sample at a position, which is past all earlier ones.
func (r *rateSum) setStart(position int, start int64) {
	if start != 0 {
		r.starts = append(r.starts, make([]int64, position-len(r.starts))...)
		r.starts = append(r.starts, start)
	}
}

func (r *rateSum) setSamples(samples []promql.FPoint) {
	r.samples = samples
	r.helper.StartTimestamps = nil
	if len(r.starts) > 0 {
		r.starts = append(r.starts, make([]int64, len(samples)-len(r.starts))...)
		r.helper.StartTimestamps = &r.windowStarts
	}
}

// add adds the current series' value at each step to its group's.
func (r *rateSum) add(ctx context.Context, set labels.Labels) error {
	function := promql.FunctionCalls[r.call.Func.Name]
	window, helper := r.window[:], &r.helper
	window[0].Metric = set
	helper.Out = r.out[:0]
	samples, offset := r.samples, r.selector.Offset.Milliseconds()
	first, past := 0, 0
	for step := 0; step < r.steps.count && first < len(samples); step++ {
		helper.Ts = r.steps.start + int64(step)*r.steps.interval
		const fewSamples = 10_000
		if (step%256 == 0 || past-first > fewSamples) && ctx.Err() != nil {
			return ctx.Err()
		}
		end := helper.Ts - offset
		for past < len(samples) && samples[past].T <= end {
			past++
		}
		for first < past && samples[first].T <= end-r.width {
			first++
		}
		if first == past {
			continue
		}
		window[0].Floats = samples[first:past]
		if len(r.starts) > 0 {
			r.windowStarts.Floats = r.starts[first:past]
		}
		result, warnings := function(nil, window, r.call.Args, helper)
		if warnings != nil { // Some start times overlap.
			r.warnings.Merge(warnings)
		}
		if len(result) > 0 {
			r.group.add(step, result[0].F)
		}
	}
	return nil
}

// notACounter is the hint that the engine gives on the same query.
func (r *rateSum) notACounter(metric string) annotations.Annotations {
	counter := slices.ContainsFunc([]string{"_total", "_sum", "_count", "_bucket"}, func(suffix string) bool {
		return strings.HasSuffix(metric, suffix)
	})
	if counter || r.call.Func.Name != "rate" && r.call.Func.Name != "increase" {
		return nil
	}
	return annotations.New().Add(annotations.NewPossibleNonCounterInfo(metric, r.call.Args[0].PositionRange()))
}
