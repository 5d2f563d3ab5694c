package main

import (
	"context"
	"log/slog"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"github.com/promtsd/promtsd/internal/memlimit"
)

// limitMemory settles --memory.limit, and tells storage and Go's collector, unless GOMEMLIMIT asks for less.
func (o *serveOptions) limitMemory(logger *slog.Logger) (err error) {
	limit := &o.server.Query.Memory
	if *limit == 0 {
		*limit, err = memlimit.OfMachine()
		if err != nil {
			return err
		}
	}
	o.backend.options.Memory = *limit
	debug.SetMemoryLimit(min(limit.Runtime(), debug.SetMemoryLimit(-1)))
	logger.Info("Memory is limited", "limit", limit.String())
	return nil
}

// paceCollector lets the heap grow between collections by a quarter, or by a fixed
// amount if that is more, unless GOGC says otherwise. A large heap is mostly
// buffers that cost little to collect and much to let double. A small one would
// be collected during nearly every query.
func paceCollector(ctx context.Context) {
	if os.Getenv("GOGC") != "" {
		return
	}
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	ticker := time.NewTicker(250 * time.Millisecond)
	defer ticker.Stop()
	for current := 0; ; {
		metrics.Read(live)
		percent := gcPercent(live[0].Value.Uint64())
		if percent != current {
			debug.SetGCPercent(percent)
			current = percent
		}
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
	}
}

// gcPercent returns the GOGC for a live heap. Setting that stops the world, so it moves in steps.
func gcPercent(liveBytes uint64) int {
	const (
		minGrowth  = 96 << 20
		minPercent = 25
		maxPercent = 800
		step       = 25
	)
	percent := int(min(100*minGrowth/max(liveBytes, 1), maxPercent))
	return max(percent/step*step, minPercent)
}
