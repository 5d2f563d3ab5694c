package tsdquery

import (
	"context"
	"math"
	"runtime"
	"slices"
	"sync/atomic"
	"time"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/model/value"

	"github.com/promtsd/promtsd/internal/memlimit"
	"github.com/promtsd/promtsd/query"
	"github.com/promtsd/promtsd/storage/annotation"
	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/read"
	"github.com/promtsd/promtsd/storage/uid"
	"github.com/promtsd/promtsd/storage/write"
)

// Storage is what an Engine reads and deletes from.
type Storage interface {
	Select(ctx context.Context, selector read.Selector) (*read.Selection, error)
	Delete(ctx context.Context, selector read.Selector, dryRun bool) (write.Deleted, error)
	Layout() format.Layout
	UIDs() *uid.Table
	Annotations() *annotation.Store
}

// Engine answers OpenTSDB's queries.
type Engine struct {
	db          Storage
	limits      query.Limits
	aggregators map[string]aggregator
	site        Site
}

// NewEngine returns an engine that answers as the TSDs of a site would.
func NewEngine(db Storage, limits query.Limits, site Site) *Engine {
	return &Engine{db: db, limits: limits, aggregators: aggregators(), site: site}
}

// account is a request's budget, with the points that it holds decoded.
type account struct {
	*query.Budget
	limits query.Limits
	held   atomic.Int64
}

// pointBytes is the size of a format.Point.
const pointBytes = 24

