package tsdquery

import (
	"context"
	"runtime"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
)

// inParallel does the jobs 0 to n-1 on all cores, until one fails. Each worker
// has a scratch value of its own.
func inParallel[Scratch any](ctx context.Context, n int, do func(ctx context.Context, scratch *Scratch, job int) error) error {
	var next atomic.Int64
	work := func(ctx context.Context) error {
		var scratch Scratch
		for {
			job := int(next.Add(1)) - 1
			if job >= n {
				return nil
			}
			if err := ctx.Err(); err != nil {
				return err
			}
			if err := do(ctx, &scratch, job); err != nil {
				return err
			}
		}
	}
	if n <= 1 {
		return work(ctx)
	}
	workers, ctx := errgroup.WithContext(ctx)
	for range min(n, runtime.GOMAXPROCS(0)) {
		workers.Go(func() error { return work(ctx) })
	}
	return workers.Wait()
}
