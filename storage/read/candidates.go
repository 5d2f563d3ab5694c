package read

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/prometheus/prometheus/model/labels"

	"github.com/promtsd/promtsd/internal/memlimit"
	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/head"
	"github.com/promtsd/promtsd/storage/tier"
	"github.com/promtsd/promtsd/storage/uid"
)

const (
	// maxPending bounds the candidates that wait to be checked, and so how far a budget is overshot.
	maxPending = 8192
	// holdEvery is how many bytes a read may take before it declares them.
	holdEvery = 1 << 20
)

// candidate is a series that may match.
type candidate struct {
	tier.Series
	labels   labels.Labels
	rejected bool
	// unflushed is its points in the head, if hasSnapshot.
	unflushed   head.Snapshot
	hasSnapshot bool
}

func (c *candidate) match() Match { return Match{ID: c.ID, Labels: c.labels} }

// seriesSize is about what a series costs a query, from its search to its result, without its samples.
func seriesSize(m Match) int {
	const fixed = 400
	return fixed + 2*len(m.ID) + int(m.Labels.ByteSize())
}

// candidates takes series by their TSUIDs, names them in batches, and keeps those that match.
type candidates struct {
	search   *search
	warnings *warnings

	byID    map[format.TSUID]*candidate
	pending []*candidate
	matched []*candidate
	// inOrder is how many of matched are known to be sorted.
	inOrder int
}

func newCandidates(q *search, w *warnings) *candidates {
	return &candidates{search: q, warnings: w, byID: map[format.TSUID]*candidate{}}
}

// add returns the candidate for a series. It copies a TSUID that it keeps.
func (cs *candidates) add(id format.TSUID) *candidate {
	if known := cs.byID[id]; known != nil {
		return known
	}
	c := &candidate{Series: tier.NewSeries(format.TSUID(strings.Clone(string(id))))}
	cs.byID[c.ID] = c
	cs.pending = append(cs.pending, c)
	return c
}

// addListed begins with series that are known to match, and are sorted. It makes them
// known by their TSUIDs only if up to more others will be added.
func (cs *candidates) addListed(listings []listing, more int) {
	all := make([]candidate, len(listings))
	cs.matched = make([]*candidate, len(listings))
	cs.inOrder = len(listings)
	for i, l := range listings {
		all[i].Series = tier.Series{ID: l.ID, First: l.first, Last: l.last}
		all[i].labels = l.Labels
		cs.matched[i] = &all[i]
	}
	if more == 0 {
		return
	}
	cs.byID = make(map[format.TSUID]*candidate, max(len(listings), more))
	for _, c := range cs.matched {
		cs.byID[c.ID] = c
	}
}

// addSnapshots gives the head's snapshots to the series already known, and makes
// candidates of the others that have a point in range.
func (cs *candidates) addSnapshots(ctx context.Context, snapshots []head.Snapshot) error {
	selector := &cs.search.selector
	for _, snapshot := range snapshots {
		c := cs.byID[snapshot.ID]
		if c == nil && snapshot.Overlaps(selector.Start, selector.End) {
			c = cs.add(snapshot.ID)
		}
		if c == nil || c.rejected {
			continue
		}
		c.unflushed = snapshot
		c.hasSnapshot = true
		if err := cs.checkIfMany(ctx); err != nil {
			return err
		}
	}
	return cs.check(ctx)
}

func (cs *candidates) checkIfMany(ctx context.Context) error {
	if len(cs.pending) < maxPending {
		return nil
	}
	return cs.check(ctx)
}

// check names the pending candidates, and keeps those that match.
func (cs *candidates) check(ctx context.Context) error {
	if len(cs.pending) == 0 {
		return nil
	}
	ids := make([]format.TSUID, len(cs.pending))
	for i, c := range cs.pending {
		ids[i] = c.ID
	}
	selector := &cs.search.selector
	matchedBefore := len(cs.matched)
	undeclared := 0
	err := cs.search.Describer.Describe(ctx, ids, cs.warnOfOrphan, func(i int, ls labels.Labels) error {
		c := cs.pending[i]
		if !ls.IsEmpty() && selector.accepts(ls) {
			c.labels = ls
			cs.matched = append(cs.matched, c)
		} else {
			c.rejected = true
			c.unflushed = head.Snapshot{}
		}
		undeclared += seriesSize(c.match())
		if undeclared < holdEvery && i+1 < len(ids) {
			return nil
		}
		bytes := undeclared
		undeclared = 0
		return memlimit.Hold(ctx, bytes)
	})
	if err != nil {
		return err
	}
	cs.pending = cs.pending[:0]
	return selector.charge(len(cs.matched)-matchedBefore, 0)
}

func (cs *candidates) warnOfOrphan(id format.TSUID, kind uid.Kind, orphan uint64) {
	stored := format.AppendUID(nil, orphan, cs.search.UIDs.Width(kind))
	cs.warnings.Warn(fmt.Sprintf("series %s is left out: its %s UID %X has no name", id, kind, stored))
}

// sorted returns those that matched, in the order of their labels.
func (cs *candidates) sorted() []*candidate {
	if len(cs.matched) > cs.inOrder {
		slices.SortFunc(cs.matched, func(a, b *candidate) int { return labels.Compare(a.labels, b.labels) })
	}
	return cs.matched
}
