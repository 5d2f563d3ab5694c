package journal

import (
	"slices"

	"github.com/promtsd/promtsd/storage/format"
)

// Metrics lists the metrics that have series in the view.
func (j *Journal) Metrics() []uint64 {
	var metrics []uint64
	for _, p := range j.partitions {
		p.mu.RLock()
		for uid := range p.metrics {
			metrics = append(metrics, uid)
		}
		p.mu.RUnlock()
	}
	return metrics
}

// SeriesCount is the number of series in the view, idle ones included.
func (j *Journal) SeriesCount() int { return int(j.series.Load()) }

// Scope is how much of a metric's view a search covers.
type Scope bool

// The scopes of a search.
const (
	// Everything is every series with an unflushed point.
	Everything Scope = true
	// Unindexed is those with a point in a day for which the index may not list them.
	Unindexed Scope = false
)

// Search appends snapshots of a metric's series that keep accepts. keep runs
// under a lock, and must be quick.
func (j *Journal) Search(dst []Unflushed, metric uint64, scope Scope, keep func(format.TSUID) bool) []Unflushed {
	p := j.PartitionOf(metric)
	p.mu.RLock()
	defer p.mu.RUnlock()
	m := p.metrics[metric]
	if m == nil {
		return dst
	}
	list, history := m.unindexed, p.history
	if scope == Everything {
		list = m.all
	}
	for _, place := range list {
		if keep(p.series.id(place)) && p.series.at(place).count > 0 {
			dst = append(dst, p.series.snapshot(place, &history))
		}
	}
	return dst
}

// Unflushed returns a snapshot of one series, which may be empty.
func (j *Journal) Unflushed(id format.TSUID) Unflushed {
	p := j.PartitionOf(j.options.Layout.Metric(id))
	p.mu.RLock()
	defer p.mu.RUnlock()
	if place, found := p.series.lookUp(id, hashID(id)); found && p.series.at(place).count > 0 {
		history := p.history
		return p.series.snapshot(place, &history)
	}
	return Unflushed{ID: id, Last: none}
}

// Stamped reports whether a cell timestamp is that of a recent flush of the metric.
func (j *Journal) Stamped(metric uint64, timestamp int64) bool {
	p := j.PartitionOf(metric)
	p.mu.RLock()
	defer p.mu.RUnlock()
	return slices.Contains(p.stamps[:], timestamp)
}

// Arrival is a series to which another adapter wrote, in the hour that begins at Base.
type Arrival struct {
	ID   format.TSUID
	Base int64
}

// arrivalBytes is what one counts for in the view while it waits.
const arrivalBytes = 32

// Arrivals returns those since the last call. None are kept before the first.
func (j *Journal) Arrivals() []Arrival {
	j.listening.Store(true)
	var arrivals []Arrival
	for _, p := range j.partitions {
		p.mu.Lock()
		arrivals, p.arrivals = append(arrivals, p.arrivals...), nil
		p.mu.Unlock()
	}
	j.seriesBytes.Add(-arrivalBytes * int64(len(arrivals)))
	return arrivals
}

// Progress returns the newest sample time that is not after limit, as far as the
// partitions' newest tell, and the stamp of the last flush. Each is 0 if there is none.
func (j *Journal) Progress(limit int64) (newest, lastFlush int64) {
	for _, p := range j.partitions {
		p.mu.RLock()
		for _, t := range []int64{p.checkpoint.Newest, p.window.previous, p.window.from, p.window.to} {
			if t <= limit {
				newest = max(newest, t)
			}
		}
		lastFlush = max(lastFlush, p.checkpoint.Stamp)
		p.mu.RUnlock()
	}
	return newest, lastFlush
}
