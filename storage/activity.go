package storage

import (
	"context"
	"slices"

	"github.com/prometheus/prometheus/model/labels"

	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/journal"
)

// SeriesInUse counts the series that this adapter has seen written lately.
func (db *DB) SeriesInUse() int { return db.journal.SeriesCount() }

// SeriesOfHours visits, perhaps more than once, each series to which an adapter
// has written in each of the hours, which ascend.
func (db *DB) SeriesOfHours(ctx context.Context, bases []int64, visit func(base int64, ls labels.Labels)) error {
	if err := db.journal.Follow(ctx); err != nil {
		return err
	}
	var found []journal.Arrival
	var snapshots []journal.Unflushed
	for _, metric := range db.journal.Metrics() {
		snapshots = db.journal.Search(snapshots[:0], metric, journal.Everything, func(format.TSUID) bool { return true })
		for i := range snapshots {
			if u := &snapshots[i]; u.Overlaps(bases[0], bases[len(bases)-1]+format.Hour-1) {
				u.EachHour(func(base int64) {
					if _, wanted := slices.BinarySearch(bases, base); wanted {
						found = append(found, journal.Arrival{ID: u.ID, Base: base})
					}
				})
			}
		}
	}
	err := db.index.AllOfHours(ctx, bases, func(base int64, id []byte) (err error) {
		if found = append(found, journal.Arrival{ID: format.TSUID(id), Base: base}); len(found) >= judgeEvery {
			found, err = found[:0], db.visitNamed(ctx, found, visit)
		}
		return err
	})
	if err != nil {
		return wrap("read the index", err)
	}
	return db.visitNamed(ctx, found, visit)
}

// Arrivals visits the series to which other adapters have begun to write in an
// hour, since the last call. None are kept before the first call.
func (db *DB) Arrivals(ctx context.Context, visit func(base int64, ls labels.Labels)) error {
	return db.visitNamed(ctx, db.journal.Arrivals(), visit)
}

func (db *DB) visitNamed(ctx context.Context, all []journal.Arrival, visit func(base int64, ls labels.Labels)) error {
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
