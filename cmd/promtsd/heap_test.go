package main

import (
	"context"
	"fmt"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync"
	"testing"
)

// garbage keeps the compiler from leaving out an allocation.
var garbage []byte

// BenchmarkCollector makes garbage beside a live heap of buffers, as queries do beside the head.
// Pacing should save time while that heap is small, and memory once it is large.
func BenchmarkCollector(b *testing.B) {
	b.Setenv("GOGC", "")
	for _, liveMiB := range []int{16, 512} {
		b.Run(fmt.Sprintf("live=%dMiB/paced", liveMiB), func(b *testing.B) { benchmarkCollector(b, liveMiB, paceCollector) })
		b.Run(fmt.Sprintf("live=%dMiB/GOGC=100", liveMiB), func(b *testing.B) {
			benchmarkCollector(b, liveMiB, func(context.Context) {})
		})
	}
}

func benchmarkCollector(b *testing.B, liveMiB int, pace func(context.Context)) {
	const bufferBytes, garbageBytes = 1 << 10, 16 << 10
	const garbagePerLoop = 1 << 30
	percentBefore := debug.SetGCPercent(100)
	defer debug.SetGCPercent(percentBefore)
	live := make([][]byte, liveMiB<<20/bufferBytes)
	for i := range live {
		live[i] = make([]byte, bufferBytes)
	}
	runtime.GC()

	ctx, cancel := context.WithCancel(b.Context())
	var pacer sync.WaitGroup
	pacer.Go(func() { pace(ctx) })
	defer pacer.Wait()
	defer cancel()

	heap := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
	var peak uint64
	for b.Loop() {
		for range garbagePerLoop >> 20 {
			for range 1 << 20 / garbageBytes {
				garbage = make([]byte, garbageBytes)
			}
			metrics.Read(heap)
			peak = max(peak, heap[0].Value.Uint64())
		}
	}
	runtime.KeepAlive(live)
	b.ReportMetric(float64(peak)/(1<<20), "peak-heap-MiB")
}
