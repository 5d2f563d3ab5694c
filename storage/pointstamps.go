package storage

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/table"
)

// checkPointStamps refuses to write beside TSDs that stamp each cell with its
// point's time. They read only cells so stamped, and would miss ours. A TSD can be
// told to on its command line, so the cells tell more than opentsdb.conf does.
func (db *DB) checkPointStamps(ctx context.Context) error {
	if db.options.ReadOnly || !db.shared() {
		return nil
	}
	recent := db.clock.Now().Add(-time.Hour).UnixMilli()
	stamped, sampled, err := db.countPointStamps(ctx, recent)
	// With no recent cell, the operator's word that the setting is off wins over old ones.
	if err == nil && sampled == 0 && orElse(db.options.Format.PointTimestamps, true) {
		stamped, sampled, err = db.countPointStamps(ctx, 0)
	}
	if err != nil || 2*stamped <= sampled {
		return wrap("read table "+db.options.DataTable, err)
	}
	return fmt.Errorf("the cells of table %s are stamped with their points' times, as under tsd.storage.use_otsdb_timestamp, "+
		"so its TSDs would not see what promtsd writes: attach with --read-only, or turn that off in every TSD "+
		"and set it to false in the file of --opentsdb.config", db.options.DataTable)
}

// countPointStamps looks at a few stock cells of one point that were stamped since then.
func (db *DB) countPointStamps(ctx context.Context, since int64) (stamped, sampled int, err error) {
	const mostRows, mostTime = 200, 10 * time.Second
	sampling, cancel := context.WithTimeout(ctx, mostTime)
	defer cancel()
	rows := 0
	var run format.Run
	err = db.data.Scan(sampling, []table.Range{{}}, table.Filter{Family: format.Family, Since: since}, func(row table.Row) error {
		_, base, ok := db.layout.ParseKey(nil, row.Key)
		i := slices.IndexFunc(row.Cells, func(cell table.Cell) bool { return format.IsOneStockPoint(cell.Qualifier) })
		run.Reset()
		if ok && i >= 0 && run.DecodeCell(row.Cells[i].Qualifier, row.Cells[i].Value, base) == nil {
			sampled++
			if run.Points[0].T == row.Cells[i].Timestamp {
				stamped++
			}
		}
		rows++
		if rows == mostRows {
			return table.ErrEnough
		}
		return nil
	})
	if errors.Is(err, table.ErrEnough) || sampling.Err() != nil && ctx.Err() == nil {
		err = nil
	}
	return stamped, sampled, err
}
