package main

import (
	"bytes"
	"fmt"
	"runtime"
	"slices"
	"time"
)

// entrant is a server with the request that it is timed on.
type entrant struct {
	*server
	request
}

// race returns each entrant's median time in milliseconds. They take turns, so
// that a slow moment of the machine strikes them all.
func (b *bench) race(phase string, entrants ...entrant) []figure {
	const rounds, warmUp, turn = 5, 250 * time.Millisecond, 50 * time.Millisecond
	figures, times := make([]figure, len(entrants)), make([][]float64, len(entrants))
	var reply bytes.Buffer
	for i, e := range entrants {
		f := &figures[i]
		*f = e.figure(0)
		if f.err != nil {
			continue
		}
		warm := warmUp
		if e.hbase != nil { // A JVM compiles as it goes.
			warm *= 4
		}
		_, f.err = e.repeat(warm, &reply)
		if f.err == nil {
			f.Answer, f.err = e.tally(reply.Bytes())
		}
		if f.err == nil && f.Answer.Points == 0 {
			f.err = fmt.Errorf("%s answered nothing to %s %s", e.name, e.path, e.body)
		}
	}
	runtime.GC()
	for range rounds {
		for i, e := range entrants {
			if f := &figures[i]; f.err == nil {
				before := e.cpu()
				more, err := e.repeat(turn, &reply)
				times[i], f.CPU, f.err = append(times[i], more...), f.CPU.plus(1, e.cpu().plus(-1, before)), err
			}
		}
	}
	for i, e := range entrants {
		f := &figures[i]
		if f.err != nil {
			continue
		}
		f.Value, f.CPU = middle(times[i]), cpuSeconds{}.plus(1/float64(len(times[i])), f.CPU)
		if b.profileDir != "" && e.name == promtsdName {
			f.err = b.profiled(e.server, fmt.Sprint(phase, " ", i), func() error {
				_, err := e.repeat(2*time.Second, &reply)
				return err
			})
		}
	}
	return figures
}

// repeat asks at least once and until the time is up, and returns each run's milliseconds.
func (e entrant) repeat(length time.Duration, reply *bytes.Buffer) (times []float64, err error) {
	for began := time.Now(); len(times) == 0 || time.Since(began) < length; {
		asked := time.Now()
		if _, err := e.call(e.request, reply); err != nil {
			return nil, fmt.Errorf("%s: %w", e.name, err)
		}
		times = append(times, 1000*time.Since(asked).Seconds())
	}
	return times, nil
}

func middle(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }
