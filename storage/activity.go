package storage

import (
	"context"

	"github.com/prometheus/prometheus/model/labels"

	"github.com/promtsd/promtsd/internal/memlimit"
	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/journal"
)

// Memory returns the limit that the database shares with those who write to it.
func (db *DB) Memory() memlimit.Limit { return db.options.Memory }

// SeriesInUse counts the series that this adapter has seen written lately.
func (db *DB) SeriesInUse() int { return db.journal.SeriesCount() }

// SeriesOfHours visits, perhaps more than once, each series to which an adapter
// has written in each of the hours, which ascend.
func (db *DB) SeriesOfHours(ctx context.Context, bases []int64, visit func(base int64, ls labels.Labels)) error {
	if err := db.journal.Follow(ctx); err != nil {
		return err
	}
	var found []journal.Arrival
	for _, p := range db.journal.Partitions() {
		for _, base := range bases {
			found = p.InHour(found, base)
			if len(found) < judgeEvery {
				continue
			}
			if err := db.VisitNamed(ctx, found, visit); err != nil {
				return err
			}
			found = found[:0]
		}
	}
	err := db.index.AllOfHours(ctx, bases, func(base int64, id []byte) (err error) {
		if found = append(found, journal.Arrival{ID: format.TSUID(id), Base: base}); len(found) >= judgeEvery {
			found, err = found[:0], db.VisitNamed(ctx, found, visit)
		}
		return err
	})
	if err != nil {
		return wrap("read the index", err)
	}
	return db.VisitNamed(ctx, found, visit)
}

// Arrivals visits the series to which other adapters have begun to write in an
// hour, since the last call. None are kept before the first call.
func (db *DB) Arrivals(ctx context.Context, visit func(base int64, ls labels.Labels)) error {
	return db.VisitNamed(ctx, db.journal.Arrivals(), visit)
}

// VisitNamed visits those of the series whose UIDs all have names.
func (db *DB) VisitNamed(ctx context.Context, all []journal.Arrival, visit func(base int64, ls labels.Labels)) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	ids := make([]format.TSUID, len(all))
	for i, s := range all {
		ids[i] = s.ID
	}
	return db.describe(ctx, ids, nil, func(i int, ls labels.Labels) error {
		if !ls.IsEmpty() {
			visit(all[i].Base, ls)
		}
		return nil
	})
}
