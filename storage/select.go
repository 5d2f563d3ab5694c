package storage

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/prometheus/prometheus/model/labels"

	"github.com/promtsd/promtsd/internal/memlimit"
	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/journal"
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

// Match is a series that a selector found.
type Match struct {
	ID     format.TSUID
	Labels labels.Labels
}

// Selection is the result of Select.
type Selection struct {
	// Series is sorted by labels. The index knows days or hours, not instants, so
	// a series may turn out to have no point in range.
	Series []Match

	db       *DB
	selector Selector
	found    []*candidate // in the order of Series
	// sorted is how many of found were found in order.
	sorted int
	// days are those in range that have rows, if that is known.
	days []int64
	// scanned says that a scan found the series; prefetched, that it kept their rows.
	scanned, prefetched bool

	// loadedBytes is what has been declared for the rows that Load or Each holds.
	loadedBytes atomic.Int64

	known   map[format.TSUID]*candidate
	pending []*candidate

	mu       sync.Mutex // guards the warnings, and candidates' rows while they load
	warnings []string
}

// listing is a series and where its rows are.
type listing struct {
	Match
	// first and last bound the bases of its rows; it has none if first is above last.
	first, last int64
}

// candidate is a series that may match.
type candidate struct {
	listing
	rejected  bool
	unflushed journal.Unflushed
	viewed    bool
	rows      []storedRow
}

// Select finds series. It sees every write acknowledged before it began.
//
// It reads in the order in which a flush does not write: the journal, then the
// index, then the rows. So a point on its way from one to the next is never missed.
func (db *DB) Select(ctx context.Context, selector Selector) (*Selection, error) {
	s, search, err := db.beginSearch(ctx, selector)
	if err != nil || search == nil {
		return s, err
	}
	if search.shared {
		err = search.scan(ctx)
	} else {
		err = search.useIndex(ctx)
	}
	if err != nil {
		return nil, err
	}
	search.warnOfSetAside()
	s.sort()
	s.Series = make([]Match, len(s.found))
	for i, c := range s.found {
		s.Series[i] = c.Match
	}
	s.known = nil
	return s, nil
}

func (s *Selection) sort() {
	if len(s.found) > s.sorted {
		slices.SortFunc(s.found, func(a, b *candidate) int { return labels.Compare(a.Labels, b.Labels) })
	}
}

// consider returns the candidate for a series.
func (s *Selection) consider(id []byte) *candidate {
	c := s.known[format.TSUID(id)]
	if c == nil {
		c = &candidate{listing: listing{Match: Match{ID: format.TSUID(id)}, first: format.MaxTime, last: -1}}
		s.known[c.ID], s.pending = c, append(s.pending, c)
	}
	return c
}

// hasRows notes that a series may have rows from one instant to another.
func (c *candidate) hasRows(from, to int64) {
	c.first, c.last = min(c.first, format.Base(from)), max(c.last, format.Base(to))
}

// judgeEvery bounds the candidates that wait, and so how far a budget is overshot.
const judgeEvery = 8192

// judge names the pending candidates, and keeps those that match.
func (s *Selection) judge(ctx context.Context) error {
	if len(s.pending) == 0 {
		return nil
	}
	ids := make([]format.TSUID, len(s.pending))
	for i, c := range s.pending {
		ids[i] = c.ID
	}
	orphan := func(id format.TSUID, kind uid.Kind, orphan uint64) {
		s.warn(fmt.Sprintf("series %s is left out: its %s UID %X has no name", id, kind, format.AppendUID(nil, orphan, s.db.uids.Width(kind))))
	}
	before, bytes := len(s.found), 0
	err := s.db.describe(ctx, ids, orphan, func(i int, ls labels.Labels) error {
		c := s.pending[i]
		c.rejected = ls.IsEmpty() || !translate.Matches(s.selector.Matchers, ls) || s.selector.Keep != nil && !s.selector.Keep(ls)
		if c.rejected {
			c.rows, c.unflushed = nil, journal.Unflushed{}
		} else {
			c.Labels, s.found = ls, append(s.found, c)
		}
		bytes += c.size()
		if bytes < holdEvery && i+1 < len(ids) {
			return nil
		}
		defer func() { bytes = 0 }()
		return memlimit.Hold(ctx, bytes)
	})
	if err != nil {
		return err
	}
	s.pending = s.pending[:0]
	return s.charge(len(s.found)-before, 0)
}

// holdEvery is how many bytes a read may take before it declares them.
const holdEvery = 1 << 20

// size is about what a series costs a query, from its search to its result, without its samples.
func (l *listing) size() int {
	const fixed = 400
	return fixed + 2*len(l.ID) + int(l.Labels.ByteSize())
}

func (s *Selection) charge(series, samples int) error {
	if s.selector.Charge == nil {
		return nil
	}
	return s.selector.Charge(series, samples)
}

const mostWarnings = 10

func (s *Selection) warn(warning string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.db.metrics.damaged.Inc()
	switch {
	case len(s.warnings) < mostWarnings:
		s.warnings = append(s.warnings, warning)
	case len(s.warnings) == mostWarnings:
		s.warnings = append(s.warnings, "more damage is not listed; promtsd_damaged_cells_total counts it")
	}
}

// Warnings names the damaged cells and the nameless UIDs met so far.
func (s *Selection) Warnings() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.warnings)
}
