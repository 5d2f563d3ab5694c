package storage

import (
	"context"
	"errors"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/promtsd/promtsd/storage/journal"
	"github.com/promtsd/promtsd/storage/uid"
)

type metrics struct {
	flushed, flushFailed prometheus.Counter
	damaged              prometheus.Counter
}

func newMetrics(db *DB, registerer prometheus.Registerer) *metrics {
	factory := promauto.With(registerer)
	gauge := func(name, help string, labels prometheus.Labels, value func() float64) {
		factory.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help, ConstLabels: labels}, value)
	}
	oneIf := func(condition bool) float64 {
		if condition {
			return 1
		}
		return 0
	}
	gauge("promtsd_flush_lag_seconds", "Age of the oldest acknowledged sample that is not yet in its row.", nil,
		func() float64 { return db.Status().FlushLag.Seconds() })
	gauge("promtsd_view_bytes", "Memory held by samples that are not yet in their rows.", nil,
		func() float64 { return float64(db.journal.Bytes()) })
	gauge("promtsd_storage_up", "1 if storage answers, else 0.", nil,
		func() float64 { return oneIf(db.trouble.Load() == nil) })
	gauge("promtsd_clock_in_doubt", "1 if this machine's clock looks wrong, else 0.", nil,
		func() float64 { return oneIf(db.Status().ClockDoubt != nil) })
	gauge("promtsd_retention_lag_seconds", "How far retention is behind the clock.", nil,
		func() float64 { return db.retention.Status().Lag.Seconds() })
	gauge("promtsd_set_aside", "Unreadable stretches of the journal and unwritable rows, which promtsd repair lists.", nil,
		func() float64 { return float64(db.Status().SetAside) })
	gauge("promtsd_full_partitions", "Partitions that refuse writes until they are flushed.", nil,
		func() float64 { return float64(db.Status().FullPartitions) })
	gauge("promtsd_tables_shared", "1 if stock TSDs may write to the tables, so that queries scan, else 0.", nil,
		func() float64 { return oneIf(db.shared()) })
	for _, kind := range uid.Kinds {
		labels := prometheus.Labels{"kind": kind.String()}
		gauge("promtsd_uids_used", "UIDs handed out.", labels, func() float64 { return float64(db.uids.LastUsage(kind).Used) })
		gauge("promtsd_uids_capacity", "UIDs that the width allows.", labels, func() float64 { return float64(db.uids.LastUsage(kind).Capacity) })
	}
	flushes := factory.NewCounterVec(prometheus.CounterOpts{Name: "promtsd_flushes_total", Help: "Flushes of one partition."}, []string{"result"})
	return &metrics{
		flushed: flushes.WithLabelValues("success"), flushFailed: flushes.WithLabelValues("failure"),
		damaged: factory.NewCounter(prometheus.CounterOpts{
			Name: "promtsd_damaged_cells_total", Help: "Times that a query met a damaged cell or key, or a UID with no name.",
		}),
	}
}

func (m *metrics) countFlush(planned bool, err error) {
	switch {
	case errors.Is(err, journal.ErrSuperseded), errors.Is(err, context.Canceled):
	case err != nil:
		m.flushFailed.Inc()
	case planned:
		m.flushed.Inc()
	}
}
