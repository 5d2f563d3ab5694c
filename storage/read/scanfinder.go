package read

import (
	"cmp"
	"context"

	"github.com/prometheus/common/model"
	"golang.org/x/sync/semaphore"

	"github.com/promtsd/promtsd/internal/memlimit"
	"github.com/promtsd/promtsd/internal/sets"
	"github.com/promtsd/promtsd/storage/head"
	"github.com/promtsd/promtsd/storage/rows"
	"github.com/promtsd/promtsd/storage/tier"
	"github.com/promtsd/promtsd/storage/uid"
	"github.com/promtsd/promtsd/translate"
)

// scanFinder finds series on shared tables. TSDs keep no index, so only the rows know them.
type scanFinder struct{ *Sources }

func (f *scanFinder) metricsMatching(ctx context.Context, name translate.Condition) ([]uint64, bool, error) {
	metrics, err := f.UIDs.Matching(ctx, uid.Metric, name.Accepts)
	return metrics, true, err
}

func (f *scanFinder) findSeries(ctx context.Context, q *search, into *Selection) error {
	snapshots := q.searchHead(head.AllSeries)
	sink := &scanSink{
		warnings:    into.warnings,
		turn:        semaphore.NewWeighted(1),
		candidates:  newCandidates(q, into.warnings),
		keepsChunks: !q.selector.LabelsOnly,
		maxBytes:    int(min(maxPrefetchBytes, f.Memory.Queries()/8)),
	}
	err := f.Rows.Scan(ctx, rows.Scan{
		Metrics: q.metrics, Start: q.selector.Start, End: q.selector.End,
		KeysOnly: q.selector.LabelsOnly, KeyPattern: keyPattern(q), Wanted: q.passes, Sink: sink,
	})
	if err != nil {
		return err
	}
	if err := sink.candidates.addSnapshots(ctx, snapshots); err != nil {
		return err
	}
	into.found = sink.candidates.sorted()
	into.prefetched = sink.keepsChunks
	return nil
}

// keyPattern lets region servers drop the rows that the search would.
func keyPattern(q *search) string {
	ids := q.selector.TSUIDs
	allValid := len(ids) == len(q.only)
	if len(ids) > 0 && allValid && len(ids) <= rows.MaxPatternValues {
		return rows.SeriesPattern(q.layout, ids)
	}
	tags := make([]rows.RequiredTag, len(q.terms))
	for i, t := range q.terms {
		tags[i] = rows.RequiredTag{Key: t.key, Values: t.values}
	}
	return rows.TagsPattern(q.layout, tags)
}

func (f *scanFinder) tagKeys(ctx context.Context, selector Selector) ([]string, bool, error) {
	if len(selector.Matchers) > 0 {
		return nil, false, nil
	}
	keys, err := f.allNames(ctx, uid.TagKey)
	return keys, true, err
}

func (f *scanFinder) labelValues(ctx context.Context, label string, selector Selector) ([]string, bool, error) {
	if label != model.MetricNameLabel || len(selector.Matchers) > 0 {
		return nil, false, nil
	}
	metrics, err := f.allNames(ctx, uid.Metric)
	return metrics, true, err
}

// allNames spares a scan of the whole table, at the price of names that no series in range has.
func (f *scanFinder) allNames(ctx context.Context, kind uid.Kind) ([]string, error) {
	var names []string
	var outOfMemory error
	err := f.UIDs.Search(ctx, kind, "", func(name string, _ uint64) bool {
		names = append(names, name)
		outOfMemory = memlimit.Hold(ctx, nameSize(&name))
		return outOfMemory == nil
	})
	return sets.Sorted(names), cmp.Or(err, outOfMemory)
}

func (f *scanFinder) firstStretch(_ context.Context, _, end int64) (int64, error) { return end, nil }

// maxPrefetchBytes bounds the chunks that a scan keeps for Load and Each. Past it
// they are read again when wanted, so that a stream's memory stays bounded.
const maxPrefetchBytes = 128 << 20

// scanSink makes candidates of the rows that a scan brings.
type scanSink struct {
	*warnings
	// turn guards the rest. It is no mutex, since its holder may wait for the store to name UIDs.
	turn        *semaphore.Weighted
	candidates  *candidates
	keepsChunks bool
	// bytes is the size of the kept chunks.
	bytes, maxBytes int
	owners          []*candidate
}

// Add implements part of tier.Sink.
func (s *scanSink) Add(ctx context.Context, batch []tier.Fetched) error {
	if err := s.turn.Acquire(ctx, 1); err != nil {
		return err
	}
	defer s.turn.Release(1)
	s.owners = s.owners[:0]
	for i := range batch {
		owner := s.candidates.add(batch[i].ID)
		owner.Cover(batch[i].Start, batch[i].Start)
		s.owners = append(s.owners, owner)
	}
	if err := s.candidates.check(ctx); err != nil {
		return err
	}
	if !s.keepsChunks {
		return nil
	}
	added := 0
	for i, owner := range s.owners {
		if !owner.rejected {
			owner.Chunks = append(owner.Chunks, batch[i].Chunk)
			added += batch[i].Size()
		}
	}
	if s.bytes+added > s.maxBytes {
		s.dropChunks(ctx)
		return nil
	}
	s.bytes += added
	return memlimit.Hold(ctx, added)
}

func (s *scanSink) dropChunks(ctx context.Context) {
	s.keepsChunks = false
	for _, c := range s.candidates.matched {
		c.Chunks = nil
	}
	memlimit.Release(ctx, s.bytes)
}
