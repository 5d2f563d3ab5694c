package query

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"runtime"
	"slices"
	"sort"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/model/value"
	"github.com/prometheus/prometheus/promql"
	"github.com/prometheus/prometheus/promql/parser"
	"github.com/prometheus/prometheus/schema"
	promstorage "github.com/prometheus/prometheus/storage"
	"github.com/prometheus/prometheus/util/annotations"
	"golang.org/x/sync/errgroup"

	"github.com/promtsd/promtsd/internal/memlimit"
)

// DefaultShardCost makes shards small enough that what the engine holds for one
// stays in a core's cache, and large enough that starting one costs little.
const DefaultShardCost = 128 << 10

// splitQuery evaluates each large aggregation in shards, and then has the engine
// evaluate the whole expression with their results in the aggregation's place:
// count(x) becomes sum(the shards' counts).
//
// A selector whose Series are set is not selected again. That is how series are
// handed to the engine here.
type splitQuery struct {
	promql.Query
	engine *Engine
	source promstorage.Queryable
	// prepare parses the text afresh. The engine changes the tree that it
	// evaluates, so each shard needs its own.
	prepare func() (promql.Query, error)

	// answer is set if nothing is left for the engine.
	answer *promql.Result

	mutex    sync.Mutex
	warnings annotations.Annotations
	held     atomic.Int64 // samples in the shards' results
}

func statement(q promql.Query) *parser.EvalStmt { return q.Statement().(*parser.EvalStmt) }

func (q *splitQuery) Exec(ctx context.Context) *promql.Result {
	defer memlimit.Undeclared(ctx)()
	for i, a := range splittable(statement(q).Expr) {
		if err := q.split(ctx, i, a); err != nil {
			return &promql.Result{Err: err, Warnings: q.warnings}
		}
	}
	result := q.answer
	if result == nil {
		result = q.Query.Exec(ctx)
	}
	if len(q.warnings) > 0 {
		result.Warnings.Merge(q.warnings)
	}
	return result
}

// split selects the series of the aggregation of that index and, if they are
// many, evaluates it.
func (q *splitQuery) split(ctx context.Context, index int, a aggregation) error {
	part := *statement(q)
	part.Expr = a.node
	start, end := promql.FindMinMaxTime(&part)
	series, err := q.selectSeries(ctx, start, end, a.selector.LabelMatchers)
	if err != nil {
		return err
	}
	a.selector.Series = series

	const usualInterval, seriesCost = 15 * time.Second, 20
	cost := seriesCost + (end-start)/usualInterval.Milliseconds() + int64(stepsOf(&part).count)
	size := int(max(int64(q.engine.shardCost)/max(cost, 1), 1))
	// Series that differ only in name can collide once it is dropped, and the
	// engine has to see both to say so.
	if len(series) == 0 || !sameName(series) {
		return nil
	}
	how, _ := mergeOf(a.node.Op)
	shards := cutShards(series, a.node, size, how.wholeGroups)
	if len(shards) == 1 {
		q.answerWhole(ctx, a, shards[0].series)
		return nil
	}
	results, err := q.evaluate(ctx, index, shards)
	if errors.Is(err, errUnsplittable) {
		return nil
	}
	if err != nil {
		return err
	}
	a.node.Op, a.node.Param = how.op, nil
	a.node.Expr = &parser.VectorSelector{Series: results, PosRange: a.node.Expr.PositionRange()}
	return nil
}

// answerWhole spares the engine a graph that is one rateSum and nothing else.
func (q *splitQuery) answerWhole(ctx context.Context, a aggregation, series []promstorage.Series) {
	whole := statement(q)
	if whole.Expr != parser.Expr(a.node) || whole.Interval == 0 {
		return
	}
	if quick := newRateSum(a, stepsOf(whole)); quick != nil {
		q.answer = quick.evaluate(ctx, series, q.engine.options.MaxSamples)
	}
	if q.answer == nil || q.answer.Err != nil {
		return
	}
	if matrix := asMatrix(q.answer.Value); matrix.TotalSamples() > q.engine.options.MaxSamples {
		q.answer = nil // The engine has the error for this.
	} else {
		sort.Sort(matrix)
	}
}

