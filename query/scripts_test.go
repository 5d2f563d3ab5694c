package query_test

import (
	"context"
	"testing"
	"time"

	"github.com/prometheus/prometheus/promql"

	"github.com/promtsd/promtsd/query"
	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/storagetest/script"
)

func TestScripts(t *testing.T) {
	script.Run(t, "testdata", map[string]script.Command{"eval": eval})
}

// eval evaluates its input with the arguments from, to and step, and
// optionally max-series and max-samples.
func eval(step script.Step) (lines []string, err error) {
	limits := query.DefaultLimits()
	step.MaybeScanArgs(step.T, "max-series", &limits.MaxSeries)
	step.MaybeScanArgs(step.T, "max-samples", &limits.MaxSamples)
	engine := query.NewEngine(query.EngineOptions(query.DefaultLimits(), nil), query.DefaultShardCost)
	start, end := step.Range()
	interval := time.Duration(step.Duration("step")) * time.Millisecond

	err = query.NewBudgets(limits).Run(step.T.Context(), func(ctx context.Context, budget *query.Budget) error {
		source := query.Source{DB: step.DB, Charge: budget.Charge, Lookback: &query.Lookback{}}
		q, err := engine.NewRangeQuery(ctx, source, nil, step.Input, time.UnixMilli(start), time.UnixMilli(end), interval)
		if err != nil {
			return err
		}
		defer q.Close()
		matrix, err := q.Exec(ctx).Matrix()
		lines = linesOf(matrix)
		return err
	})
	return lines, err
}

func linesOf(matrix promql.Matrix) []string {
	var lines []string
	for _, series := range matrix {
		var points []format.Point
		for _, p := range series.Floats {
			points = append(points, format.FloatPoint(p.T, p.F))
		}
		lines = append(lines, script.Line(series.Metric, points))
	}
	return lines
}
