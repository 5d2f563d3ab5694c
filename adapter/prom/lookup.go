package prom

import (
	"context"
	"runtime"
	"slices"
	"strconv"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/labels"
	promstorage "github.com/prometheus/prometheus/storage"
	"github.com/prometheus/prometheus/util/annotations"

	"github.com/promtsd/promtsd/adapter/httpio"
	"github.com/promtsd/promtsd/internal/sets"
	"github.com/promtsd/promtsd/query"
)

// prometheusVersion is the version whose API and PromQL are served. Clients
// decide by it which features they may use.
const prometheusVersion = "3.16.0"

// listing is the parameters of a call for series, label names or label values.
type listing struct {
	start, end int64
	selectors  [][]*labels.Matcher
	limit      int
	querier    promstorage.Querier
}

func (a *API) readListing(c *call) (l listing, err error) {
	l.start, l.end = c.span()
	l.selectors = c.selectors(a.options.Engine)
	l.limit = c.limit()
	if c.err != nil {
		return l, c.err
	}
	l.querier, err = c.source.Querier(l.start, l.end)
	return l, err
}

func (a *API) series(ctx context.Context, c *call) error {
	c.require("match[]")
	l, err := a.readListing(c)
	if err != nil {
		return err
	}
	var found []labels.Labels
	var warnings annotations.Annotations
	for _, matchers := range l.selectors {
		hints := &promstorage.SelectHints{Start: l.start, End: l.end, Func: query.LabelsOnly}
		set := l.querier.Select(ctx, true, hints, matchers...)
		for set.Next() {
			found = append(found, set.At().Labels())
		}
		if err := set.Err(); err != nil {
			return err
		}
		warnings.Merge(set.Warnings())
	}
	if len(l.selectors) > 1 {
		slices.SortFunc(found, labels.Compare)
		found = slices.CompactFunc(found, labels.Equal)
	}
	c.warnings, c.infos = warnings.AsStrings("", maxAnnotations, maxAnnotations)
	list(c.reply, limited(c.reply, found, l.limit), c.labels)
	return nil
}

func (a *API) labelNames(ctx context.Context, c *call) error {
	return a.lookUp(c, func(q promstorage.Querier, matchers []*labels.Matcher) ([]string, annotations.Annotations, error) {
		return q.LabelNames(ctx, nil, matchers...)
	})
}

func (a *API) labelValues(ctx context.Context, c *call) error {
	name := model.UnescapeName(c.request.PathValue("name"), model.ValueEncodingEscaping)
	if !model.UTF8Validation.IsValidLabelName(name) {
		return httpio.BadRequest("invalid label name %.100q", name)
	}
	return a.lookUp(c, func(q promstorage.Querier, matchers []*labels.Matcher) ([]string, annotations.Annotations, error) {
		return q.LabelValues(ctx, name, nil, matchers...)
	})
}

// labelFinder returns the label names, or the values, of the series of one selector.
type labelFinder func(promstorage.Querier, []*labels.Matcher) ([]string, annotations.Annotations, error)

// lookUp answers with the union of what find gives for each selector.
func (a *API) lookUp(c *call, find labelFinder) error {
	l, err := a.readListing(c)
	if err != nil {
		return err
	}
	if len(l.selectors) == 0 {
		l.selectors = append(l.selectors, nil)
	}
	var union []string
	for _, matchers := range l.selectors {
		found, _, err := find(l.querier, matchers)
		if err != nil {
			return err
		}
		union = append(union, found...)
	}
	if len(l.selectors) > 1 {
		union = sets.Sorted(union)
	}
	list(c.reply, limited(c.reply, union, l.limit), c.text)
	return nil
}

// metadata answers with the newest type, help and unit of each family.
func (a *API) metadata(ctx context.Context, c *call) error {
	// Here, unlike elsewhere, it is a negative limit that means none.
	limit := -1
	if text := c.parameter("limit"); text != "" {
		var err error
		limit, err = strconv.Atoi(text)
		if err != nil {
			return httpio.BadRequest("invalid parameter \"limit\": %.100q is not a whole number", text)
		}
	}
	if limit == 0 {
		c.raw(`{}`)
		return nil
	}
	families, err := a.options.DB.Metadata().List(ctx, c.parameter("metric"), limit)
	if err != nil {
		return query.StorageError(ctx, err)
	}
	c.raw(`{`)
	for i, m := range families {
		if i > 0 {
			c.raw(`,`)
		}
		c.text(m.Family)
		c.raw(`:[`)
		c.labels(labels.FromStrings("type", m.Type, "help", m.Help, "unit", m.Unit))
		c.raw(`]`)
	}
	c.raw(`}`)
	return nil
}

// buildInfo must have no "features" field, by which Grafana knows a Mimir.
func (a *API) buildInfo(_ context.Context, c *call) error {
	c.labels(labels.FromStrings("application", "promtsd", "version", prometheusVersion, "revision", a.options.Version,
		"branch", "", "buildUser", "", "buildDate", "", "goVersion", runtime.Version()))
	return nil
}

// noRules tells Grafana, which asks at start, that there are none.
func noRules(_ context.Context, c *call) error {
	c.raw(`{"groups":[]}`)
	return nil
}
