package stock

import (
	"bytes"
	"context"
	"time"

	"golang.org/x/time/rate"

	"github.com/promtsd/promtsd/storage/catalog"
	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/index"
	"github.com/promtsd/promtsd/storage/rows"
	"github.com/promtsd/promtsd/storage/table"
	"github.com/promtsd/promtsd/storage/uid"
)

// saveEvery bounds the work that a take-over repeats after it is cut short.
const saveEvery = time.Second

// indexer builds the index of a take-over from the data table's keys, and keeps its progress in the schema.
type indexer struct {
	catalog    *catalog.Catalog
	uids       *uid.Table
	entries    *index.Builder
	onProgress func(TakeOverProgress)
	at         catalog.Indexing

	// Rows come by metric and hour, so listed need hold only the series of one metric's day.
	listedDay metricHour
	listed    map[format.TSUID]bool
	idBuffer  []byte
}

// begin starts or resumes. It returns catalog.ErrUnchanged if the tables are our own already.
func (x *indexer) begin(ctx context.Context, now time.Time) error {
	return x.catalog.Change(ctx, func(s *catalog.Schema) error {
		if !s.Shared {
			return catalog.ErrUnchanged
		}
		if s.Indexing == nil {
			s.Indexing = &catalog.Indexing{Began: now.UnixMilli()}
		}
		x.at = *s.Indexing
		return nil
	})
}

func (x *indexer) run(ctx context.Context, rowsPerSecond int) error {
	limiter := rate.NewLimiter(rate.Inf, 0)
	if rowsPerSecond > 0 {
		limiter = rate.NewLimiter(rate.Limit(rowsPerSecond), max(1, rowsPerSecond/10))
	}
	data := x.catalog.Table(x.catalog.Names().Data)
	savedAt := time.Now()
	next := bytes.Clone(x.at.Next)
	err := data.Scan(ctx, []table.Range{{Start: x.at.Next}}, rows.KeysOnly, func(row table.Row) error {
		x.add(row.Key)
		next = append(next[:0], row.Key...)
		next = append(next, 0)
		if x.entries.Full() || time.Since(savedAt) >= saveEvery {
			if err := x.saveProgress(ctx, next); err != nil {
				return err
			}
			savedAt = time.Now()
			x.report(x.shareBefore(row.Key))
		}
		return limiter.Wait(ctx)
	})
	if err != nil {
		return err
	}
	return x.saveProgress(ctx, next)
}

// add lists a series' row, even one that holds only annotations.
func (x *indexer) add(key []byte) {
	x.at.Rows++
	layout := x.catalog.Schema().Layout
	id, base, ok := layout.ParseKey(x.idBuffer[:0], key)
	x.idBuffer = id
	if !ok || base > format.MaxTime {
		return
	}
	series := format.TSUID(id)
	day := metricHour{metric: layout.Metric(series), base: format.DayStart(base)}
	if day.metric == format.GlobalMetric {
		return
	}
	if day != x.listedDay {
		x.listedDay = day
		x.listed = map[format.TSUID]bool{}
	}
	x.entries.AddHour(series, base)
	if !x.listed[series] {
		x.listed[series] = true
		x.entries.AddDay(series, base)
	}
}

func (x *indexer) saveProgress(ctx context.Context, next []byte) error {
	if err := x.entries.Write(ctx); err != nil {
		return err
	}
	x.at.Next = bytes.Clone(next)
	return x.changeSchema(ctx, func(s *catalog.Schema) { s.Indexing = new(x.at) })
}

// finish makes the tables our own.
func (x *indexer) finish(ctx context.Context) error {
	err := x.changeSchema(ctx, func(s *catalog.Schema) {
		s.Shared = false
		s.Indexing = nil
	})
	if err == nil {
		x.report(1)
	}
	return err
}

// changeSchema fails if this take-over has been undone.
func (x *indexer) changeSchema(ctx context.Context, change func(*catalog.Schema)) error {
	return x.catalog.Change(ctx, func(s *catalog.Schema) error {
		if s.Indexing == nil || s.Indexing.Began != x.at.Began {
			return errUndone
		}
		change(s)
		return nil
	})
}

func (x *indexer) report(fraction float64) {
	if x.onProgress != nil {
		x.onProgress(TakeOverProgress{Rows: x.at.Rows, Fraction: fraction})
	}
}

// shareBefore estimates what share of the data table lies before a key.
func (x *indexer) shareBefore(key []byte) float64 {
	layout := x.catalog.Schema().Layout
	saltEnd := layout.SaltWidth
	metricEnd := saltEnd + layout.MetricWidth
	if len(key) < metricEnd {
		return 0
	}
	metric := format.UID(key[saltEnd:metricEnd])
	usage := x.uids.LastUsage(uid.Metric)
	lastMetric := usage.Used
	if metric > lastMetric { // They were drawn at random.
		lastMetric = usage.Capacity
	}
	const bucketBytes = 4
	bucket := format.UID(key[max(0, saltEnd-bucketBytes):saltEnd])
	shareOfBucket := float64(metric) / (float64(lastMetric) + 1)
	return min(1, (float64(bucket)+shareOfBucket)/float64(layout.Buckets()))
}
