package tsdquery

import (
	"context"
	"math"
	"runtime"
	"slices"
	"sync/atomic"

	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/model/value"

	"github.com/promtsd/promtsd/internal/memlimit"
	"github.com/promtsd/promtsd/query"
	"github.com/promtsd/promtsd/storage/annotation"
	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/read"
)

// account is a request's budget, with the points that it holds decoded.
type account struct {
	*query.Budget
	limits query.Limits
	held   atomic.Int64
}

// pointBytes is the size of a format.Point.
const pointBytes = 24

// hold charges for decoded points. The count is a float, since a product of buckets and series may overflow.
func (a *account) hold(ctx context.Context, points float64) error {
	count := int(min(points, 1<<48))
	if a.held.Add(int64(count)) > int64(a.limits.HeldSamples()) {
		return a.limits.HeldSamplesError()
	}
	return memlimit.Hold(ctx, count*pointBytes)
}

// holdFilled charges for every bucket of a plan that fills. It does so before any
// is made, so that a request for a billion costs nothing.
func (a *account) holdFilled(ctx context.Context, p *plan, seriesCount int) error {
	first, stop := p.fillRange()
	buckets := max(0, stop-first)/p.downsampler.millis + 1
	if err := a.hold(ctx, float64(buckets)*float64(seriesCount)); err != nil {
		return err
	}
	// Each worker fills a slice that grows, and then copies it.
	workers := min(seriesCount, runtime.GOMAXPROCS(0))
	return memlimit.Hold(ctx, 2*workers*int(buckets)*pointBytes)
}

// series is one selected series after downsampling and rate. Of the margins it
// keeps only the two points next to the range.
type series struct {
	read.Match
	rowKey      []byte
	points      []format.Point
	hasFloats   bool
	annotations []annotation.Annotation
}

// selectSeries finds the series that pass the filters of a sub-query.
func (e *Engine) selectSeries(ctx context.Context, budget *query.Budget, a *answer) (*read.Selection, error) {
	var keepErr atomic.Pointer[error]
	selector := read.Selector{Start: a.scanStart, End: a.scanEnd - 1, Matchers: a.matchers, TSUIDs: a.ids, Charge: budget.Charge}
	// Storage can remember only what matchers alone select, so Keep is set only if it is needed.
	if a.needsMoreThanMatchers() {
		selector.Keep = func(series labels.Labels) bool {
			if keepErr.Load() != nil {
				return false
			}
			keep, err := a.keeps(ctx, series)
			if err != nil {
				keepErr.Store(new(err))
			}
			return keep
		}
	}
	selection, err := e.db.Select(ctx, selector)
	if failed := keepErr.Load(); failed != nil {
		return nil, *failed
	}
	return selection, err
}

// evaluate fills in the results and warnings of a resolved answer.
func (e *Engine) evaluate(ctx context.Context, spent *account, a *answer) error {
	selection, err := e.selectSeries(ctx, spent.Budget, a)
	if err != nil {
		return err
	}
	if a.downsampler.fills() {
		if err := spent.holdFilled(ctx, a.plan, len(selection.Series)); err != nil {
			return err
		}
	}
	stored, err := selection.Load(ctx)
	if err != nil {
		return err
	}
	all := make([]*series, len(stored))
	err = inParallel(ctx, len(all), func(_ context.Context, scratch *seriesScratch, i int) error {
		if err := stored[i].Decode(&scratch.run); err != nil {
			return err
		}
		points := slices.DeleteFunc(scratch.run.Points, isNotNumber)
		if len(points) == 0 {
			return nil
		}
		s := &series{Match: selection.Series[i], points: a.transform(points, scratch)}
		s.hasFloats = slices.ContainsFunc(s.points, func(p format.Point) bool { return p.Kind != format.Integer })
		s.annotations = annotation.Decode(stored[i].Annotations(), a.start, a.end)
		all[i] = s
		if a.downsampler.fills() {
			return nil // holdFilled has charged for them.
		}
		return spent.hold(ctx, float64(len(s.points)))
	})
	if err != nil {
		return err
	}
	a.warnings = selection.Warnings()
	a.results = a.group(e.db.Layout(), slices.DeleteFunc(all, func(s *series) bool { return s == nil }))
	return aggregate(ctx, a.plan, a.results)
}

// isNotNumber picks out what only Prometheus's protocols can show.
func isNotNumber(p format.Point) bool {
	isStale := p.Bits == value.StaleNaN && p.Kind == format.Double
	return p.HasBlob() || isStale
}

type seriesScratch struct {
	run    format.Run
	values []float64
	filled []format.Point
}

func (p *plan) fillRange() (first, stop int64) {
	dropsResets := p.rate != nil && bool(p.rate.Counter && p.rate.DropResets)
	return p.downsampler.fillRange(p.window, dropsResets)
}

// transform downsamples, fills and takes rates, and returns a copy of what matters to the range.
func (p *plan) transform(points []format.Point, scratch *seriesScratch) []format.Point {
	if p.downsampler != nil {
		points = p.downsampler.apply(points, p.window, &scratch.values)
	}
	if p.downsampler.fills() {
		first, stop := p.fillRange()
		scratch.filled = p.downsampler.appendFilled(scratch.filled[:0], points, first, stop)
		points = scratch.filled
	}
	if p.rate != nil {
		points = p.rate.apply(points)
	}
	// One point on each side of the range is kept, to interpolate from.
	before := len(format.Clip(points, math.MinInt64, p.start-1))
	through := len(format.Clip(points, math.MinInt64, p.end))
	return slices.Clone(points[max(0, before-1):min(len(points), through+1)])
}
