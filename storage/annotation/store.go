package annotation

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	"github.com/promtsd/promtsd/internal/memlimit"
	"github.com/promtsd/promtsd/storage/catalog"
	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/health"
	"github.com/promtsd/promtsd/storage/index"
	"github.com/promtsd/promtsd/storage/naming"
	"github.com/promtsd/promtsd/storage/read"
	"github.com/promtsd/promtsd/storage/rows"
	"github.com/promtsd/promtsd/storage/table"
)

// Options is what the annotations work with.
type Options struct {
	Catalog   *catalog.Catalog
	Health    *health.Monitor
	Reader    *read.Reader
	Index     *index.Index
	Describer *naming.Describer
}

// Store is the annotations in the data table. They pass no journal. In each
// method, an empty TSUID stands for the global ones. It is safe for concurrent use.
type Store struct {
	options Options
	data    table.Table
	layout  format.Layout
}

// New returns the annotations of the catalog's tables.
func New(options Options) *Store {
	tables := options.Catalog
	return &Store{options: options, data: tables.Table(tables.Names().Data), layout: tables.Schema().Layout}
}

// List returns, in order, those of a series that start from start to end, inclusive.
func (s *Store) List(ctx context.Context, id format.TSUID, start, end int64) ([]Annotation, error) {
	cells, err := s.readCells(ctx, id, start, end)
	notes := []Annotation{}
	for _, c := range cells {
		if c.startsWithin(start, end) {
			notes = append(notes, c.Annotation)
		}
	}
	return Sort(notes), err
}

// Delete removes what List would return, and counts it.
func (s *Store) Delete(ctx context.Context, id format.TSUID, start, end int64) (int, error) {
	if err := s.options.Health.Writable(ctx); err != nil {
		return 0, err
	}
	cells, err := s.readCells(ctx, id, start, end)
	if err != nil {
		return 0, err
	}
	var mutations []table.Mutation
	for _, c := range cells {
		if c.startsWithin(start, end) {
			// With the cell's own timestamp, the delete works whatever the clocks have done.
			marker := table.Cell{Family: format.Family, Qualifier: c.qualifier, Timestamp: c.timestamp}
			mutations = append(mutations, table.Mutation{Key: c.key, Delete: []table.Cell{marker}})
		}
	}
	return len(mutations), s.data.Mutate(ctx, mutations)
}

// Edit stores what edit makes of the annotation that a series has at startTime, or
// of a blank one. edit runs again if another writer gets in between.
func (s *Store) Edit(ctx context.Context, id format.TSUID, startTime int64, edit func(*Annotation)) (Annotation, error) {
	const attempts = 10
	blank := Annotation{TSUID: fmt.Sprintf("%X", string(id)), StartTime: startTime}
	if err := s.options.Health.Writable(ctx); err != nil {
		return blank, err
	}
	if startTime < 1 || blank.Start() > format.MaxTime {
		return blank, fmt.Errorf("%w: the start time %d is not Unix seconds or milliseconds from 1970 to 2106",
			ErrInvalid, startTime)
	}
	if err := s.indexRow(ctx, id, blank.Start()); err != nil {
		return blank, err
	}
	for range attempts {
		edited, stored, err := s.tryEdit(ctx, id, blank, edit)
		if err != nil || stored {
			return edited, err
		}
	}
	return blank, errors.New("the annotation keeps changing, its cell holds something else, " +
		"or it was deleted by a server whose clock is ahead")
}

func (s *Store) tryEdit(
	ctx context.Context, id format.TSUID, blank Annotation, edit func(*Annotation),
) (edited Annotation, stored bool, err error) {
	t := blank.Start()
	row, err := s.readCells(ctx, id, t, t)
	if err != nil {
		return blank, false, err
	}
	target := chooseCell(blank, row)
	edit(&target.Annotation)
	value := target.stockJSON()
	if len(value) > MaxBytes {
		return blank, false, fmt.Errorf("%w: it is over the limit of %d bytes", ErrInvalid, MaxBytes)
	}
	swap := table.Swap{Key: s.rowKey(id, t), Family: format.Family, Qualifier: target.qualifier, Old: target.value, New: value}
	swapped, err := s.data.CompareAndSet(ctx, []table.Swap{swap})
	if err != nil || !swapped[0] {
		return target.Annotation, false, err
	}
	// HBase hides a cell that is stamped no later than the column's deletion. The
	// annotation would be acknowledged and lost. So it is read back.
	row, err = s.readCells(ctx, id, t, t)
	return target.Annotation, chooseCell(blank, row).value != nil, err
}

// indexRow makes queries fetch a row that may have no point yet.
func (s *Store) indexRow(ctx context.Context, id format.TSUID, t int64) error {
	if id == "" {
		return nil
	}
	selector := read.Selector{Start: t - format.Day, End: t + format.Day, TSUIDs: []format.TSUID{id}, LabelsOnly: true}
	nearby, err := s.options.Reader.Select(ctx, selector)
	if err != nil || len(nearby.Series) == 0 {
		return err // An annotation must not bring a series into being.
	}
	entries := s.options.Index.Builder()
	entries.AddHour(id, t)
	entries.AddDay(id, t)
	if err := entries.Write(ctx); err != nil {
		return err
	}
	return s.options.Catalog.AnnounceIndexChange(ctx)
}

func (s *Store) rowSeries(id format.TSUID) format.TSUID {
	if id == "" {
		return format.TSUID(format.AppendUID(nil, format.GlobalMetric, s.layout.MetricWidth))
	}
	return id
}

func (s *Store) rowKey(id format.TSUID, t int64) []byte {
	return s.layout.RowKey(nil, s.rowSeries(id), min(max(t, 0), format.MaxTime))
}

// readCells returns the annotations of the rows from the hour of start to that of end.
func (s *Store) readCells(ctx context.Context, id format.TSUID, start, end int64) ([]cell, error) {
	// An annotation is in memory as stored, as decoded, and twice in a reply.
	const copies = 4
	first, last := s.rowKey(id, start), s.rowKey(id, end)
	if bytes.Compare(first, last) > 0 {
		return nil, nil
	}
	keys := table.Range{Start: first, Stop: table.Single(last).Stop}
	filter := table.Filter{Family: format.Family, KeyPattern: rows.SeriesPattern(s.layout, []format.TSUID{s.rowSeries(id)})}
	tags := first[s.layout.TagsOffset():]
	var cells []cell
	err := s.data.Scan(ctx, []table.Range{keys}, filter, func(row table.Row) error {
		if len(row.Key) != len(first) || !bytes.HasSuffix(row.Key, tags) {
			return nil
		}
		size := 0
		for _, stored := range row.Cells {
			if c, ok := parseCell(row.Key, stored); ok {
				cells = append(cells, c)
				size += len(c.value)
			}
		}
		return memlimit.Hold(ctx, copies*size)
	})
	return cells, err
}
