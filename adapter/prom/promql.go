package prom

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/prometheus/prometheus/model/exemplar"
	"github.com/prometheus/prometheus/promql"
	"github.com/prometheus/prometheus/promql/parser"
	"github.com/prometheus/prometheus/util/jsonutil"

	"github.com/promtsd/promtsd/internal/memlimit"
)

const (
	maxSteps       = 11_000 // As in Prometheus, and what Grafana keeps to.
	maxAnnotations = 10
)

func (a *API) instantQuery(ctx context.Context, c *call) error {
	at := c.time("time", time.Now().UnixMilli())
	options := c.queryOptions()
	limit := c.limit()
	if c.err != nil {
		return c.err
	}
	q, err := a.options.Engine.NewInstantQuery(ctx, c.source, options, c.parameter("query"), time.UnixMilli(at))
	if err != nil {
		c.invalid("query", "%v", err)
		return cmp.Or(ctx.Err(), c.err)
	}
	return a.execute(ctx, c, q, limit)
}

func (a *API) rangeQuery(ctx context.Context, c *call) error {
	c.require("start", "end", "step")
	start, end := c.span()
	step := c.duration("step")
	options := c.queryOptions()
	limit := c.limit()
	if step < time.Millisecond {
		c.invalid("step", "it must be at least a millisecond")
	} else if (end-start)/step.Milliseconds() > maxSteps {
		c.invalid("step", "it gives more than %d points a series: raise it, or shorten the range", maxSteps)
	}
	if c.err != nil {
		return c.err
	}
	q, err := a.options.Engine.NewRangeQuery(ctx, c.source, options, c.parameter("query"),
		time.UnixMilli(start), time.UnixMilli(end), step)
	if err != nil {
		c.invalid("query", "%v", err)
		return cmp.Or(ctx.Err(), c.err)
	}
	return a.execute(ctx, c, q, limit)
}

func (c *call) queryOptions() promql.QueryOpts {
	return promql.NewPrometheusQueryOpts(false, c.duration("lookback_delta"), nil)
}

func (a *API) execute(ctx context.Context, c *call, q promql.Query, limit int) error {
	defer q.Close()
	result := q.Exec(ctx)
	if _, ok := errors.AsType[promql.ErrTooManySamples](result.Err); ok {
		return a.options.Budgets.Limits().HeldSamplesError()
	}
	if result.Err != nil {
		return result.Err
	}
	// A client that reads slowly holds the result for as long.
	if err := memlimit.Hold(ctx, resultSize(result.Value)); err != nil {
		return err
	}
	if len(result.Warnings) > 0 {
		c.warnings, c.infos = result.Warnings.AsStrings(c.parameter("query"), maxAnnotations, maxAnnotations)
	}
	c.result(result.Value, limit)
	return nil
}

func resultSize(value parser.Value) (size int) {
	const sampleBytes = 16
	switch v := value.(type) {
	case promql.Matrix:
		for i := range v {
			size += int(v[i].Metric.ByteSize())
		}
		size += sampleBytes * v.TotalSamples()
	case promql.Vector:
		for i := range v {
			size += int(v[i].Metric.ByteSize())
		}
		size += sampleBytes * v.TotalSamples()
	}
	return size
}

func (a *API) exemplars(ctx context.Context, c *call) error {
	start, end := c.span()
	expression, err := a.options.Engine.Parse(c.parameter("query"))
	if err != nil {
		c.invalid("query", "%v", err)
	}
	if c.err != nil {
		return c.err
	}
	querier, err := c.source.ExemplarQuerier(ctx)
	if err != nil {
		return err
	}
	results, err := querier.Select(start, end, parser.ExtractSelectors(expression)...)
	if err != nil {
		return err
	}
	list(c.reply, results, func(result exemplar.QueryResult) {
		c.raw(`{"seriesLabels":`)
		c.labels(result.SeriesLabels)
		c.raw(`,"exemplars":`)
		list(c.reply, result.Exemplars, func(e exemplar.Exemplar) {
			c.raw(`{"labels":`)
			c.labels(e.Labels)
			c.raw(`,"value":`)
			c.float(e.Value)
			c.raw(`,"timestamp":`)
			jsonutil.MarshalTimestamp(e.Ts, c.json)
			c.raw(`}`)
		})
		c.raw(`}`)
	})
	return nil
}