func (a *account) hold(ctx context.Context, points float64) error {
	count := int(min(points, 1<<48))
	if a.held.Add(int64(count)) > int64(a.limits.HeldSamples()) {
		return a.limits.HeldSamplesError()
	}
	return memlimit.Hold(ctx, count*pointBytes)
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

// Run evaluates a request and, if it says so, deletes what it selected.
func (e *Engine) Run(ctx context.Context, budget *query.Budget, request *Request) (*Reply, error) {
	began := time.Now()
	plans, err := request.plan(e.aggregators, e.site.Now())
	if err != nil {
		return nil, err
	}
	answers := make([]answer, len(plans))
	for i, p := range plans {
		if err := e.site.checkRaw(p); err != nil {
			return nil, err
		}
		if answers[i], err = e.resolve(ctx, p); err != nil {
			return nil, err
		}
	}
	spent := &account{Budget: budget, limits: e.limits}
	err = inParallel(ctx, len(answers), func(ctx context.Context, _ *struct{}, i int) error {
		return e.evaluate(ctx, spent, &answers[i])
	})
	if err != nil {
		return nil, err
	}
	reply := &Reply{request: request, answers: answers}
	if request.GlobalAnnotations && !request.NoAnnotations {
		if reply.globals, err = e.db.Annotations().List(ctx, "", plans[0].start, plans[0].end); err != nil {
			return nil, err
		}
	}
	if request.Delete {
		if err := e.delete(ctx, answers); err != nil {
			return nil, err
		}
	}
	reply.took = time.Since(began)
	return reply, nil
}

// answer is one sub-query on its way from names to results.
type answer struct {
	*plan
	ids []format.TSUID
	// groupKeys holds the UIDs of the tag keys to group by.
	groupKeys []uint64
	results   []*result
	warnings  []string
}

// resolve checks that every name of a plan exists.
func (e *Engine) resolve(ctx context.Context, p *plan) (a answer, err error) {
	a.plan = p
	if len(p.TSUIDs) > 0 {
		a.ids, err = ParseTSUIDs(e.db.Layout(), p.TSUIDs)
		if err == nil && e.db.Layout().Metric(a.ids[0]) != e.db.Layout().Metric(a.ids[len(a.ids)-1]) {
			err = invalid("One or more TSUIDs did not share the same metric")
		}
		return a, err
	}
	var keys, values []string
	for _, filter := range p.Filters {
		keys = append(keys, filter.Key)
		if filter.Type == "literal_or" && !e.site.SkipUnknownValues {
			values = append(values, filter.literals()...)
		}
	}
	if err := e.requireNames(ctx, []string{p.Metric}, keys, values); err != nil {
		return a, err
	}
	a.groupKeys, err = e.db.UIDs().Lookup(ctx, uid.TagKey, p.groupBy)
	return a, err
}

func (e *Engine) requireNames(ctx context.Context, metrics, keys, values []string) error {
	if slices.Contains(keys, model.MetricNameLabel) {
		return unknownName(uid.TagKey, model.MetricNameLabel) // Only the hidden placeholder has that key.
	}
	for i, kind := range []uid.Kind{uid.Metric, uid.TagKey, uid.TagValue} {
		names := [][]string{metrics, keys, values}[i]
		ids, err := e.db.UIDs().Lookup(ctx, kind, names)
		if err != nil {
			return err
		}
		if missing := slices.Index(ids, 0); missing >= 0 {
			return unknownName(kind, names[missing])
		}
	}
	return nil
}

func (e *Engine) choose(ctx context.Context, budget *query.Budget, a *answer) (*read.Selection, error) {
	var fault atomic.Pointer[error]
	selector := read.Selector{Start: a.scanStart, End: a.scanEnd - 1, Matchers: a.matchers, TSUIDs: a.ids, Charge: budget.Charge}
	// Storage can remember what matchers alone select.
	if a.labelCount != 0 || len(a.patterns) > 0 || len(a.checks) > 0 {
		selector.Keep = func(series labels.Labels) bool {
			if fault.Load() != nil {
				return false
			}
			keep, err := a.keeps(ctx, series)
			if err != nil {
				fault.Store(new(err))
			}
			return keep
		}
	}
	selection, err := e.db.Select(ctx, selector)
	if failed := fault.Load(); failed != nil {
		return nil, *failed
	}
	return selection, err
}

func (e *Engine) evaluate(ctx context.Context, spent *account, a *answer) error {
	selection, err := e.choose(ctx, spent.Budget, a)
	if err != nil {
		return err
	}
	if a.downsampler.fills() {
		// Charged before any is made, so that a billion buckets cost nothing.
		first, stop := a.fillRange()
		buckets := max(0, stop-first)/a.downsampler.millis + 1
		if err := spent.hold(ctx, float64(buckets)*float64(len(selection.Series))); err != nil {
			return err
		}
		// Each worker fills a slice that grows, and then copies it.
		workers := min(len(selection.Series), runtime.GOMAXPROCS(0))
		if err := memlimit.Hold(ctx, 2*workers*int(buckets)*pointBytes); err != nil {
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
		s.annotations, all[i] = annotation.Decode(stored[i].Annotations(), a.start, a.end), s
		if a.downsampler.fills() {
			return nil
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
	return p.HasBlob() || p.Bits == value.StaleNaN && p.Kind == format.Double
}

type seriesScratch struct {
	run    format.Run
	values []float64
	filled []format.Point
}

func (p *plan) fillRange() (first, stop int64) {
	return p.downsampler.fillRange(p.window, p.rate != nil && bool(p.rate.Counter && p.rate.DropResets))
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
	before, through := len(format.Clip(points, math.MinInt64, p.start-1)), len(format.Clip(points, math.MinInt64, p.end))
	return slices.Clone(points[max(0, before-1):min(len(points), through+1)])
}

// delete removes the points of the range. Stock removes the margins too.
func (e *Engine) delete(ctx context.Context, answers []answer) error {
	for _, a := range answers {
		var ids []format.TSUID
		for _, r := range a.results {
			for _, member := range r.members {
				ids = append(ids, member.ID)
			}
		}
		if len(ids) == 0 {
			continue
		}
		if _, err := e.db.Delete(ctx, read.Selector{Start: a.start, End: a.end, TSUIDs: ids}, false); err != nil {
			return err
		}
	}
	return nil
}
