package storage

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/index"
	"github.com/promtsd/promtsd/storage/journal"
	"github.com/promtsd/promtsd/storage/table"
)

// watchOverlap allows for a region server's clock being behind ours.
const watchOverlap = 30 * time.Second

func (db *DB) watchInterval() time.Duration { return 6 * db.options.Lease }

// watch looks through the keys of recently written cells for a series that the
// index does not list. Only a stock TSD can have written that, so the tables go
// back to being shared, and queries scan. Timestamps alone would not do: a TSD
// that merely reads also compacts, and so writes.
func (db *DB) watch(ctx context.Context) error {
	if db.options.Embedded {
		return nil
	}
	stored, err := readControl(ctx, db.control, watchRow)
	if err != nil {
		return err
	}
	watched, _ := strconv.ParseInt(string(stored), 10, 64) // none means since the start
	began := db.options.Clock().UnixMilli()
	stranger, err := db.findStranger(ctx, max(0, watched-watchOverlap.Milliseconds()))
	if err != nil {
		return err
	}
	if stranger == nil {
		return db.setWatched(ctx, began)
	}
	db.logger.Warn("A stock TSD writes to these tables, so they are shared now and queries scan; once it has stopped, run promtsd take-over",
		"row", fmt.Sprintf("%X", stranger))
	return db.share(ctx)
}

func (db *DB) setWatched(ctx context.Context, until int64) error {
	cell := table.Cell{Family: journal.Family, Value: strconv.AppendInt(nil, until, 10)}
	return db.control.Mutate(ctx, []table.Mutation{{Key: []byte(watchRow), Put: []table.Cell{cell}}})
}

// findStranger returns the key of a row written since then that is not ours, or nil.
func (db *DB) findStranger(ctx context.Context, since int64) (stranger []byte, err error) {
	const batchRows = 50_000
	type hourOfMetric struct {
		base   int64
		metric uint64
	}
	suspects, count := map[hourOfMetric]map[format.TSUID]bool{}, 0
	check := func() error {
		// Our rows' points are in the view until their hour is in the index.
		if err := db.journal.Follow(ctx); err != nil {
			return err
		}
		for of, series := range suspects {
			for id := range series {
				if u := db.journal.Unflushed(id); !u.Empty() && u.Overlaps(of.base, of.base+format.Hour-1) {
					delete(series, id)
				}
			}
			err := db.index.Series(ctx, []index.Row{index.HourSeries(of.base, of.metric)}, func(int) uint64 { return of.metric }, func(_ int, id []byte) error {
				delete(series, format.TSUID(id))
				return nil
			})
			if err != nil {
				return err
			}
			if len(series) == 0 {
				continue
			}
			// Retention may have taken a row since the scan, and then its index.
			var keys [][]byte
			for id := range series {
				keys = append(keys, db.layout.RowKey(nil, id, of.base))
			}
			err = db.data.Get(ctx, keys, table.Filter{Family: format.Family, KeysOnly: true}, func(i int, _ table.Row) error {
				stranger = keys[i]
				return table.ErrEnough
			})
			if err != nil {
				return err
			}
		}
		clear(suspects)
		count = 0
		return nil
	}
	err = db.data.Scan(ctx, []table.Range{{}}, table.Filter{Family: format.Family, KeysOnly: true, Since: since}, func(row table.Row) error {
		id, base, ok := db.layout.ParseKey(nil, row.Key)
		if !ok || base > format.MaxTime || !holdsPoints(row) {
			return nil
		}
		of := hourOfMetric{format.Base(base), db.layout.Metric(format.TSUID(id))}
		if !slices.ContainsFunc(row.Cells, func(c table.Cell) bool { return !db.journal.Stamped(of.metric, c.Timestamp) }) {
			return nil
		}
		if suspects[of] == nil {
			suspects[of] = map[format.TSUID]bool{}
		}
		suspects[of][format.TSUID(id)] = true
		if count++; count < batchRows {
			return nil
		}
		return check()
	})
	if err == nil {
		err = check()
	}
	if errors.Is(err, table.ErrEnough) {
		err = nil
	}
	return stranger, err
}
