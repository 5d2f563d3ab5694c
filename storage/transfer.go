package storage

import (
	"context"
	"fmt"
	"slices"

	"github.com/promtsd/promtsd/storage/dense"
	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/labelset"
	"github.com/promtsd/promtsd/storage/table"
	"github.com/promtsd/promtsd/storage/uid"
	"github.com/promtsd/promtsd/translate"
)

// EachWithExemplars is Each with samples and exemplars together in one run.
func (s *Selection) EachWithExemplars(ctx context.Context, visit func(m Match, run *format.Run) error) error {
	return s.each(ctx, (*Stored).decodeAll, visit)
}

// EachMetadata visits the metadata of every family, in order.
func (db *DB) EachMetadata(ctx context.Context, visit func(Metadata) error) error {
	return db.index.EachMetadata(ctx, visit)
}

// SeriesID returns the TSUID of a series of the table. It assigns the UIDs that
// are missing, so the guard must have admitted the series.
func (db *DB) SeriesID(ctx context.Context, from *labelset.Table, series labelset.Set) (format.TSUID, error) {
	var resolution Resolution
	if err := db.Resolve(ctx, &resolution, from, []labelset.Set{series}); err != nil {
		return "", err
	}
	defer resolution.Close()
	if _, err := resolution.Complete(ctx, func(int) bool { return true }); err != nil {
		return "", err
	}
	if resolution.ids[0] == "" {
		return "", fmt.Errorf("no UID is left for the series %s", series.Labels())
	}
	return resolution.ids[0], nil
}

// AnnotationVisitor hears what EachAnnotation finds. An error ends the search.
type AnnotationVisitor struct {
	// Found gets each annotation. The series of a global one is the zero Match.
	Found func(series Match, note Annotation) error
	// Damaged hears of annotations that are left out.
	Damaged func(warning string) error
	// Scanned is called for each row, since hours may pass between two annotations.
	Scanned func() error
}

// globalMetric is the metric UID of the rows that hold the global annotations.
const globalMetric = 0

// EachAnnotation visits the global annotations, and those of the series that the
// selector's matchers accept, which start in its range. It reads the key of every
// row of the metrics, because no index lists an annotation that is far from any sample.
func (db *DB) EachAnnotation(ctx context.Context, selector Selector, visitor AnnotationVisitor) error {
	name, _ := translate.Conditions(selector.Matchers)
	metrics := []uint64{globalMetric}
	err := db.uids.Search(ctx, uid.Metric, "", func(metric string, id uint64) bool {
		if name.Accepts(metric) {
			metrics = append(metrics, id)
		}
		return true
	})
	if err != nil {
		return err
	}
	metrics = dense.Set(metrics)

	visitRow := func(row table.Row) error {
		if err := visitor.Scanned(); err != nil {
			return err
		}
		if !slices.ContainsFunc(row.Cells, func(cell table.Cell) bool { return format.IsAnnotation(cell.Qualifier) }) {
			return nil
		}
		return db.visitAnnotatedRow(ctx, row.Key, selector, visitor)
	}
	for bucket := range db.layout.Buckets() {
		ranges := db.bucketRanges(bucket, metrics, selector.Start, selector.End+format.Hour)
		if err := db.data.Scan(ctx, ranges, rowKeysOnly, visitRow); err != nil {
			return err
		}
	}
	return nil
}

func (db *DB) visitAnnotatedRow(ctx context.Context, key []byte, selector Selector, visitor AnnotationVisitor) error {
	id, base, ok := db.layout.ParseKey(nil, key)
	if !ok {
		return visitor.Damaged(fmt.Sprintf("the annotations of row %X are left out: its key has an impossible length", key))
	}
	var series Match
	if db.layout.Metric(format.TSUID(id)) != globalMetric {
		series.ID = format.TSUID(id)
		described, err := db.labelsOf(ctx, series.ID)
		if err != nil {
			return err
		}
		series.Labels = described
		if series.Labels.IsEmpty() {
			return visitor.Damaged(fmt.Sprintf("the annotations of series %s are left out: a UID has no name", series.ID))
		}
		if !translate.Matches(selector.Matchers, series.Labels) {
			return nil
		}
	}
	notes, err := db.Annotations(ctx, series.ID, max(base, selector.Start), min(base+format.Hour-1, selector.End))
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
