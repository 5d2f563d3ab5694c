package main

import (
	"context"
	"fmt"
	"runtime"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/promtsd/promtsd/benchmarks/workload"
)

const day = 24 * time.Hour

// nodes returns a stretch of the main workload.
func (b *bench) nodes(span time.Duration) workload.Workload {
	return workload.Workload{Shape: workload.Node(), Targets: b.scaled(250), End: b.end, Span: span, Interval: 15 * time.Second}
}

// pods returns a workload whose pods are each replaced once an hour.
func (b *bench) pods(count int, span, interval time.Duration) workload.Workload {
	return workload.Workload{
		Shape: workload.Pod(), Targets: b.scaled(count), End: b.end, Span: span, Interval: interval, Lifetime: time.Hour,
	}
}

// ingestion is what a timed load measured.
type ingestion struct {
	rate, memory figure
	// answered is the rate up to the last reply, with no flush.
	answered figure
	// disk and diskNoCache are measured on the embedded stores only.
	disk, diskNoCache figure
}

// ingest times a load until it is stored, counts its samples, and closes the server.
func (b *bench) ingest(s *server, phase string, l *load) ingestion {
	return b.ingestBy(s, phase, l, l.deliver)
}

func (b *bench) ingestBy(s *server, phase string, l *load, deliver func(*server) error) (result ingestion) {
	defer s.close()
	var (
		seconds, answered, megabytes float64
		spent                        cpuSeconds
	)
	s.try(l.prepare)
	runtime.GC()
	s.rest()
	s.try(func() error {
		peak, before, began := s.watchMemory(), s.cpu(), time.Now()
		s.fail(b.profiled(s, phase, func() error { return deliver(s) }))
		answered = time.Since(began).Seconds()
		s.try(s.settle)
		seconds, spent, megabytes = time.Since(began).Seconds(), s.cpu().plus(-1, before), peak()
		return nil
	})
	if s.hbase == nil {
		result.disk, result.diskNoCache = s.bytesPerSample(l.Samples(), ""), s.bytesPerSample(l.Samples(), "cache")
	}
	s.verify(l.Workload)
	if s.hbase != nil {
		// What stays in HBase's memory would crowd the next side.
		s.try(func() error { return s.hbase.Flush(s.table) })
	}
	result.rate, result.answered, result.memory = s.figure(0), s.figure(0), s.figure(megabytes)
	result.disk.err, result.diskNoCache.err = s.err, s.err
	if s.err == nil {
		result.rate.Value, result.rate.CPU = float64(l.Samples())/seconds/1e6, spent
		result.answered.Value = float64(l.Samples()) / answered / 1e6
	}
	return result
}

// fill loads a server for queries. promtsd comes back with everything flushed.
func (s *server) fill(l *load) *server {
	s.try(func() error { return l.deliver(s) })
	s.try(s.settle)
	s.verify(l.Workload)
	s.rest()
	return s
}

// verify starts the server again if it was stopped, and fails it unless it holds
// as many samples as the workload has.
func (s *server) verify(w workload.Workload) {
	s.try(func() error {
		if !s.Running() {
			s.client.CloseIdleConnections()
			if err := s.Restart(); err != nil {
				return err
			}
		}
		var total atomic.Int64
		group, failed := errgroup.WithContext(context.Background())
		group.SetLimit(2)
		for _, metric := range w.Shape.Metrics() {
			if failed.Err() != nil {
				break
			}
			group.Go(func() error {
				n, err := s.count(w, metric)
				if err != nil {
					return fmt.Errorf("count %s: %w", metric, err)
				}
				total.Add(int64(n))
				return nil
			})
		}
		if err := group.Wait(); err != nil || total.Load() == int64(w.Samples()) {
			return err
		}
		return fmt.Errorf("it holds %d of %d samples", total.Load(), w.Samples())
	})
}
