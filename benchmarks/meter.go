package main

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
	"time"

	"github.com/promtsd/promtsd/tests/cluster"
)

// cpuSeconds is processor time, by who spent it. An importer counts as server.
type cpuSeconds struct {
	Server float64 `json:"server"`
	HBase  float64 `json:"hbase,omitempty"`
	Sender float64 `json:"sender"`
}

// plus returns c + weight × other.
func (c cpuSeconds) plus(weight float64, other cpuSeconds) cpuSeconds {
	return cpuSeconds{c.Server + weight*other.Server, c.HBase + weight*other.HBase, c.Sender + weight*other.Sender}
}

// cpu reads the clocks. Only differences mean anything: a process that exits
// moves its time to the account of this one's children.
func (s *server) cpu() cpuSeconds {
	c := cpuSeconds{Server: processCPU(s.Process) + usage(syscall.RUSAGE_CHILDREN), Sender: usage(syscall.RUSAGE_SELF)}
	if s.hbase != nil {
		c.HBase = processCPU(s.hbase.Master)
	}
	return c
}

func usage(who int) float64 {
	var u syscall.Rusage
	_ = syscall.Getrusage(who, &u) // It fails only on a bad argument.
	return time.Duration(u.Utime.Nano() + u.Stime.Nano()).Seconds()
}

func processCPU(p *cluster.Process) (seconds float64) {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", p.PID()))
	if err != nil || !p.Running() {
		return 0
	}
	// User and system time, in hundredths, are the 12th and 13th fields after the name.
	for _, field := range bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:])[11:13] {
		ticks, _ := strconv.ParseFloat(string(field), 64)
		seconds += ticks / 100
	}
	return seconds
}

// rest waits, for half a minute at most, until the server and its HBase have
// ended their background work, which would slow whatever is timed next.
func (s *server) rest() {
	const window, idleShare = 100 * time.Millisecond, 0.25
	for deadline := time.Now().Add(30 * time.Second); s.err == nil && time.Now().Before(deadline); {
		before := s.cpu()
		time.Sleep(window)
		if spent := s.cpu().plus(-1, before); spent.Server+spent.HBase < idleShare*window.Seconds() {
			return
		}
	}
}

// watchMemory follows the server's peak resident memory, up to its exit. The
// function that it returns ends the watch and gives the peak in megabytes.
func (s *server) watchMemory() func() float64 {
	stop, result := make(chan struct{}), make(chan int64)
	go func() {
		var peak int64
		for stopped := false; !stopped; {
			select {
			case <-stop:
				stopped = true
			case <-time.After(20 * time.Millisecond):
			}
			if now, err := s.PeakRSS(); err == nil {
				peak = max(peak, now)
			}
		}
		result <- peak
	}()
	return func() float64 {
		close(stop)
		return float64(<-result) / 1e6
	}
}

// bytesPerSample stops the server cleanly and weighs its files, apart from a
// folder to leave out.
func (s *server) bytesPerSample(samples int, leaveOut string) figure {
	var size int64
	s.try(func() error {
		if s.Running() {
			if err := s.Terminate(); err != nil {
				return err
			}
		}
		return filepath.WalkDir(s.DataDir, func(_ string, entry fs.DirEntry, err error) error {
			if err == nil && entry.Name() == leaveOut {
				return fs.SkipDir
			} else if err != nil || entry.IsDir() {
				return err
			}
			info, err := entry.Info()
			if err == nil {
				size += info.Size()
			}
			return err
		})
	})
	return s.figure(float64(size) / float64(samples))
}
