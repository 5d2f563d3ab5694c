package admin

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/labels"

	"github.com/promtsd/promtsd/adapter/guard"
	"github.com/promtsd/promtsd/adapter/httpio"
	"github.com/promtsd/promtsd/query"
	"github.com/promtsd/promtsd/storage/read"
)

// Cardinality says where the active series and the new UIDs come from.
type Cardinality struct {
	Series   int      `json:"series"`
	Metrics  int      `json:"metrics"`
	BySeries []Metric `json:"metrics_by_series"`
	ByGrowth []Metric `json:"metrics_by_growth"`
	ByUIDs   []Tag    `json:"tags_by_new_uids"`
}

// Metric counts a metric's active series, and those among them new this hour.
type Metric struct {
	Name      string `json:"name"`
	Series    int    `json:"series"`
	NewSeries int    `json:"new_series"`
}

// Tag is one tag key of one metric.
type Tag struct {
	Metric string `json:"metric"`
	// Name is empty for the UID of the metric's own name.
	Name   string `json:"name"`
	Values int    `json:"values,omitempty"`
	// NewUIDs is what the tag has cost today and yesterday.
	NewUIDs int64 `json:"new_uids"`
}

// Tags ranks the tags of one metric, or of all metrics, by their values.
type Tags struct {
	Series   int      `json:"series,omitempty"`
	Tags     []Tag    `json:"tags"`
	Snippets Snippets `json:"snippets,omitzero"`
}

// Values ranks the values of one tag by their series.
type Values struct {
	Distinct int     `json:"distinct"`
	Values   []Count `json:"values"`
}

// Count is an entry of a ranking, in the shape that Prometheus gives it.
type Count struct {
	Name  string `json:"name"`
	Value int    `json:"value"`
}

// top returns the items of highest score, in that order and then by name.
func top[T any](items []T, limit int, key func(T) (score int, name string)) []T {
	items = append([]T{}, items...)
	slices.SortFunc(items, func(a, b T) int {
		scoreA, nameA := key(a)
		scoreB, nameB := key(b)
		return cmp.Or(cmp.Compare(scoreB, scoreA), strings.Compare(nameA, nameB))
	})
	return items[:min(limit, len(items))]
}

func topCounts(counts map[string]int, limit int) []Count {
	list := make([]Count, 0, len(counts))
	for name, value := range counts {
		list = append(list, Count{name, value})
	}
	return top(list, limit, func(c Count) (int, string) { return c.Value, c.Name })
}

// cardinality takes the parameter search, a part of the metrics' names.
func (a *API) cardinality(r *http.Request) (Cardinality, error) {
	limit, err := limitParameter(r)
	if err != nil {
		return Cardinality{}, err
	}
	ctx, cancel := withReadTimeout(r)
	defer cancel()
	activity, err := a.options.Guard.Active(ctx)
	if err != nil {
		return Cardinality{}, err
	}
	spent, err := a.spentByTag(ctx)
	if err != nil {
		return Cardinality{}, err
	}
	var (
		search           = r.FormValue("search")
		metrics, growing []Metric
		spenders         []Tag
	)
	for _, m := range activity.Metrics {
		if strings.Contains(m.Name, search) {
			metrics = append(metrics, Metric{m.Name, m.Series, m.NewSeries})
			if m.NewSeries > 0 {
				growing = append(growing, metrics[len(metrics)-1])
			}
		}
	}
	for tag, count := range spent {
		if strings.Contains(tag.Metric, search) {
			tag.NewUIDs = count
			spenders = append(spenders, tag)
		}
	}
	return Cardinality{
		Series: activity.Series, Metrics: len(activity.Metrics),
		BySeries: top(metrics, limit, func(m Metric) (int, string) { return m.Series, m.Name }),
		ByGrowth: top(growing, limit, func(m Metric) (int, string) { return m.NewSeries, m.Name }),
		ByUIDs:   top(spenders, limit, func(t Tag) (int, string) { return int(t.NewUIDs), t.Metric + " " + t.Name }),
	}, nil
}

