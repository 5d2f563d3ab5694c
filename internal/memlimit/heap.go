package memlimit

import (
	"context"
	"runtime/metrics"
	"time"
)

const (
	watchInterval = 10 * time.Millisecond
	// Above this percentage of the limit, queries are ended until the live heap would be below the next.
	heapTooFull, heapSafe = 60, 48
)

type heapReading struct {
	// live is as of the last collection.
	live        int64
	collections uint64
}

func readHeap() heapReading {
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/cycles/total:gc-cycles"}}
	metrics.Read(samples)
	return heapReading{live: int64(samples[0].Value.Uint64()), collections: samples[1].Value.Uint64()}
}

// Undeclared says that the query of ctx runs code which takes memory without
// calling Hold, as Prometheus's engine does, until done is called.
func Undeclared(ctx context.Context) (done func()) {
	a, ok := ctx.Value(accountKey{}).(*Account)
	if !ok {
		return func() {}
	}
	set := func(since time.Time) {
		a.pool.mu.Lock()
		defer a.pool.mu.Unlock()
		a.undeclared = since
	}
	set(time.Now())
	return func() { set(time.Time{}) }
}

// watch looks at the heap, again and again for as long as any query runs.
func (p *Pool) watch() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.watching = len(p.accounts) > 0
	if p.watching {
		p.judgeHeap(p.heap())
		time.AfterFunc(watchInterval, p.watch)
	}
}

// judgeHeap ends queries if the heap is too full. Its growth is put down to those
// with undeclared memory, by how long each has been running.
func (p *Pool) judgeHeap(heap heapReading) {
	now := time.Now()
	var running time.Duration
	for a := range p.accounts {
		if a.undeclared.IsZero() {
			continue
		}
		running += now.Sub(a.undeclared)
		if a.liveBefore == 0 || heap.live < a.liveBefore {
			a.liveBefore = heap.live
		}
	}
	if heap.live < p.limit.percent(heapTooFull) || heap.collections <= p.judged {
		return
	}
	p.judged = heap.collections
	p.endGreediest(heap.live-p.limit.percent(heapSafe), func(a *Account) int64 {
		weight := a.held
		if !a.undeclared.IsZero() && running > 0 {
			share := float64(now.Sub(a.undeclared)) / float64(running)
			weight = max(weight, int64(share*float64(heap.live-a.liveBefore)))
		}
		if weight <= p.slight() {
			return 0
		}
		return weight
	})
}
