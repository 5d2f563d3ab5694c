package durability

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/prometheus/prompb"
	"github.com/stretchr/testify/require"
)

var seed = flag.Uint64("seed", 1, "chooses the writes, and the faults and their moments")

// A stream's ticks are a tenth of a second apart, and soon cross into another
// hour's row.
const (
	tickMillis = 100
	firstTick  = 1700002800000 - 20*tickMillis
)

const metricsPerStream = 8

// stream is one sender, and the record of what it sent. Its batches are
// numbered from 1. Batch n brings tick n of every series, and corrects or
// resends some older samples. A value tells which batch set it.
type stream struct {
	id     int
	random *rand.Rand

	mu sync.Mutex
	// history lists, by series and tick, the batches that set the sample.
	history [][][]int
	// acked is the last batch acknowledged. All before it were, too.
	acked int
	// pending is batch acked+1, once it has been made.
	pending []prompb.TimeSeries
	ghosts  map[ghost]bool
}

// ghost is a sample of an attempt that failed. Such an attempt is never over:
// it may take effect at any later time, even after a correction.
type ghost struct {
	series int
	time   int64
	bits   uint64
}

func newStream(id, series int) *stream {
	return &stream{
		id:      id,
		random:  rand.New(rand.NewPCG(*seed, uint64(id))),
		history: make([][][]int, series),
		ghosts:  map[ghost]bool{},
	}
}

func (s *stream) labels(series int) []prompb.Label {
	return []prompb.Label{
		{Name: "__name__", Value: fmt.Sprintf("stream%d_metric%d", s.id, series%metricsPerStream)},
		{Name: "instance", Value: fmt.Sprintf("host-%d-%d:9100", s.id, series)},
		{Name: "series", Value: strconv.Itoa(series)},
	}
}

// value is now and then a NaN, so that corrections move samples between the
// data table and the extra table.
func value(series, batch int) float64 {
	if (series+batch)%23 == 0 {
		return math.Float64frombits(0x7ff8<<48 | uint64(batch)<<20 | uint64(series))
	}
	return float64(batch<<20|series) + 0.5
}

func timeOf(tick int) int64 { return firstTick + int64(tick)*tickMillis }

// nextBatch returns the batch that has yet to be acknowledged.
func (s *stream) nextBatch() []prompb.TimeSeries {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.pending != nil {
		return s.pending
	}
	batch := s.acked + 1
	if batch%50 == 0 {
		s.history = append(s.history, nil) // New series keep UIDs and the index at work.
	}
	for series, ticks := range s.history {
		ticks = append(ticks, make([][]int, batch+1-len(ticks))...)
		s.history[series] = ticks
		var samples []prompb.Sample
		if old := batch - 1 - s.random.IntN(min(batch, 10<<s.random.IntN(10))); len(ticks[old]) > 0 && s.random.IntN(10) == 0 {
			setter := ticks[old][len(ticks[old])-1]
			if s.random.IntN(2) == 0 {
				setter = batch
			}
			// A resent sample carries the value of the batch that set it.
			ticks[old] = append(ticks[old], setter)
			samples = append(samples, prompb.Sample{Timestamp: timeOf(old), Value: value(series, setter)})
		}
		ticks[batch] = []int{batch}
		samples = append(samples, prompb.Sample{Timestamp: timeOf(batch), Value: value(series, batch)})
		s.pending = append(s.pending, prompb.TimeSeries{Labels: s.labels(series), Samples: samples})
	}
	return s.pending
}

// send makes one attempt at the next batch. Like Prometheus, a stream sends a
// batch again until it is acknowledged.
func (s *stream) send(ctx context.Context, url string) error {
	err := remoteWrite(ctx, url, s.nextBatch()...)
	s.mu.Lock()
	defer s.mu.Unlock()
	if err == nil {
		s.acked, s.pending = s.acked+1, nil
		return nil
	}
	for series, sent := range s.pending {
		for _, sample := range sent.Samples {
			s.ghosts[ghost{series, sample.Timestamp, math.Float64bits(sample.Value)}] = true
		}
	}
	return err
}

func (s *stream) progress() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.acked
}

// errBrokenPromise marks a read that succeeded and is wrong.
var errBrokenPromise = errors.New("broken promise")

// check reads the ticks from first to last, and returns how many finite samples
// came back. Each sample acknowledged before the read must be there once, with
// a value no older than it had then.
func (s *stream) check(ctx context.Context, url string, first, last int) (finite int, err error) {
	acked := s.progress()
	found, err := remoteRead(ctx, url, fmt.Sprintf("stream%d_.*", s.id), timeOf(first), timeOf(last))
	if err != nil {
		return 0, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	broken := func(format string, args ...any) error {
		return fmt.Errorf("%w: %s, stream %d after batch %d: %s",
			errBrokenPromise, url, s.id, acked, fmt.Sprintf(format, args...))
	}
	read := map[string][]prompb.Sample{}
	for _, series := range found {
		name := fmt.Sprint(series.Labels)
		if _, twice := read[name]; twice {
			return 0, broken("%s came twice", name)
		}
		read[name] = series.Samples
	}
	for series, ticks := range s.history {
		name := fmt.Sprint(s.labels(series))
		samples := read[name]
		delete(read, name)
		for tick := first; tick < min(last+1, len(ticks)); tick++ {
			setters := ticks[tick]
			if len(samples) == 0 || samples[0].Timestamp != timeOf(tick) {
				if len(setters) > 0 && setters[0] <= acked {
					return 0, broken("series %d lacks tick %d", series, tick)
				}
				continue
			}
			bits := math.Float64bits(samples[0].Value)
			if !mayHold(series, setters, acked, bits) && !s.ghosts[ghost{series, timeOf(tick), bits}] {
				return 0, broken("series %d, tick %d, set by the batches %v, holds %v (%#x)",
					series, tick, setters, samples[0].Value/(1<<20), bits)
			}
			if !math.IsNaN(samples[0].Value) {
				finite++
			}
			samples = samples[1:]
		}
		if len(samples) > 0 {
			return 0, broken("series %d has a sample that is repeated, out of order or never sent: %v", series, samples[0])
		}
	}
	for name := range read {
		return 0, broken("%s was never sent", name)
	}
	return finite, nil
}

// mayHold reports whether the bits are from the last setter acknowledged, or
// from a later one.
func mayHold(series int, setters []int, acked int, bits uint64) bool {
	for _, batch := range slices.Backward(setters) {
		if bits == math.Float64bits(value(series, batch)) {
			return true
		}
		if batch <= acked {
			break
		}
	}
	return false
}

// requireAll checks everything sent so far, and returns the finite samples' number.
func (s *stream) requireAll(t *testing.T, url string) int {
	t.Helper()
	finite, err := s.check(t.Context(), url, 0, s.progress()+1)
	require.NoError(t, err, "with -seed %d", *seed)
	return finite
}

func pause(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}