func (q *splitQuery) selectSeries(
	ctx context.Context, start, end int64, matchers []*labels.Matcher,
) ([]promstorage.Series, error) {
	querier, err := q.source.Querier(start, end)
	if err != nil {
		return nil, err
	}
	set := querier.Select(ctx, true, &promstorage.SelectHints{Start: start, End: end}, matchers...)
	series := []promstorage.Series{}
	for set.Next() {
		series = append(series, set.At())
	}
	q.warnings.Merge(set.Warnings())
	return series, errors.Join(set.Err(), querier.Close())
}

func sameName(series []promstorage.Series) bool {
	first := schema.NewMetadataFromLabels(series[0].Labels())
	return !slices.ContainsFunc(series, func(s promstorage.Series) bool {
		return schema.NewMetadataFromLabels(s.Labels()) != first
	})
}

// grouper tells an aggregation's groups apart as the engine does, by a hash.
type grouper struct {
	names   []string
	without bool
	buffer  []byte
}

func newGrouper(node *parser.AggregateExpr) *grouper {
	return &grouper{names: slices.Sorted(slices.Values(node.Grouping)), without: node.Without}
}

func (g *grouper) hash(set labels.Labels) (hash uint64) {
	if g.without {
		hash, g.buffer = set.HashWithoutLabels(g.buffer, g.names...)
	} else {
		hash, g.buffer = set.HashForLabels(g.buffer, g.names...)
	}
	return hash
}

// shard is some of an aggregation's series.
type shard struct {
	series []promstorage.Series
	// partial says that they are a piece of one group. Otherwise they are whole groups.
	partial bool
}

// cutShards deals series into shards of about that size, group by group. Groups
// and their members keep their order, and a group is cut only if it must be, so
// most results are bit for bit those of one evaluation.
func cutShards(series []promstorage.Series, node *parser.AggregateExpr, size int, wholeGroups bool) []shard {
	grouper := newGrouper(node)
	var groups [][]promstorage.Series
	indexes := map[uint64]int{}
	for _, s := range series {
		hash := grouper.hash(s.Labels())
		index, ok := indexes[hash]
		if !ok {
			index, indexes[hash] = len(groups), len(groups)
			groups = append(groups, nil)
		}
		groups[index] = append(groups[index], s)
	}
	var shards []shard
	for _, group := range groups {
		last := len(shards) - 1
		switch {
		case len(group) > size && !wholeGroups:
			for piece := range slices.Chunk(group, size) {
				shards = append(shards, shard{series: piece, partial: true})
			}
		case last >= 0 && !shards[last].partial && len(shards[last].series)+len(group) <= size:
			shards[last].series = append(shards[last].series, group...)
		default:
			shards = append(shards, shard{series: group})
		}
	}
	return shards
}

// errUnsplittable means that a shard met what only the whole can judge, such
// as floats mixed with histograms. The aggregation is then evaluated in one piece.
var errUnsplittable = errors.New("the aggregation cannot be split")

func (q *splitQuery) evaluate(ctx context.Context, index int, shards []shard) ([]promstorage.Series, error) {
	results := make([][]promstorage.Series, len(shards))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i, s := range shards {
		if ctx.Err() != nil {
			break
		}
		group.Go(func() (err error) {
			defer func() { // As in the engine, a bug fails the query and not the server.
				if cause := recover(); cause != nil {
					err = fmt.Errorf("unexpected error: %v", cause)
				}
			}()
			results[i], err = q.evaluateShard(ctx, index, s)
			return err
		})
	}
	stopped := ctx.Err() // Read before Wait, which ends the context.
	if err := group.Wait(); err != nil || stopped != nil {
		return nil, cmp.Or(err, stopped)
	}
	return append([]promstorage.Series{}, slices.Concat(results...)...), nil
}

// errHistograms means that a partial sum is for the engine to make.
var errHistograms = errors.New("the operand has histograms")

