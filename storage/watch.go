package storage

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/promtsd/promtsd/storage/clock"
	"github.com/promtsd/promtsd/storage/control"
	"github.com/promtsd/promtsd/storage/dense"
	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/index"
	"github.com/promtsd/promtsd/storage/journal"
	"github.com/promtsd/promtsd/storage/table"
	"github.com/promtsd/promtsd/storage/uid"
)

const (
	// watchOverlap allows for a region server's clock being behind ours.
	watchOverlap = clock.Tolerance
	// Every so many watches, the rows of the last hours are looked at whatever their
	// timestamps, since a region server's clock may be further behind than that.
	thoroughEvery = 60
)

func (db *DB) watchInterval() time.Duration { return 6 * db.options.Lease }

// watched is the time up to which cells have been looked at.
func (db *DB) watched() control.Record[int64] {
	return control.Record[int64]{Rows: db.control, Key: control.WatchRow}
}

// exempt is the time up to which a cell's timestamp does not tell who wrote it.
func (db *DB) exempt() control.Record[int64] {
	return control.Record[int64]{Rows: db.control, Key: control.ExemptRow}
}

func (db *DB) exemptUntil(ctx context.Context, t int64) error {
	_, err := db.exempt().Update(ctx, func(until *int64) error {
		*until = max(*until, t+watchOverlap.Milliseconds())
		return nil
	})
	return err
}

func (db *DB) setWatched(ctx context.Context, t int64) error {
	_, err := db.watched().Update(ctx, func(until *int64) error {
		*until = t
		return nil
	})
	return err
}

// watchFrom has the watch pass over all that TSDs wrote before t.
func (db *DB) watchFrom(ctx context.Context, t int64) error {
	if err := db.exemptUntil(ctx, t); err != nil {
		return err
	}
	return db.setWatched(ctx, t)
}

// watcher returns the chore that watches. On tables where that is slow, it takes at most a tenth of the time.
func (db *DB) watcher() func(context.Context) error {
	var watches int
	var notBefore time.Time
	return func(ctx context.Context) error {
		began := time.Now()
		if db.options.Embedded || began.Before(notBefore) {
			return nil
		}
		watches++
		_, err := db.watch(ctx, watches%thoroughEvery == 0)
		notBefore = began.Add(10 * time.Since(began))
		return err
	}
}

// watch looks through the keys of recently written cells for one that only a
// stock TSD can have written. If it finds one, the tables go back to being
// shared, and queries scan.
func (db *DB) watch(ctx context.Context, thorough bool) (found bool, err error) {
	began := db.clock.Now().UnixMilli()
	watched, err := db.watched().Read(ctx)
	if err != nil {
		return false, err
	}
	// A wrong clock may have left a time that has yet to come.
	if watched > began+watchOverlap.Milliseconds() {
		watched, thorough = began, true
	}
	stranger, err := db.findStranger(ctx, []table.Range{{}}, max(0, watched-watchOverlap.Milliseconds()))
	if err == nil && stranger == nil && thorough {
		stranger, err = db.findStrangerInHours(ctx, format.Base(began)-format.Hour, format.Base(began))
	}
	if err != nil {
		return false, err
	}
	if stranger == nil {
		return false, db.setWatched(ctx, began)
	}
	db.logger.Warn("A stock TSD writes to these tables, so they are shared now and queries scan; once it has stopped, run promtsd take-over",
		"row", fmt.Sprintf("%X", stranger))
	return true, db.share(ctx)
}

func (db *DB) findStrangerInHours(ctx context.Context, first, last int64) ([]byte, error) {
	var metrics []uint64
	err := db.uids.Search(ctx, uid.Metric, "", func(_ string, id uint64) bool {
		metrics = append(metrics, id)
		return true
	})
	if err != nil {
		return nil, err
	}
	for _, ranges := range db.scanRanges(dense.Set(metrics), first, last) {
		if stranger, err := db.findStranger(ctx, ranges, 0); err != nil || stranger != nil {
			return stranger, err
		}
	}
	return nil, nil
}

// putDetector knows a TSD's put by its timestamp, which is seldom on the grain
// of ours. It goes only by cells of one point: a TSD that merely reads also
// compacts, and so writes, but then the cell has several.
type putDetector struct {
	exempt, now int64
	// future is the latest such timestamp that has yet to come. A wrong clock left it, and nobody knows when.
	future int64
}

func (d *putDetector) detects(cell table.Cell) bool {
	if cell.Timestamp%journal.StampGrain == 0 || cell.Timestamp <= d.exempt || !format.IsOneStockPoint(cell.Qualifier) {
		return false
	}
	if cell.Timestamp > d.now+watchOverlap.Milliseconds() {
		d.future = max(d.future, cell.Timestamp)
		return false
	}
	return true
}

// findStranger returns the key of a row, written since then, that a TSD has put a
// point in or whose series the index does not list. It is nil if there is none.
func (db *DB) findStranger(ctx context.Context, ranges []table.Range, since int64) (stranger []byte, err error) {
	puts := putDetector{exempt: math.MaxInt64, now: db.clock.Now().UnixMilli()}
	if db.schema.Load().Version > 1 { // Format 1 has no grain.
		puts.exempt, err = db.exempt().Read(ctx)
		if err != nil {
			return nil, err
		}
	}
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
	err = db.data.Scan(ctx, ranges, table.Filter{Family: format.Family, KeysOnly: true, Since: since}, func(row table.Row) error {
		id, base, ok := db.layout.ParseKey(nil, row.Key)
		if !ok || base > format.MaxTime || !holdsPoints(row) {
			return nil
		}
		if slices.ContainsFunc(row.Cells, puts.detects) {
			stranger = bytes.Clone(row.Key)
			return table.ErrEnough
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
	if err == nil && puts.future > 0 {
		err = db.exemptUntil(ctx, puts.future)
	}
	return stranger, err
}
