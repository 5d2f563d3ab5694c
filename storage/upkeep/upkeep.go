// Package upkeep is what an adapter does unasked: it keeps up with the others,
// starts flushes, and does the jobs that one adapter does for all.
package upkeep

import (
	"context"
	"sync"
	"time"

	"github.com/promtsd/promtsd/storage/flush"
)

// flushPoll is how often idle workers look for a partition that is due.
const flushPoll = 50 * time.Millisecond

// Job is work that one adapter repeats for all, on our own tables.
type Job struct {
	// Name begins the log's line about a failure.
	Name     string
	Interval time.Duration
	Run      func(context.Context) error
}

// Options is what upkeep works with.
type Options struct {
	Poller  *Poller
	Flusher *flush.Flusher
	Jobs    []Job
	// AfterPoll is called after each poll.
	AfterPoll func()
}

// Loops is the goroutines of a database.
type Loops struct {
	stop    context.CancelFunc
	running sync.WaitGroup
}

// Start runs the loops until Stop.
func Start(ctx context.Context, options Options) *Loops {
	l := &Loops{}
	ctx, l.stop = context.WithCancel(ctx)
	poller := options.Poller
	l.every(ctx, poller.interval(), func() {
		err := poller.poll(ctx)
		if ctx.Err() == nil {
			poller.Health.Report(err)
		}
		options.AfterPoll()
	})
	if poller.Catalog.ReadOnly() {
		return l
	}
	for range flush.Workers() {
		l.every(ctx, flushPoll, func() { options.Flusher.Due(ctx) })
	}
	for _, job := range options.Jobs {
		l.every(ctx, job.Interval, func() {
			if !poller.mayRunJobs(ctx) {
				return
			}
			err := job.Run(ctx)
			if err != nil && ctx.Err() == nil {
				poller.Logger.Warn(job.Name+" failed, and will be tried again", "err", err)
			}
		})
	}
	return l
}

// Stop ends the loops, and waits for them.
func (l *Loops) Stop() {
	l.stop()
	l.running.Wait()
}

func (l *Loops) every(ctx context.Context, interval time.Duration, work func()) {
	l.running.Go(func() {
		ticker := time.NewTicker(interval)
		defer ticker.Stop()
		for {
			select {
			case <-ticker.C:
				work()
			case <-ctx.Done():
				return
			}
		}
	})
}
