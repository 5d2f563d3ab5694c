// Package health says whether this adapter may change the tables, and whether the store answers.
package health

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"

	"github.com/promtsd/promtsd/storage/catalog"
	"github.com/promtsd/promtsd/storage/clock"
)

// ErrReadOnly refuses a write to a database opened read-only.
var ErrReadOnly = errors.New("this server is read-only (--read-only, or tsd.mode in opentsdb.conf)")

// Monitor is this adapter's health. It is safe for concurrent use.
type Monitor struct {
	catalog *catalog.Catalog
	clock   *clock.Clock
	logger  *slog.Logger
	failure atomic.Pointer[error]
}

// New returns a monitor that has heard of no failure.
func New(tables *catalog.Catalog, wall *clock.Clock, logger *slog.Logger) *Monitor {
	return &Monitor{catalog: tables, clock: wall, logger: logger}
}

// Writable returns why this adapter must not change the tables now, or nil.
// Every way to change them asks first.
func (m *Monitor) Writable(ctx context.Context) error {
	if m.catalog.ReadOnly() {
		return ErrReadOnly
	}
	if err := m.catalog.CheckFormat(ctx); err != nil {
		return err
	}
	return m.ClockDoubt()
}

// ClockDoubt returns why the clock must not give cells their timestamps, or nil.
// It is always nil where there is no other clock to compare with, or no cell to write.
func (m *Monitor) ClockDoubt() error {
	if m.catalog.Traits().SingleProcess || m.catalog.ReadOnly() {
		return nil
	}
	return m.clock.Doubt()
}

// Report records whether the store answered, and logs each change.
func (m *Monitor) Report(err error) {
	if err == nil {
		earlier := m.failure.Swap(nil)
		if earlier != nil {
			m.logger.Info("Storage is working again")
		}
		return
	}
	earlier := m.failure.Swap(&err)
	if earlier == nil {
		m.logger.Error("Storage is failing", "err", err)
	}
}

// Failure returns what was last reported.
func (m *Monitor) Failure() error {
	if err := m.failure.Load(); err != nil {
		return *err
	}
	return nil
}
