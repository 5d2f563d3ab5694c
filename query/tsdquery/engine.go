package tsdquery

import (
	"context"
	"slices"
	"time"

	"github.com/prometheus/common/model"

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
		answers[i], err = e.resolve(ctx, p)
		if err != nil {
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
		reply.globals, err = e.db.Annotations().List(ctx, "", plans[0].start, plans[0].end)
		if err != nil {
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
		a.ids, err = parseTSUIDsOfOneMetric(e.db.Layout(), p.TSUIDs)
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
	if err := e.requireUIDs(ctx, uid.Metric, metrics); err != nil {
		return err
	}
	if err := e.requireUIDs(ctx, uid.TagKey, keys); err != nil {
		return err
	}
	return e.requireUIDs(ctx, uid.TagValue, values)
}

func (e *Engine) requireUIDs(ctx context.Context, kind uid.Kind, names []string) error {
	ids, err := e.db.UIDs().Lookup(ctx, kind, names)
	if err != nil {
		return err
	}
	if missing := slices.Index(ids, 0); missing >= 0 {
		return unknownName(kind, names[missing])
	}
	return nil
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
