package storage

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/time/rate"

	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/index"
	"github.com/promtsd/promtsd/storage/retention"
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

// TakeOverOptions says how to take tables over.
type TakeOverOptions struct {
	// RowsPerSecond bounds the reading, unless it is 0.
	RowsPerSecond int
	// Expire allows a take-over after which retention deletes some of the data.
	Expire   bool
	Progress func(TakeOverProgress)
}

// ErrWouldExpire refuses a take-over that would let retention delete data.
var ErrWouldExpire = errors.New("the tables stay shared, since retention would then delete some of their data")

var (
	errUndone   = errors.New("the take-over was undone while it ran")
	errTSDWrote = errors.New("a stock TSD wrote to the tables during the take-over, so they stay shared: stop every TSD that writes, and run it again")
)

// TakeOver indexes shared tables from their row keys, and then makes them our
// own. Queries scan until it is done. It resumes where an earlier call stopped.
func (db *DB) TakeOver(ctx context.Context, options TakeOverOptions) error {
	if err := db.writable(ctx); err != nil {
		return err
	}
	if !db.takingOver.TryLock() {
		return errors.New("a take-over is running already")
	}
	defer db.takingOver.Unlock()
	t := &takeOver{db: db, progress: options.Progress}
	err := db.changeSchema(ctx, func(s *schema) error {
		if !s.Shared {
			return table.ErrEnough
		}
		if s.Indexing == nil {
			s.Indexing = &indexing{Began: db.clock.Now().UnixMilli()}
		}
		t.at = *s.Indexing
		return nil
	})
	if errors.Is(err, table.ErrEnough) {
		return nil
	}
	if err == nil {
		err = t.indexRows(ctx, options.RowsPerSecond)
	}
	if err == nil {
		err = t.finish(ctx, options.Expire)
	}
	return wrap("take over", err)
}

// finish makes indexed tables our own, if that loses nothing unasked.
func (t *takeOver) finish(ctx context.Context, expire bool) error {
	db := t.db
	if err := db.watchFrom(ctx, t.at.Began); err != nil {
		return err
	}
	// Rows that a TSD wrote behind the scan are missing from the index.
	if err := t.requireNoTSD(ctx); err != nil {
		return err
	}
	if !expire {
		if err := t.requireNoExpiry(ctx); err != nil {
			return err
		}
	}
	if err := t.save(ctx, func(s *schema) { s.Shared, s.Indexing = false, nil }); err != nil {
		return err
	}
	t.report(1)
	return t.requireNoTSD(ctx)
}

func (t *takeOver) requireNoTSD(ctx context.Context) error {
	found, err := t.db.watch(ctx, false)
	if err == nil && found {
		return errTSDWrote
	}
	return err
}

// requireNoExpiry goes by the shortest retention that an adapter asks for, since that may come to apply.
func (t *takeOver) requireNoExpiry(ctx context.Context) error {
	keep := t.db.retention.Status().Shortest
	if keep == 0 {
		return nil
	}
	cutoff := format.Base(max(0, t.db.clock.Now().Add(-keep).UnixMilli()))
	rows, firstDay, err := t.db.countRowsBefore(ctx, cutoff)
	if err != nil || rows == 0 {
		return err
	}
	return fmt.Errorf("%w: under --retention %s, about %d rows (each an hour of one series) would go, which is about %d days, from the day of %s up to %s; "+
		"raise --retention, or run take-over with --expire", ErrWouldExpire, retention.Describe(keep), rows,
		max(1, (cutoff-firstDay)/format.Day), timeText(firstDay), timeText(cutoff))
}

// UndoTakeOver makes the tables shared, so that stock TSDs may write to them.
func (db *DB) UndoTakeOver(ctx context.Context) error {
	if err := db.writable(ctx); err != nil {
		return err
	}
	if db.schema.Load().Packed {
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
	next := bytes.Clone(t.at.Next)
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
		t.at.Rows++
		next = append(append(next[:0], row.Key...), 0)
		if entries.Full() || time.Since(saved) >= saveEvery {
			if err := t.saveProgress(ctx, entries, next); err != nil {
				return err
			}
			saved = time.Now()
			t.report(db.placeOf(row.Key))
		}
		return limiter.Wait(ctx)
	})
	if err != nil {
		return err
	}
	return t.saveProgress(ctx, entries, next)
}

func (t *takeOver) saveProgress(ctx context.Context, entries *index.Builder, next []byte) error {
	if err := entries.Write(ctx); err != nil {
		return err
	}
	t.at.Next = bytes.Clone(next)
	at := t.at
	return t.save(ctx, func(s *schema) { s.Indexing = &at })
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
