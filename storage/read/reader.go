// Package read finds series, and merges their points from the head and the tiers.
//
// A read is Select, and then Load or Each on what it returns. A Reader is safe for
// concurrent use. A Selection belongs to one goroutine until it is loaded.
package read

import (
	"context"
	"maps"
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/labels"

	"github.com/promtsd/promtsd/internal/memlimit"
	"github.com/promtsd/promtsd/internal/sets"
	"github.com/promtsd/promtsd/storage/catalog"
	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/head"
	"github.com/promtsd/promtsd/storage/index"
	"github.com/promtsd/promtsd/storage/journal"
	"github.com/promtsd/promtsd/storage/naming"
	"github.com/promtsd/promtsd/storage/rows"
	"github.com/promtsd/promtsd/storage/tier"
	"github.com/promtsd/promtsd/storage/uid"
	"github.com/promtsd/promtsd/translate"
)

// Selector asks for series.
type Selector struct {
	// Start and End are inclusive, and may be the extremes of int64.
	Start, End int64
	// Matchers follow Prometheus's rules.
	Matchers []*labels.Matcher
	// TSUIDs, if there are any, are the only series considered.
	TSUIDs []format.TSUID
	// Keep, if set, is one more condition.
	Keep func(labels.Labels) bool
	// LabelsOnly promises that neither Load nor Each will follow.
	LabelsOnly bool
	// Exemplars reads exemplars in place of samples.
	Exemplars bool
	// Charge, if set, hears of series as they are found and of samples as they
	// are fetched, from several goroutines. Its error ends the read.
	Charge func(series, samples int) error
}

func (s *Selector) charge(series, samples int) error {
	if s.Charge == nil {
		return nil
	}
	return s.Charge(series, samples)
}

func (s *Selector) accepts(ls labels.Labels) bool {
	return translate.Matches(s.Matchers, ls) && (s.Keep == nil || s.Keep(ls))
}

// Match is a series that a selector found.
type Match struct {
	ID     format.TSUID
	Labels labels.Labels
}

// Sources is what a read draws on.
type Sources struct {
	Catalog   *catalog.Catalog
	Journal   *journal.Journal
	Head      *head.Head
	Index     *index.Index
	UIDs      *uid.Table
	Describer *naming.Describer
	// Rows is scanned for series where no index can be trusted.
	Rows *rows.Tables
	// Tiers is every place that holds flushed points, in the order in which they must be read.
	Tiers  []tier.Tier
	Memory memlimit.Limit
	// Damaged counts the warnings.
	Damaged prometheus.Counter
}

// finder is a way to learn which series are stored. The index is one, and serves
// our own tables. A scan of the rows is the other, for tables that TSDs may write to.
type finder interface {
	// metricsMatching returns the sorted metrics to search where a selector does not
	// list them. Unless all is set, they are only the head's, and the finder will find the rest.
	metricsMatching(ctx context.Context, name translate.Condition) (metrics []uint64, all bool, err error)
	// findSeries adds the series that match, stored or unflushed.
	findSeries(ctx context.Context, q *search, into *Selection) error
	// tagKeys and labelValues return sorted names, if the finder has a list of them
	// that answers the selector. If not, listed is false, and the series must be found.
	tagKeys(ctx context.Context, selector Selector) (keys []string, listed bool, err error)
	labelValues(ctx context.Context, label string, selector Selector) (values []string, listed bool, err error)
	// firstStretch returns where a search for the first point in a range had better stop.
	firstStretch(ctx context.Context, start, end int64) (int64, error)
}

// Reader answers selectors.
type Reader struct {
	sources         *Sources
	byIndex, byScan finder
}

// New returns a reader.
func New(sources Sources) *Reader {
	return &Reader{sources: &sources, byIndex: newIndexFinder(&sources), byScan: &scanFinder{&sources}}
}

// finder returns the one that suits the tables now, or why they cannot be read.
func (r *Reader) finder(ctx context.Context) (finder, error) {
	if err := r.sources.Catalog.CheckFormat(ctx); err != nil {
		return nil, err
	}
	if r.sources.Catalog.Shared() {
		return r.byScan, nil
	}
	return r.byIndex, nil
}

// Select finds series. It sees every write acknowledged before it began.
//
// A flush moves a point from the head to its row while a query runs. A query that
// read the row first and the head afterwards could miss it in both. So a query
// reads the head, then the index and then the rows, and a flush writes in the opposite order.
func (r *Reader) Select(ctx context.Context, selector Selector) (*Selection, error) {
	selector = storable(selector)
	selection := newSelection(r.sources, selector)
	via, err := r.finder(ctx)
	if err != nil {
		return nil, err
	}
	q, err := newSearch(ctx, r.sources, via, selector)
	if err != nil || q == nil {
		return selection, err
	}
	if err := via.findSeries(ctx, q, selection); err != nil {
		return nil, err
	}
	warnOfSetAside(q, selection)
	selection.finish()
	return selection, nil
}

// storable narrows a selector to the times that a row key can hold.
func storable(selector Selector) Selector {
	selector.Start = max(selector.Start, 0)
	selector.End = min(selector.End, format.MaxTime)
	return selector
}

// LabelNames returns the sorted label names of the series that Select would
// find. With no matcher on shared tables, it returns every tag key that has a UID.
func (r *Reader) LabelNames(ctx context.Context, selector Selector) ([]string, error) {
	via, err := r.finder(ctx)
	if err != nil {
		return nil, err
	}
	keys, listed, err := via.tagKeys(ctx, storable(selector))
	if err != nil {
		return nil, err
	}
	if !listed {
		return r.collect(ctx, selector, func(ls labels.Labels, set map[string]bool) {
			ls.Range(func(l labels.Label) { set[l.Name] = true })
		})
	}
	// Every series has a tag, if only the placeholder. So with no key there is no series.
	if len(keys) == 0 {
		return keys, nil
	}
	return sets.Sorted(append(keys, model.MetricNameLabel)), nil
}

// LabelValues returns the sorted values of one label among the series that Select
// would find. With no matcher on shared tables, the metrics are all that have a UID.
func (r *Reader) LabelValues(ctx context.Context, name string, selector Selector) ([]string, error) {
	via, err := r.finder(ctx)
	if err != nil {
		return nil, err
	}
	values, listed, err := via.labelValues(ctx, name, storable(selector))
	if err != nil || listed {
		return values, err
	}
	hasLabel := labels.MustNewMatcher(labels.MatchNotEqual, name, "")
	selector.Matchers = append(slices.Clip(selector.Matchers), hasLabel)
	return r.collect(ctx, selector, func(ls labels.Labels, set map[string]bool) { set[ls.Get(name)] = true })
}

// collect returns, sorted, what add makes of the labels of each series.
func (r *Reader) collect(
	ctx context.Context, selector Selector, add func(ls labels.Labels, set map[string]bool),
) ([]string, error) {
	selector.LabelsOnly = true
	selection, err := r.Select(ctx, selector)
	if err != nil {
		return nil, err
	}
	set := map[string]bool{}
	for _, series := range selection.Series {
		add(series.Labels, set)
	}
	return slices.Sorted(maps.Keys(set)), nil
}
