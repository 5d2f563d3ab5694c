package storage

import (
	"context"
	"slices"

	"github.com/prometheus/prometheus/model/labels"

	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/journal"
	"github.com/promtsd/promtsd/storage/uid"
)

// hourSeries visits, perhaps more than once, each series to which an adapter has
// written in the hour that begins at base. It does not follow the journal.
func (db *DB) hourSeries(ctx context.Context, base int64, visit func(id []byte) error) error {
	var snapshots []journal.Unflushed
	for _, metric := range db.journal.Metrics() {
		snapshots = db.journal.Search(snapshots[:0], metric, journal.Everything, func(format.TSUID) bool { return true })
		for i := range snapshots {
			u, inHour := &snapshots[i], false
			if u.Overlaps(base, base+format.Hour-1) {
				u.EachHour(func(hour int64) { inHour = inHour || hour == base })
			}
			if !inHour {
				continue
			}
			if err := visit([]byte(u.ID)); err != nil {
				return err
			}
		}
	}
	return db.index.AllOfHour(ctx, base, visit)
}

// SeriesOfHour visits, perhaps more than once, each series to which an adapter
// has written in the hour that begins at base.
func (db *DB) SeriesOfHour(ctx context.Context, base int64, visit func(labels.Labels)) error {
	var ids []format.TSUID
	drain := func() error {
		err := db.eachNamed(ctx, ids, func(_ int, ls labels.Labels) { visit(ls) })
		ids = ids[:0]
		return err
	}
	err := db.hourSeries(ctx, base, func(id []byte) error {
		if ids = append(ids, format.TSUID(id)); len(ids) == judgeEvery {
			return drain()
		}
		return nil
	})
	if err != nil {
		return err
	}
	return drain()
}

// Arrivals visits the series to which other adapters have begun to write in an
// hour, since the last call. None are kept before the first call.
func (db *DB) Arrivals(ctx context.Context, visit func(base int64, ls labels.Labels)) error {
	for arrivals := range slices.Chunk(db.journal.Arrivals(), judgeEvery) {
		ids := make([]format.TSUID, len(arrivals))
		for i, arrival := range arrivals {
			ids[i] = arrival.ID
		}
		if err := db.eachNamed(ctx, ids, func(i int, ls labels.Labels) { visit(arrivals[i].Base, ls) }); err != nil {
			return err
		}
	}
	return nil
}

func (db *DB) eachNamed(ctx context.Context, ids []format.TSUID, visit func(int, labels.Labels)) error {
	described, err := db.describe(ctx, ids, func(format.TSUID, uid.Kind, uint64) {})
	for i, ls := range described {
		if !ls.IsEmpty() {
			visit(i, ls)
		}
	}
	return err
}
