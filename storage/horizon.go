package storage

import (
	"fmt"
	"time"

	"github.com/promtsd/promtsd/storage/clock"
)

// Horizon returns the time that is lead ahead of the clock, in Unix milliseconds.
// If t lies beyond it, doubt says why the fault may be the clock's and not t's.
// It answers from memory, and for any other t it only reads the clock.
func (db *DB) Horizon(lead time.Duration, t int64) (horizon int64, doubt error) {
	now := db.clock.Now()
	horizon = now.UnixMilli() + lead.Milliseconds()
	if t <= horizon {
		return horizon, nil
	}
	if !db.options.Embedded {
		return horizon, db.clockDoubt()
	}
	return horizon, db.seemsSlow(now)
}

// seemsSlow compares the clock of an embedded store, which has no second one,
// with the times that are known to have come.
func (db *DB) seemsSlow(now time.Time) error {
	// A clock that was just set right may be a little behind what it wrote.
	const slack = time.Hour
	const format = "%w: it is %s %s; set it right"
	if now.Before(db.options.NotBefore) {
		return fmt.Errorf(format, clock.ErrInDoubt, clock.Describe(now.Sub(db.options.NotBefore)), "the time that promtsd was installed")
	}
	_, lastFlush := db.journal.Progress(0)
	if lead := now.Sub(time.UnixMilli(lastFlush)); lead < -slack {
		return fmt.Errorf(format, clock.ErrInDoubt, clock.Describe(lead), "the store's last flush")
	}
	// After a long stop the clock is ahead of the store until a sample confirms it.
	// Failing requests for that would keep out the very samples that end the doubt.
	status := db.retention.Status()
	if status.Behind() {
		return nil
	}
	return status.Doubt
}
