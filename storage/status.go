package storage

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/promtsd/promtsd/storage/retention"
)

// Status is a database's condition.
type Status struct {
	// Err is what is wrong with the store, or nil.
	Err error
	// NotReady is why this adapter should be sent nothing, or nil.
	NotReady error
	// ClockDoubt is why the clock looks wrong, or nil.
	ClockDoubt error
	// Shared says that stock TSDs may write to the tables, so queries scan.
	Shared   bool
	ReadOnly bool
	// FlushLag is the age of the oldest unflushed record.
	FlushLag  time.Duration
	ViewBytes int64
	// FullPartitions counts those that refuse writes until they are flushed.
	FullPartitions int
	// SetAside counts what promtsd repair would list.
	SetAside int
	// Adapters counts the live ones that write.
	Adapters  int
	Retention retention.Status
}

// Status answers from memory.
func (db *DB) Status() Status {
	status := Status{
		Shared: db.shared(), ReadOnly: db.options.ReadOnly, ViewBytes: db.journal.Bytes(), Adapters: db.peers.Count(),
		Retention: db.retention.Status(),
	}
	if err := db.trouble.Load(); err != nil {
		status.Err = *err
	}
	status.ClockDoubt = db.clockDoubt()
	if db.options.Embedded {
		status.ClockDoubt = status.Retention.Doubt
	}
	inUse := 0
	for _, p := range db.journal.Partitions() {
		status.FlushLag = max(status.FlushLag, p.Backlog(0).Age)
		status.SetAside += len(db.setAsideIn(p))
		if p.InUse() {
			inUse++
		}
		if p.Full() {
			status.FullPartitions++
		}
	}
	var unanswered, overloaded error
	if status.Err != nil {
		unanswered = errors.New("its storage does not answer")
	}
	// With a few partitions stuck, the adapter is still of use for the rest.
	if status.FullPartitions > inUse/2 && !status.ReadOnly {
		overloaded = fmt.Errorf("%w, so most writes are refused", ErrOverloaded)
	}
	status.NotReady = cmp.Or(db.fence.err(), unanswered, db.clockDoubt(), overloaded)
	return status
}

// report records whether the store answered, and logs each change.
func (db *DB) report(err error) {
	if err == nil {
		if db.trouble.Swap(nil) != nil {
			db.logger.Info("Storage is working again")
		}
	} else if db.trouble.Swap(&err) == nil {
		db.logger.Error("Storage is failing", "err", err)
	}
}

// logChanges tells the operator how the status differs from an earlier one.
func (db *DB) logChanges(before, now Status) {
	switch {
	case now.ClockDoubt != nil && before.ClockDoubt == nil:
		db.logger.Error("The clock is in doubt", "err", now.ClockDoubt)
	case now.ClockDoubt == nil && before.ClockDoubt != nil:
		db.logger.Info("The clock is no longer in doubt")
	}
	if now.Retention.Behind() && !before.Retention.Behind() && !now.Shared {
		db.logger.Warn("Retention is behind the clock, by time that no adapter saw pass or no sample confirms; "+
			"if the clock is right, promtsd repair --clock catches up at once", "by", now.Retention.Lag.Round(time.Minute))
	}
	if now.SetAside > before.SetAside {
		db.logger.Error("Some samples are set aside as unreadable or unwritable; run promtsd repair", "items", now.SetAside)
	}
	if now.FullPartitions > before.FullPartitions {
		db.logger.Warn("Flushing has fallen behind, so some partitions refuse writes", "partitions", now.FullPartitions)
	}
}
