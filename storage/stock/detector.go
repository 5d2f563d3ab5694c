// Package stock is about living beside stock TSDs: checking that they would see our
// cells, noticing one that writes, and taking their tables over.
package stock

import (
	"context"
	"fmt"
	"log/slog"
	"math"
	"time"

	"github.com/promtsd/promtsd/storage/catalog"
	"github.com/promtsd/promtsd/storage/clock"
	"github.com/promtsd/promtsd/storage/control"
	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/head"
	"github.com/promtsd/promtsd/storage/index"
	"github.com/promtsd/promtsd/storage/journal"
	"github.com/promtsd/promtsd/storage/rows"
	"github.com/promtsd/promtsd/storage/table"
	"github.com/promtsd/promtsd/storage/uid"
)

const (
	// clockSlack allows for a region server's clock being behind ours, in milliseconds.
	clockSlack = int64(clock.Tolerance / time.Millisecond)
	// Every so many checks, the rows of the last hours are looked at whatever their
	// timestamps, since a region server's clock may be further behind than that.
	thoroughEvery = 60
)

// DetectorOptions is what a Detector works with.
type DetectorOptions struct {
	Catalog *catalog.Catalog
	Journal *journal.Journal
	Head    *head.Head
	Index   *index.Index
	UIDs    *uid.Table
	Clock   *clock.Clock
	Logger  *slog.Logger
}

// Detector notices a stock TSD that writes to our own tables.
//
// A TSD keeps no index, so queries by the index would miss its series. So the keys
// of newly written cells are checked, and one that only a TSD can have written makes the
// tables shared again.
//
// It is safe for concurrent use, but only one goroutine may call Run.
type Detector struct {
	options DetectorOptions
	data    table.Table
	// checked is the time up to which cells have been looked at.
	checked control.Record[int64]
	// exempt is the time up to which a cell's timestamp does not tell who wrote it.
	exempt control.Record[int64]

	runs    int
	nextRun time.Time
}

// NewDetector returns a detector, which does nothing unasked.
func NewDetector(options DetectorOptions) *Detector {
	names := options.Catalog.Names()
	records := options.Catalog.Table(names.Journal)
	return &Detector{
		options: options,
		data:    options.Catalog.Table(names.Data),
		checked: control.Record[int64]{Rows: records, Key: control.CheckedRow},
		exempt:  control.Record[int64]{Rows: records, Key: control.ExemptRow},
	}
}

// Run makes one check. On tables where that is slow it skips some, so that they take a tenth of the time at most.
func (d *Detector) Run(ctx context.Context) error {
	began := time.Now()
	if d.options.Catalog.Traits().Private || began.Before(d.nextRun) {
		return nil
	}
	d.runs++
	_, err := d.check(ctx, d.runs%thoroughEvery == 0)
	d.nextRun = began.Add(10 * time.Since(began))
	return err
}

// ExemptUntil says that cells stamped up to t may be off the grain and yet be no sign of a TSD.
func (d *Detector) ExemptUntil(ctx context.Context, t int64) error {
	_, err := d.exempt.Update(ctx, func(until *int64) error {
		*until = max(*until, t+clockSlack)
		return nil
	})
	return err
}

func (d *Detector) setChecked(ctx context.Context, t int64) error {
	_, err := d.checked.Update(ctx, func(until *int64) error {
		*until = t
		return nil
	})
	return err
}

// startAt has checks pass over all that TSDs wrote before t.
func (d *Detector) startAt(ctx context.Context, t int64) error {
	if err := d.ExemptUntil(ctx, t); err != nil {
		return err
	}
	return d.setChecked(ctx, t)
}

// check shares the tables if a TSD has written since the last check, and reports that.
func (d *Detector) check(ctx context.Context, thorough bool) (found bool, err error) {
	began := d.options.Clock.Now().UnixMilli()
	checked, err := d.checked.Read(ctx)
	if err != nil {
		return false, err
	}
	// A wrong clock may have left a time that has yet to come.
	if checked > began+clockSlack {
		checked = began
		thorough = true
	}
	key, err := d.findTSDRow(ctx, []table.Range{{}}, max(0, checked-clockSlack))
	if err == nil && key == nil && thorough {
		key, err = d.findTSDRowInHours(ctx, format.Base(began)-format.Hour, format.Base(began))
	}
	if err != nil {
		return false, err
	}
	if key == nil {
		return false, d.setChecked(ctx, began)
	}
	d.options.Logger.Warn("A stock TSD writes to these tables, so they are shared now and queries scan; "+
		"once it has stopped, run promtsd take-over", "row", fmt.Sprintf("%X", key))
	return true, d.options.Catalog.Share(ctx)
}

func (d *Detector) findTSDRowInHours(ctx context.Context, first, last int64) ([]byte, error) {
	metrics, err := d.options.UIDs.Matching(ctx, uid.Metric, func(string) bool { return true })
	if err != nil {
		return nil, err
	}
	for _, ranges := range rows.ParallelRanges(d.options.Catalog.Schema().Layout, metrics, first, last) {
		key, err := d.findTSDRow(ctx, ranges, 0)
		if err != nil || key != nil {
			return key, err
		}
	}
	return nil, nil
}

// findTSDRow returns the key of a row, written since then, that a TSD has put a
// point in or whose series the index does not list. It is nil if there is none.
func (d *Detector) findTSDRow(ctx context.Context, ranges []table.Range, since int64) (key []byte, err error) {
	schema := d.options.Catalog.Schema()
	search := rowSearch{
		options:   &d.options,
		data:      d.data,
		layout:    schema.Layout,
		now:       d.options.Clock.Now().UnixMilli(),
		exempt:    math.MaxInt64, // Format 1 has no grain.
		uncertain: map[metricHour]map[format.TSUID]bool{},
	}
	if schema.Version > 1 {
		search.exempt, err = d.exempt.Read(ctx)
		if err != nil {
			return nil, err
		}
	}
	if err := search.run(ctx, ranges, since); err != nil {
		return nil, err
	}
	if search.future > 0 {
		return search.found, d.ExemptUntil(ctx, search.future)
	}
	return search.found, nil
}
