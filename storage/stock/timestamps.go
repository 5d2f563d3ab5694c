package stock

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/promtsd/promtsd/storage/catalog"
	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/table"
)

// CheckTimestamps refuses to write beside TSDs that stamp each cell with its
// point's time. They read only cells so stamped, and would miss ours. A TSD can be
// told to on its command line, so the cells tell more than opentsdb.conf does.
func CheckTimestamps(ctx context.Context, tables *catalog.Catalog, settings catalog.Settings, now time.Time) error {
	if tables.ReadOnly() || !tables.Shared() {
		return nil
	}
	name := tables.Names().Data
	sample := cellSample{data: tables.Table(name), layout: tables.Schema().Layout}
	err := sample.take(ctx, now.Add(-time.Hour).UnixMilli())
	// With no recent cell, the operator's word that the setting is off wins over old ones.
	saidToBeOff := settings.PointTimestamps != nil && !*settings.PointTimestamps
	if err == nil && sample.cells == 0 && !saidToBeOff {
		err = sample.take(ctx, 0)
	}
	if err != nil {
		return fmt.Errorf("read table %s: %w", name, err)
	}
	if sample.withPointTime <= sample.cells/2 {
		return nil
	}
	return fmt.Errorf("the cells of table %s are stamped with their points' times, as under tsd.storage.use_otsdb_timestamp, "+
		"so its TSDs would not see what promtsd writes: attach with --read-only, or turn that off in every TSD "+
		"and set it to false in the file of --opentsdb.config", name)
}

// cellSample counts some stock cells of one point, and those of them that are stamped with its time.
type cellSample struct {
	data                 table.Table
	layout               format.Layout
	cells, withPointTime int
}

// take looks at a few cells that were stamped since then.
func (s *cellSample) take(ctx context.Context, since int64) error {
	const maxRows, maxTime = 200, 10 * time.Second
	sampling, cancel := context.WithTimeout(ctx, maxTime)
	defer cancel()
	rowCount := 0
	filter := table.Filter{Family: format.Family, Since: since}
	err := s.data.Scan(sampling, []table.Range{{}}, filter, func(row table.Row) error {
		s.count(row)
		rowCount++
		if rowCount == maxRows {
			return table.ErrEnough
		}
		return nil
	})
	timeIsUp := sampling.Err() != nil && ctx.Err() == nil
	if errors.Is(err, table.ErrEnough) || timeIsUp {
		return nil
	}
	return err
}

func (s *cellSample) count(row table.Row) {
	_, base, ok := s.layout.ParseKey(nil, row.Key)
	first := slices.IndexFunc(row.Cells, func(cell table.Cell) bool { return format.IsOneStockPoint(cell.Qualifier) })
	if !ok || first < 0 {
		return
	}
	cell := row.Cells[first]
	var run format.Run
	if err := run.DecodeCell(cell.Qualifier, cell.Value, base); err != nil {
		return
	}
	s.cells++
	if run.Points[0].T == cell.Timestamp {
		s.withPointTime++
	}
}
