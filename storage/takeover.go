package storage

import (
	"bytes"
	"context"
	"errors"
	"time"

	"golang.org/x/time/rate"

	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/table"
	"github.com/promtsd/promtsd/storage/uid"
)

// indexing is the stored progress of a take-over.
type indexing struct {
	// Began is when, in Unix milliseconds. Cells written since are left to the watch.
	Began int64 `json:"began"`
	// Next is the first row key not yet indexed.
	Next []byte `json:"next"`
	Rows int64  `json:"rows"`
}

// TakeOverProgress says how far a take-over has come.
type TakeOverProgress struct {
	Rows int64
	// Fraction is an estimate, from the place of the last key among the metrics.
	Fraction float64
}

var errUndone = errors.New("the take-over was undone while it ran")

// TakeOver indexes shared tables from their row keys, and then makes them our
// own. Queries scan until it is done. It resumes where an earlier call stopped,
// and reads at most rowsPerSecond, unless that is 0.
func (db *DB) TakeOver(ctx context.Context, rowsPerSecond int, progress func(TakeOverProgress)) error {
	if db.options.ReadOnly {
		return ErrReadOnly
	}
	if !db.takingOver.TryLock() {
		return errors.New("a take-over is running already")
	}
	defer db.takingOver.Unlock()
	t := &takeOver{db: db, progress: progress}
	err := db.changeSchema(ctx, func(s *schema) error {
		if !s.Shared {
			return table.ErrEnough
		}
		if s.Indexing == nil {
			s.Indexing = &indexing{Began: db.options.Clock().UnixMilli()}
		}
		t.at = *s.Indexing
		return nil
	})
	if errors.Is(err, table.ErrEnough) {
		return nil
	}
	if err == nil {
		err = t.indexRows(ctx, rowsPerSecond)
	}
	if err == nil {
		err = db.setWatched(ctx, t.at.Began)
	}
	if err == nil {
		err = t.save(ctx, func(s *schema) { s.Shared, s.Indexing = false, nil })
	}
	if err != nil {
		return wrap("take over", err)
	}
	t.report(1)
	// Rows that a TSD wrote behind the scan are missing from the index.
	if err := db.watch(ctx); err != nil || !db.shared() {
		return wrap("take over", err)
	}
	return errors.New("a stock TSD wrote to the tables during the take-over, so they stay shared: stop every TSD that writes, and run it again")
}

// UndoTakeOver makes the tables shared, so that stock TSDs may write to them.
func (db *DB) UndoTakeOver(ctx context.Context) error {
	switch {
	case db.options.ReadOnly:
		return ErrReadOnly
	case db.schema.Load().Packed:
		return errors.New("the embedded store cannot be shared with a stock TSD")
	}
	return db.share(ctx)
}

func (db *DB) share(ctx context.Context) error {
	return db.changeSchema(ctx, func(s *schema) error {
		s.Shared, s.Foreign, s.Indexing = true, true, nil
		return nil
	})
}

type takeOver struct {
	db       *DB
	at       indexing
	progress func(TakeOverProgress)
}

func (t *takeOver) report(fraction float64) {
	if t.progress != nil {
		t.progress(TakeOverProgress{Rows: t.at.Rows, Fraction: fraction})
	}
}

// save changes the schema, unless this take-over has been undone.
func (t *takeOver) save(ctx context.Context, change func(*schema)) error {
	return t.db.changeSchema(ctx, func(s *schema) error {
		if s.Indexing == nil || s.Indexing.Began != t.at.Began {
			return errUndone
		}
		change(s)
		return nil
	})
}

func (t *takeOver) indexRows(ctx context.Context, rowsPerSecond int) error {
	const saveEvery = time.Second
	db := t.db
	limiter := rate.NewLimiter(rate.Inf, 0)
	if rowsPerSecond > 0 {
		limiter = rate.NewLimiter(rate.Limit(rowsPerSecond), max(1, rowsPerSecond/10))
	}
	entries, saved := db.index.Builder(), time.Now()
	// Rows come by metric and hour, so this need hold only one metric's day.
	var listed map[format.TSUID]bool
	var listedDay, id []byte
	err := db.data.Scan(ctx, []table.Range{{Start: t.at.Next}}, table.Filter{Family: format.Family, KeysOnly: true}, func(row table.Row) error {
		var base int64
		var ok bool
		if id, base, ok = db.layout.ParseKey(id[:0], row.Key); ok && !isGlobal(db.layout, id) && base <= format.MaxTime {
			series := format.TSUID(id)
			if day := db.layout.RowPrefix(nil, 0, db.layout.Metric(series), base-base%format.Day); !bytes.Equal(day, listedDay) {
				listed, listedDay = map[format.TSUID]bool{}, day
			}
			if entries.AddHour(series, base); !listed[series] {
				listed[series] = true
				entries.AddDay(series, base)
			}
		}
		if t.at.Rows++; entries.Full() || time.Since(saved) >= saveEvery {
			if err := entries.Write(ctx); err != nil {
				return err
			}
			t.at.Next, saved = append(bytes.Clone(row.Key), 0), time.Now()
			at := t.at
			if err := t.save(ctx, func(s *schema) { s.Indexing = &at }); err != nil {
				return err
			}
			t.report(db.placeOf(row.Key))
		}
		return limiter.Wait(ctx)
	})
	if err != nil {
		return err
	}
	return entries.Write(ctx)
}

// isGlobal reports the row of global annotations. A series' row is indexed even
// if it holds only annotations.
func isGlobal(layout format.Layout, id []byte) bool { return layout.Metric(format.BorrowID(id)) == 0 }

// placeOf estimates what share of the data table lies before a key.
func (db *DB) placeOf(key []byte) float64 {
	salt, metricEnd := db.layout.SaltWidth, db.layout.SaltWidth+db.layout.MetricWidth
	if len(key) < metricEnd {
		return 0
	}
	usage := db.uids.LastUsage(uid.Metric)
	metric, metrics := format.UID(key[salt:metricEnd]), usage.Used
	if metric > metrics { // they were drawn at random
		metrics = usage.Capacity
	}
	bucket := format.UID(key[max(0, salt-4):salt])
	return min(1, (float64(bucket)+float64(metric)/(float64(metrics)+1))/float64(db.layout.Buckets()))
}
