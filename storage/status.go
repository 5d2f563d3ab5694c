package storage

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/promtsd/promtsd/storage/head"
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
	HeadBytes int64
	// FullPartitions counts those that refuse writes until they are flushed.
	FullPartitions int
	// SetAside counts what promtsd repair would list.
	SetAside int
	// Adapters counts the live ones that write.
	Adapters  int
	Retention retention.Status
}

func statusOf(p *parts) Status {
	status := Status{
		Err:        p.health.Failure(),
		ClockDoubt: p.health.ClockDoubt(),
		Shared:     p.catalog.Shared(),
		ReadOnly:   p.catalog.ReadOnly(),
		HeadBytes:  p.head.Bytes(),
		SetAside:   p.repairer.Count(),
		Adapters:   p.peers.Count(),
		Retention:  p.retention.Status(),
	}
	// With no second clock, only the stored times can cast doubt on this one.
	if p.catalog.Traits().SingleProcess {
		status.ClockDoubt = status.Retention.Doubt
	}
	for _, partition := range p.journal.Partitions() {
		status.FlushLag = max(status.FlushLag, partition.Backlog(0).Age)
	}
	inUse := 0
	for _, partition := range p.head.Partitions() {
		if partition.InUse() {
			inUse++
		}
		if partition.Full() {
			status.FullPartitions++
		}
	}
	var unanswered, overloaded error
	if status.Err != nil {
		unanswered = errors.New("its storage does not answer")
	}
	// With a few partitions stuck, the adapter is still of use for the rest.
	if status.FullPartitions > inUse/2 && !status.ReadOnly {
		overloaded = fmt.Errorf("%w, so most writes are refused", head.ErrFull)
	}
	status.NotReady = cmp.Or(p.catalog.NewerFormat(), unanswered, p.health.ClockDoubt(), overloaded)
	return status
}

// statusLog tells the operator of changes in the status.
type statusLog struct {
	parts *parts
	last  Status
}

func (l *statusLog) logChanges() {
	logger := l.parts.options.Logger
	before := l.last
	now := statusOf(l.parts)
	l.last = now
	switch {
	case now.ClockDoubt != nil && before.ClockDoubt == nil:
		logger.Error("The clock is in doubt", "err", now.ClockDoubt)
	case now.ClockDoubt == nil && before.ClockDoubt != nil:
		logger.Info("The clock is no longer in doubt")
	}
	if now.Retention.Behind() && !before.Retention.Behind() && !now.Shared {
		logger.Warn("Retention is behind the clock, by time that no adapter saw pass or no sample confirms; "+
			"if the clock is right, promtsd repair --clock catches up at once", "by", now.Retention.Lag.Round(time.Minute))
	}
	if now.SetAside > before.SetAside {
		logger.Error("Some samples are set aside as unreadable or unwritable; run promtsd repair", "items", now.SetAside)
	}
	if now.FullPartitions > before.FullPartitions {
		logger.Warn("Flushing has fallen behind, so some partitions refuse writes", "partitions", now.FullPartitions)
	}
}
