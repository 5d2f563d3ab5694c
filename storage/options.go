package storage

import (
	"cmp"
	"log/slog"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/promtsd/promtsd/internal/memlimit"
	"github.com/promtsd/promtsd/storage/catalog"
)

const defaultLease = 10 * time.Second

// Options configures a database. The zero value is the defaults.
type Options struct {
	// DataTable defaults to tsdb, and UIDTable to that name plus -uid.
	DataTable, UIDTable string
	Settings            catalog.Settings
	ReadOnly            bool
	// Retention, if set, is how long this adapter asks to keep samples on our own tables.
	Retention time.Duration
	// NotBefore is a time that is known to have come, such as when the program was installed.
	NotBefore time.Time
	// FlushInterval defaults to 10 minutes, and on shared tables to 1.
	FlushInterval time.Duration
	// Lease is how long an adapter may be silent before others flush its partitions.
	Lease time.Duration
	// Memory is the whole process's. Unflushed samples and the caches have shares of it.
	Memory memlimit.Limit
	// Clock replaces the wall clock, for tests.
	Clock      func() time.Time
	Logger     *slog.Logger
	Registerer prometheus.Registerer
}

func (o Options) withDefaults() Options {
	o.DataTable = cmp.Or(o.DataTable, "tsdb")
	o.Lease = cmp.Or(o.Lease, defaultLease)
	o.Logger = cmp.Or(o.Logger, slog.New(slog.DiscardHandler))
	if o.Clock == nil {
		o.Clock = time.Now
	}
	return o
}