func (q *splitQuery) evaluateShard(ctx context.Context, index int, s shard) ([]promstorage.Series, error) {
	results, err := q.tryShard(ctx, index, s)
	if errors.Is(err, errHistograms) {
		return q.tryShard(ctx, index, shard{series: s.series})
	}
	return results, err
}

func (q *splitQuery) tryShard(ctx context.Context, index int, s shard) ([]promstorage.Series, error) {
	own, err := q.prepare()
	if err != nil {
		return nil, err
	}
	defer own.Close()
	part := statement(own)
	a := splittable(part.Expr)[index]
	part.Expr, a.selector.Series = a.node, s.series
	var result *promql.Result
	if quick := newRateSum(a, stepsOf(part)); quick != nil {
		quick.partial = s.partial
		result = quick.evaluate(ctx, s.series, q.engine.options.MaxSamples)
	}
	// The engine would round a partial sum, so it evaluates only the operand.
	sumsItself := result == nil && s.partial && a.node.Op == parser.SUM
	if sumsItself {
		part.Expr = a.node.Expr
	}
	if result == nil {
		result = own.Exec(ctx)
	}
	if result.Err != nil {
		return nil, result.Err
	}
	for _, warning := range result.Warnings {
		if !errors.Is(warning, annotations.PromQLInfo) {
			return nil, errUnsplittable
		}
	}
	matrix := asMatrix(result.Value)
	if sumsItself && hasHistograms(matrix) {
		return nil, errHistograms
	}
	if sumsItself {
		matrix = partialSum(a.node, matrix, stepsOf(part))
	}
	if q.held.Add(int64(matrix.TotalSamples())) > int64(q.engine.options.MaxSamples) {
		return nil, promql.ErrTooManySamples("query execution")
	}
	q.mutex.Lock()
	q.warnings.Merge(result.Warnings)
	q.mutex.Unlock()

	results := make([]promstorage.Series, len(matrix))
	for i, s := range matrix {
		results[i] = exactSeries(s, stepsOf(part).interval)
	}
	return results, nil
}

// steps are the times at which a statement is evaluated, in milliseconds.
type steps struct {
	start, interval int64
	count           int
}

func stepsOf(s *parser.EvalStmt) steps {
	start, interval := s.Start.UnixMilli(), max(s.Interval.Milliseconds(), 1)
	return steps{start, interval, int((s.End.UnixMilli()-start)/interval) + 1}
}

func asMatrix(result parser.Value) promql.Matrix {
	vector, ok := result.(promql.Vector)
	if !ok {
		return result.(promql.Matrix)
	}
	matrix := make(promql.Matrix, len(vector))
	for i, s := range vector {
		matrix[i].Metric = s.Metric
		if s.H != nil {
			matrix[i].Histograms = []promql.HPoint{{T: s.T, H: s.H}}
		} else {
			matrix[i].Floats = []promql.FPoint{{T: s.T, F: s.F}}
		}
	}
	return matrix
}

// exactSeries copies a result, whose memory goes back to the engine, with a
// stale marker at the start of each gap, so that a selector does not fill it.
func exactSeries(s promql.Series, interval int64) promstorage.Series {
	exact := promql.Series{
		Metric: s.Metric, Histograms: slices.Clone(s.Histograms), Floats: make([]promql.FPoint, 0, len(s.Floats)+1),
	}
	floats, histograms := s.Floats, s.Histograms
	for len(floats)+len(histograms) > 0 {
		var next int64
		if len(histograms) == 0 || len(floats) > 0 && floats[0].T < histograms[0].T {
			exact.Floats = append(exact.Floats, floats[0])
			next, floats = floats[0].T+interval, floats[1:]
		} else {
			next, histograms = histograms[0].T+interval, histograms[1:]
		}
		if (len(floats) == 0 || floats[0].T != next) && (len(histograms) == 0 || histograms[0].T != next) {
			exact.Floats = append(exact.Floats, promql.FPoint{T: next, F: math.Float64frombits(value.StaleNaN)})
		}
	}
	return promql.NewStorageSeries(exact)
}
