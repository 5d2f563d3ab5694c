// Package workload makes up monitoring data and encodes it as request bodies.
// A sample depends only on the workload, never on the format or the number of
// senders. Workloads are plain values, and safe for concurrent use.
package workload

import (
	"bytes"
	"runtime"
	"slices"
	"time"

	"github.com/prometheus/prometheus/model/labels"
	"golang.org/x/sync/errgroup"
)

// Workload is a fleet of like targets, each scraped at its own offset.
type Workload struct {
	Shape   Shape
	Targets int
	// The samples lie in the Span before End, which Interval must divide.
	End            time.Time
	Span, Interval time.Duration
	// Lifetime, if not 0, is how long a target lives before one with new labels
	// takes its place. Targets take turns.
	Lifetime time.Duration
	// Jitter delays each scrape by a random time of up to half a second.
	Jitter bool
	// RandomFloats replaces every value by 53 random bits.
	RandomFloats bool
	// External is added to the labels of every series, as by a Prometheus.
	External labels.Labels
	// FirstTarget is scraped first in each interval. Replicas differ in that, and so in their samples' times.
	FirstTarget int
}

// Start returns the earliest time that a sample can have.
func (w Workload) Start() time.Time { return w.End.Add(-w.Span) }

// Series returns the number of series that are live at one time.
func (w Workload) Series() int { return w.Targets * len(w.Shape.series) }

// Samples returns the number of samples.
func (w Workload) Samples() int { return w.Series() * int(w.Span/w.Interval) }

// First returns the first stretch of the same samples.
func (w Workload) First(span time.Duration) Workload {
	w.End, w.Span = w.Start().Add(span), span
	return w
}

// Bodies returns each sender's requests, of batch samples each. As with
// Prometheus's shards, a series has one sender, which sends in time order.
// In OTLP a target has one sender, and a request is filled up to a whole scrape.
func (w Workload) Bodies(format Format, senders, batch int) [][][]byte {
	bodies := make([][][]byte, senders)
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for sender := range senders {
		group.Go(func() error {
			if format == OTLP {
				bodies[sender] = w.otlpShard(sender, senders, batch)
			} else {
				bodies[sender] = w.shard(format, sender, senders, batch)
			}
			return nil
		})
	}
	_ = group.Wait() // No shard fails.
	return bodies
}

// stream is a series on its way through time.
type stream struct {
	template *template
	seed     uint64
	level    int64
	// head and tail are the encoded labels, on either side of a sample.
	head, tail []byte
}

func (w Workload) shard(format Format, sender, senders, batch int) (bodies [][]byte) {
	var body, scratch []byte
	held := 0
	cut := func() {
		scratch = format.seal(scratch[:0], body)
		bodies, body, held = append(bodies, bytes.Clone(scratch)), body[:0], 0
	}
	streams, generations := make([][]stream, w.Targets), slices.Repeat([]int64{-1}, w.Targets)
	for at := range w.scrapes {
		if at.generation != generations[at.target] {
			generations[at.target] = at.generation
			streams[at.target] = w.open(format, at, sender, senders)
		}
		for i := range streams[at.target] {
			s := &streams[at.target][i]
			body = format.appendSample(body, s, at.time, w.nextValue(s, at))
			held++
			if held == batch {
				cut()
			}
		}
	}
	if held > 0 {
		cut()
	}
	return bodies
}

// scrape is one visit to a target, in the interval that begins at round.
type scrape struct {
	target                  int
	round, time, generation int64
}

// identity is the seed of all that differs between targets.
func (s scrape) identity() uint64 { return mix(uint64(s.generation)<<32 + uint64(s.target)) }

// scrapes yields them all, in time order.
func (w Workload) scrapes(yield func(scrape) bool) {
	for round := w.Start().UnixMilli(); round < w.End.UnixMilli(); round += w.Interval.Milliseconds() {
		for turn := range w.Targets {
			target := (w.FirstTarget + turn) % w.Targets
			next := scrape{target: target, round: round, time: w.scrapeTime(round, turn), generation: w.generation(round, target)}
			if !yield(next) {
				return
			}
		}
	}
}

// nextValue moves a series on to a scrape.
func (w Workload) nextValue(s *stream, at scrape) float64 {
	random := mix(s.seed + uint64(at.round))
	if w.RandomFloats {
		return 1000 * fraction(random)
	}
	return s.template.behaviour.next(&s.level, s.seed, random)
}

func (w Workload) scrapeTime(round int64, turn int) int64 {
	const mostJitter = 500
	slot := (w.Interval.Milliseconds() - mostJitter) * int64(turn) / int64(w.Targets)
	if w.Jitter {
		slot += int64(mix(uint64(round)<<20+uint64(turn)) % mostJitter)
	}
	return round + slot
}

func (w Workload) generation(round int64, target int) int64 {
	life := w.Lifetime.Milliseconds()
	if life == 0 {
		return 0
	}
	return (round + life*int64(target)/int64(w.Targets)) / life
}

// newStream returns a target's series by its position in the shape, with no labels encoded.
func (w Workload) newStream(at scrape, position int) stream {
	s := stream{template: &w.Shape.series[position], seed: mix(at.identity() + uint64(position))}
	s.level = s.template.behaviour.first(s.seed)
	return s
}

// open returns one sender's share of a target's series.
func (w Workload) open(format Format, at scrape, sender, senders int) (streams []stream) {
	var own labels.Labels
	var builder labels.ScratchBuilder
	for i := range w.Shape.series {
		// The sender goes by position, so that a replacement keeps the shards even.
		if mix(uint64(at.target)<<16+uint64(i))%uint64(senders) != uint64(sender) {
			continue
		}
		if own.IsEmpty() {
			own = w.Shape.target(at.target, at.identity())
		}
		s := w.newStream(at, i)
		builder.Reset()
		for _, set := range []labels.Labels{own, w.External, s.template.labels} {
			set.Range(func(l labels.Label) { builder.Add(l.Name, l.Value) })
		}
		builder.Sort()
		s.head, s.tail = format.encodeLabels(builder.Labels())
		streams = append(streams, s)
	}
	return streams
}

// mix is SplitMix64's step: a random number that needs no state.
func mix(x uint64) uint64 {
	x += 0x9e3779b97f4a7c15
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}

// fraction maps a random number to [0, 1).
func fraction(random uint64) float64 { return float64(random>>11) / (1 << 53) }
