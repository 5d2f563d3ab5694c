package storage

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/promtsd/promtsd/storage/uid"
)

// counters are made before the parts that raise them, and registered once Open has succeeded.
type counters struct {
	flushes *prometheus.CounterVec
	damaged prometheus.Counter
}

func newCounters() counters {
	return counters{
		flushes: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "promtsd_flushes_total",
			Help: "Flushes of one partition.",
		}, []string{"result"}),
		damaged: prometheus.NewCounter(prometheus.CounterOpts{
			Name: "promtsd_damaged_cells_total",
			Help: "Times that a query met a damaged cell or key, or a UID with no name.",
		}),
	}
}

func registerMetrics(p *parts) {
	registerer := p.options.Registerer
	if registerer == nil {
		return
	}
	registerer.MustRegister(p.counters.flushes, p.counters.damaged)
	gauge := func(name, help string, labels prometheus.Labels, value func() float64) {
		options := prometheus.GaugeOpts{Name: name, Help: help, ConstLabels: labels}
		registerer.MustRegister(prometheus.NewGaugeFunc(options, value))
	}
	gauge("promtsd_flush_lag_seconds", "Age of the oldest acknowledged sample that is not yet in its row.", nil,
		func() float64 { return statusOf(p).FlushLag.Seconds() })
	gauge("promtsd_view_bytes", "Memory held by samples that are not yet in their rows.", nil,
		func() float64 { return float64(p.head.Bytes()) })
	gauge("promtsd_storage_up", "1 if storage answers, else 0.", nil,
		func() float64 { return oneIf(p.health.Failure() == nil) })
	gauge("promtsd_clock_in_doubt", "1 if this machine's clock looks wrong, else 0.", nil,
		func() float64 { return oneIf(statusOf(p).ClockDoubt != nil) })
	gauge("promtsd_retention_lag_seconds", "How far retention is behind the clock.", nil,
		func() float64 { return p.retention.Status().Lag.Seconds() })
	gauge("promtsd_set_aside", "Unreadable stretches of the journal and unwritable rows, which promtsd repair lists.", nil,
		func() float64 { return float64(p.repairer.Count()) })
	gauge("promtsd_full_partitions", "Partitions that refuse writes until they are flushed.", nil,
		func() float64 { return float64(statusOf(p).FullPartitions) })
	gauge("promtsd_tables_shared", "1 if stock TSDs may write to the tables, so that queries scan, else 0.", nil,
		func() float64 { return oneIf(p.catalog.Shared()) })
	for _, kind := range uid.Kinds {
		labels := prometheus.Labels{"kind": kind.String()}
		gauge("promtsd_uids_used", "UIDs handed out.", labels,
			func() float64 { return float64(p.uids.LastUsage(kind).Used) })
		gauge("promtsd_uids_capacity", "UIDs that the width allows.", labels,
			func() float64 { return float64(p.uids.LastUsage(kind).Capacity) })
	}
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
