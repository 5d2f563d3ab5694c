package stock

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/promtsd/promtsd/storage/catalog"
	"github.com/promtsd/promtsd/storage/clock"
	"github.com/promtsd/promtsd/storage/expire"
	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/health"
	"github.com/promtsd/promtsd/storage/index"
	"github.com/promtsd/promtsd/storage/retention"
	"github.com/promtsd/promtsd/storage/rows"
	"github.com/promtsd/promtsd/storage/uid"
)

// ErrWouldExpire refuses a take-over that would let retention delete data.
var ErrWouldExpire = errors.New("the tables stay shared, since retention would then delete some of their data")

var (
	errUndone   = errors.New("the take-over was undone while it ran")
	errTSDWrote = errors.New("a stock TSD wrote to the tables during the take-over, so they stay shared: " +
		"stop every TSD that writes, and run it again")
)

// TakeOverProgress says how far a take-over has come.
type TakeOverProgress struct {
	Rows int64
	// Fraction is an estimate, from where the last key lies among the metrics.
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

// Ownership moves tables between being shared with TSDs and being our own. It is safe for concurrent use.
type Ownership struct {
	Catalog   *catalog.Catalog
	Health    *health.Monitor
	Index     *index.Index
	UIDs      *uid.Table
	Rows      *rows.Tables
	Detector  *Detector
	Retention *retention.Policy
	Expirer   *expire.Expirer
	Clock     *clock.Clock

	running sync.Mutex
}

// TakeOver indexes shared tables from their row keys, and then makes them our
// own. Queries scan until it is done. It resumes where an earlier call stopped.
func (o *Ownership) TakeOver(ctx context.Context, options TakeOverOptions) error {
	if err := o.Health.Writable(ctx); err != nil {
		return err
	}
	isFirst := o.running.TryLock()
	if !isFirst {
		return errors.New("a take-over is running already")
	}
	defer o.running.Unlock()
	err := o.takeOver(ctx, options)
	if err != nil && !errors.Is(err, catalog.ErrUnchanged) {
		return fmt.Errorf("take over: %w", err)
	}
	return nil
}

// UndoTakeOver makes the tables shared, so that stock TSDs may write to them.
func (o *Ownership) UndoTakeOver(ctx context.Context) error {
	if err := o.Health.Writable(ctx); err != nil {
		return err
	}
	if !o.Rows.HasStockCells() {
		return errors.New("the embedded store cannot be shared with a stock TSD")
	}
	return o.Catalog.Share(ctx)
}

func (o *Ownership) takeOver(ctx context.Context, options TakeOverOptions) error {
	rowIndexer := &indexer{catalog: o.Catalog, uids: o.UIDs, entries: o.Index.Builder(), onProgress: options.Progress}
	if err := rowIndexer.begin(ctx, o.Clock.Now()); err != nil {
		return err
	}
	if err := rowIndexer.run(ctx, options.RowsPerSecond); err != nil {
		return err
	}
	// Rows that a TSD wrote behind the scan are missing from the index.
	if err := o.Detector.startAt(ctx, rowIndexer.at.Began); err != nil {
		return err
	}
	if err := o.requireNoTSD(ctx); err != nil {
		return err
	}
	if !options.Expire {
		if err := o.requireNoExpiry(ctx); err != nil {
			return err
		}
	}
	if err := rowIndexer.finish(ctx); err != nil {
		return err
	}
	return o.requireNoTSD(ctx)
}

func (o *Ownership) requireNoTSD(ctx context.Context) error {
	found, err := o.Detector.check(ctx, false)
	if err == nil && found {
		return errTSDWrote
	}
	return err
}

// requireNoExpiry goes by the shortest retention that an adapter asks for, since that may come to apply.
func (o *Ownership) requireNoExpiry(ctx context.Context) error {
	keep := o.Retention.Status().Shortest
	if keep == 0 {
		return nil
	}
	cutoff := format.Base(max(0, o.Clock.Now().Add(-keep).UnixMilli()))
	rowCount, firstDay, err := o.Expirer.CountRowsBefore(ctx, cutoff)
	if err != nil || rowCount == 0 {
		return err
	}
	days := max(1, (cutoff-firstDay)/format.Day)
	return fmt.Errorf("%w: under --retention %s, about %d rows (each an hour of one series) would go, "+
		"which is about %d days, from the day of %s up to %s; raise --retention, or run take-over with --expire",
		ErrWouldExpire, retention.Describe(keep), rowCount, days, format.TimeText(firstDay), format.TimeText(cutoff))
}
