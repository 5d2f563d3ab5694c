package query

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/promql"
	"github.com/prometheus/prometheus/promql/parser"
	promstorage "github.com/prometheus/prometheus/storage"
)

// maxTokens bounds an expression. The parser recurses, takes quadratic time on
// a deep one, and cannot be interrupted.
const maxTokens = 5000

// EngineOptions returns the settings of Prometheus's engine under the limits.
// Time and concurrency are left to Budgets.
func EngineOptions(limits Limits, logger *slog.Logger) promql.EngineOpts {
	const never = 100 * 365 * 24 * time.Hour
	return promql.EngineOpts{
		Logger:                   logger,
		MaxSamples:               limits.HeldSamples(),
		Timeout:                  never,
		NoStepSubqueryIntervalFn: func(int64) int64 { return time.Minute.Milliseconds() },
		// Without this the engine looks at its context only between series.
		EnableQueryCost:      true,
		EnableAtModifier:     true,
		EnableNegativeOffset: true,
		UseStartTimestamps:   true,
		Parser:               parser.NewParser(parser.Options{EnableUnquotedUTF8Names: true}),
	}
}

// Engine is Prometheus's PromQL engine, with large aggregations split by series
// over all cores. The series of its queryables must be safe to iterate concurrently.
type Engine struct {
	inner     *promql.Engine
	options   promql.EngineOpts
	shardCost int
}

// NewEngine returns an engine whose shards hold about shardCost samples and
// steps. The options must name a parser.
func NewEngine(options promql.EngineOpts, shardCost int) *Engine {
	return &Engine{inner: promql.NewEngine(options), options: options, shardCost: shardCost}
}

// NewInstantQuery prepares an evaluation at one time.
func (e *Engine) NewInstantQuery(
	ctx context.Context, source promstorage.Queryable, options promql.QueryOpts, text string, at time.Time,
) (promql.Query, error) {
	return e.newQuery(source, text, func(source promstorage.Queryable) (promql.Query, error) {
		return e.inner.NewInstantQuery(ctx, source, options, text, at)
	})
}

// NewRangeQuery prepares an evaluation at every step from start to end.
func (e *Engine) NewRangeQuery(
	ctx context.Context, source promstorage.Queryable, options promql.QueryOpts,
	text string, start, end time.Time, step time.Duration,
) (promql.Query, error) {
	return e.newQuery(source, text, func(source promstorage.Queryable) (promql.Query, error) {
		return e.inner.NewRangeQuery(ctx, source, options, text, start, end, step)
	})
}

func (e *Engine) newQuery(
	source promstorage.Queryable, text string, parse func(promstorage.Queryable) (promql.Query, error),
) (promql.Query, error) {
	if err := checkSize(text); err != nil {
		return nil, err
	}
	own, isOwn := source.(Source)
	looksBack := isOwn && own.Lookback != nil
	if looksBack {
		source = &own // It learns the engine's lookback once the text is parsed.
	}
	whole, err := parse(source)
	if err != nil {
		return nil, err
	}
	if looksBack {
		own.engineLookback = own.Lookback.longest(statement(whole).Expr)
		statement(whole).LookbackDelta = cmp.Or(own.engineLookback, own.Lookback.usual())
	}
	prepare := func() (promql.Query, error) {
		shard, err := parse(source)
		if err == nil {
			statement(shard).LookbackDelta = statement(whole).LookbackDelta
		}
		return shard, err
	}
	return &splitQuery{Query: whole, engine: e, source: source, prepare: prepare}, nil
}

// Parse parses an expression.
func (e *Engine) Parse(text string) (parser.Expr, error) {
	if err := checkSize(text); err != nil {
		return nil, err
	}
	return e.options.Parser.ParseExpr(text)
}

// ParseSelector parses a series selector. As in PromQL, it refuses one that
// would select everything by saying nothing.
func (e *Engine) ParseSelector(text string) ([]*labels.Matcher, error) {
	if err := checkSize(text); err != nil {
		return nil, err
	}
	matchers, err := e.options.Parser.ParseMetricSelector(text)
	if err != nil {
		const hint = `a selector looks like sys.load{host="web1"} or, for any name, {"disk-io/read", host="web1"}`
		return nil, fmt.Errorf("%w; %s", err, hint)
	}
	if !slices.ContainsFunc(matchers, func(m *labels.Matcher) bool { return !m.Matches("") }) {
		return nil, errors.New("a selector needs at least one matcher that an empty label does not satisfy")
	}
	return matchers, nil
}

// checkSize refuses an expression of more than maxTokens. A string is one token
// however long, as a dashboard's list of hosts can be. Other faults are left to the parser.
func checkSize(text string) error {
	if len(text) <= maxTokens {
		return nil
	}
	lexer := parser.Lex(text)
	var item parser.Item
	for tokens := 0; tokens <= maxTokens; {
		lexer.NextItem(&item)
		if item.Typ == parser.EOF {
			return nil
		}
		if item.Typ != parser.COMMENT {
			tokens++
		}
	}
	return fmt.Errorf("the expression has more than %d tokens", maxTokens)
}