// spentByTag counts new UIDs. Its keys have only Metric and Name set.
func (a *API) spentByTag(ctx context.Context) (map[Tag]int64, error) {
	spending, err := a.options.Guard.Spending(ctx, spendingDays)
	spent := map[Tag]int64{}
	for _, spend := range spending {
		spent[Tag{Metric: spend.Metric, Name: spend.Tag}] += spend.Count
	}
	return spent, err
}

func (a *API) tags(r *http.Request) (reply Tags, err error) {
	limit, err := limitParameter(r)
	if err != nil {
		return Tags{}, err
	}
	metric := r.FormValue("metric")
	err = a.explore(r, func(ctx context.Context) error {
		metrics := []guard.MetricActivity{{Name: metric}}
		if metric == "" {
			activity, err := a.options.Guard.Active(ctx)
			if err != nil {
				return err
			}
			metrics = activity.Metrics
		}
		spent, err := a.spentByTag(ctx)
		if err != nil {
			return err
		}
		for _, m := range top(metrics, len(metrics), func(m guard.MetricActivity) (int, string) { return m.Series, m.Name }) {
			// A tag has no more values than its metric has series.
			if len(reply.Tags) == limit && m.Series <= reply.Tags[limit-1].Values {
				break
			}
			found := labelCounts{}
			series, err := a.count(ctx, m.Name, found)
			if err != nil {
				return err
			}
			reply.Series += series
			for name := range found {
				if name != model.MetricNameLabel {
					reply.Tags = append(reply.Tags, Tag{m.Name, name, len(found[name]), spent[Tag{Metric: m.Name, Name: name}]})
				}
			}
			reply.Tags = top(reply.Tags, limit, func(t Tag) (int, string) { return t.Values, t.Metric + " " + t.Name })
		}
		return nil
	})
	if err != nil || metric == "" {
		return Tags{Tags: append([]Tag{}, reply.Tags...)}, err
	}
	reply.Snippets, err = snippetsFor(metric, reply.Series)
	return reply, err
}

func (a *API) values(r *http.Request) (Values, error) {
	limit, err := limitParameter(r)
	if err != nil {
		return Values{}, err
	}
	metric, tag := r.FormValue("metric"), r.FormValue("tag")
	if metric == "" || tag == "" {
		return Values{}, httpio.Errorf(http.StatusBadRequest, "give both a metric and a tag")
	}
	found := labelCounts{}
	err = a.explore(r, func(ctx context.Context) error {
		_, err := a.count(ctx, metric, found)
		return err
	})
	return Values{len(found[tag]), topCounts(found[tag], limit)}, err
}

// labelCounts counts series by label name and value.
type labelCounts map[string]map[string]int

// activeSince returns the start of the hour before this one.
func activeSince(now time.Time) int64 {
	return now.Truncate(time.Hour).Add(-time.Hour).UnixMilli()
}

// count adds a metric's recent series to found, and returns their number.
func (a *API) count(ctx context.Context, metric string, found labelCounts) (int, error) {
	now := time.Now()
	selection, err := a.options.DB.Select(ctx, read.Selector{
		Start: activeSince(now), End: now.Truncate(time.Hour).Add(time.Hour).UnixMilli() - 1, LabelsOnly: true,
		Matchers: []*labels.Matcher{labels.MustNewMatcher(labels.MatchEqual, model.MetricNameLabel, metric)},
	})
	if err != nil {
		return 0, err
	}
	for _, series := range selection.Series {
		series.Labels.Range(func(label labels.Label) {
			values := found[label.Name]
			if values == nil {
				values = map[string]int{}
				found[label.Name] = values
			}
			values[label.Value]++
		})
	}
	return len(selection.Series), nil
}

// explore runs a listing of series, in its turn and within --query.timeout.
func (a *API) explore(r *http.Request, list func(context.Context) error) error {
	select {
	case a.exploring <- struct{}{}:
		defer func() { <-a.exploring }()
	case <-r.Context().Done():
		return r.Context().Err()
	}
	return a.options.Budgets.Run(r.Context(), func(ctx context.Context, _ *query.Budget) error { return list(ctx) })
}
