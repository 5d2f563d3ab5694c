package annotation

import (
	"context"
	"fmt"
	"slices"

	"github.com/promtsd/promtsd/internal/sets"
	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/read"
	"github.com/promtsd/promtsd/storage/rows"
	"github.com/promtsd/promtsd/storage/table"
	"github.com/promtsd/promtsd/storage/uid"
	"github.com/promtsd/promtsd/translate"
)

// Visitor hears what Each finds. An error ends the search.
type Visitor struct {
	// Found gets each annotation. The series of a global one is the zero Match.
	Found func(series read.Match, note Annotation) error
	// Damaged hears of annotations that are left out.
	Damaged func(warning string) error
	// Scanned is called for each row, since hours may pass between two annotations.
	Scanned func() error
}

// Each visits the global annotations, and those of the series that the selector's
// matchers accept, which start in its range. It reads the key of every row of the
// metrics, because no index lists an annotation that is far from any sample.
func (s *Store) Each(ctx context.Context, selector read.Selector, visitor Visitor) error {
	name, _ := translate.Conditions(selector.Matchers)
	metrics, err := s.options.Describer.UIDs.Matching(ctx, uid.Metric, name.Accepts)
	if err != nil {
		return err
	}
	metrics = sets.Sorted(append(metrics, format.GlobalMetric))

	isAnnotation := func(c table.Cell) bool { return format.IsAnnotation(c.Qualifier) }
	visit := func(row table.Row) error {
		if err := visitor.Scanned(); err != nil {
			return err
		}
		if !slices.ContainsFunc(row.Cells, isAnnotation) {
			return nil
		}
		return s.visitRow(ctx, row.Key, selector, visitor)
	}
	for bucket := range s.layout.Buckets() {
		ranges := rows.BucketRanges(s.layout, bucket, metrics, selector.Start, selector.End+format.Hour)
		if err := s.data.Scan(ctx, ranges, rows.KeysOnly, visit); err != nil {
			return err
		}
	}
	return nil
}

func (s *Store) visitRow(ctx context.Context, key []byte, selector read.Selector, visitor Visitor) error {
	id, base, ok := s.layout.ParseKey(nil, key)
	if !ok {
		return visitor.Damaged(fmt.Sprintf("the annotations of row %X are left out: its key has an impossible length", key))
	}
	var series read.Match
	if s.layout.Metric(format.TSUID(id)) != format.GlobalMetric {
		ls, err := s.options.Describer.Labels(ctx, format.TSUID(id))
		if err != nil {
			return err
		}
		series = read.Match{ID: format.TSUID(id), Labels: ls}
		if ls.IsEmpty() {
			return visitor.Damaged(fmt.Sprintf("the annotations of series %s are left out: a UID has no name", series.ID))
		}
		if !translate.Matches(selector.Matchers, ls) {
			return nil
		}
	}
	notes, err := s.List(ctx, series.ID, max(base, selector.Start), min(base+format.Hour-1, selector.End))
	if err != nil {
		return err
	}
	for _, note := range notes {
		if err := visitor.Found(series, note); err != nil {
			return err
		}
	}
	return nil
}
