package admin

import (
	"context"
	"slices"
	"sync"
	"time"
)

const (
	readingInterval = 5 * time.Second
	maxReadings     = int(time.Hour / readingInterval)
)

// reading is this adapter's state at one moment.
type reading struct {
	at               time.Time
	written, refused float64 // samples since the start
	flushLag         time.Duration
	up               bool
}

// history is the last hour's readings. It is kept in memory, so that the charts
// work while storage does not.
type history struct {
	mu       sync.Mutex
	readings []reading
}

func (h *history) add(r reading) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.readings = append(h.readings[max(0, len(h.readings)-maxReadings+1):], r)
}

func (h *history) all() []reading {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clone(h.readings)
}

// rates returns samples a second over the window that ends at reading i > 0.
func rates(readings []reading, i int, window time.Duration) (written, refused float64) {
	first, last := readings[max(0, i-int(window/readingInterval))], readings[i]
	seconds := last.at.Sub(first.at).Seconds()
	return (last.written - first.written) / seconds, (last.refused - first.refused) / seconds
}

// Record takes readings for the charts until ctx ends.
func (a *API) Record(ctx context.Context) {
	ticker := time.NewTicker(readingInterval)
	defer ticker.Stop()
	for {
		a.history.add(a.read())
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
	}
}

func (a *API) read() reading {
	status := a.options.DB.Status()
	r := reading{at: time.Now(), flushLag: status.FlushLag, up: status.Err == nil}
	totals := map[string]*float64{"promtsd_samples_written_total": &r.written, "promtsd_samples_refused_total": &r.refused}
	families, _ := a.options.Gatherer.Gather() // A collector that fails leaves the others' results.
	for _, family := range families {
		if total := totals[family.GetName()]; total != nil {
			for _, metric := range family.GetMetric() {
				*total += metric.GetCounter().GetValue()
			}
		}
	}
	return r
}
