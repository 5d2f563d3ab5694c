package main

import (
	"context"
	"time"

	"github.com/prometheus/prometheus/model/labels"
	"golang.org/x/sync/errgroup"

	"github.com/promtsd/promtsd/benchmarks/workload"
)

const haMethod = `The median of 5 loads of 20 minutes, taken in turns, into the embedded store. The single sender has
the cluster label. The pair has the replica label too, and its replicas scrape each host half an interval apart. Each has
16 shards. All shards keep in step, as live ones do: none goes on until all have sent the same 5 s of samples. Exactly
one copy must be stored.`

// sendDeadline is the longest that a shard of Prometheus keeps a sample back, by default.
const sendDeadline = 5 * time.Second

func haSuite(b *bench) {
	w := b.nodes(20 * time.Minute)
	single := liveLoad(w, "cluster", "production")
	leader := liveLoad(w, "cluster", "production", "__replica__", "first")
	w.FirstTarget = w.Targets / 2
	standby := liveLoad(w, "cluster", "production", "__replica__", "second")
	standby.bodies()

	var singles, pairs costs
	turns := []func(){
		func() { singles.add(b.ingestInStep("single", single)) },
		func() { pairs.add(b.ingestInStep("pair", leader, standby)) },
	}
	for round := range 5 {
		turns[round%2]()
		turns[1-round%2]()
	}
	const work, other = "A pair against a single sender", "one sender"
	b.compare(work+": CPU", cost("s", 1.5, 0), median(pairs.cpu), median(singles.cpu).named(other))
	b.compare(work+": disk a sample", cost("bytes", 1.02, 0), median(pairs.disk), median(singles.disk).named(other))
}

// ingestInStep measures a fresh embedded store, which must end up with one replica's samples.
func (b *bench) ingestInStep(phase string, replicas ...*load) ingestion {
	return b.ingestBy(b.embedded(), phase, replicas[0], func(s *server) error { return deliverInStep(s, replicas) })
}

// costs is the server's CPU seconds and its disk, for each of several loads.
type costs struct{ cpu, disk []figure }

func (c *costs) add(measured ingestion) {
	cpu := measured.rate
	cpu.Value = cpu.CPU.Server
	c.cpu = append(c.cpu, cpu)
	c.disk = append(c.disk, measured.disk)
}

// liveLoad is what a Prometheus with these external labels sends. At a small scale its deadline cuts the requests short.
func liveLoad(w workload.Workload, external ...string) *load {
	w.External = labels.FromStrings(external...)
	byDeadline := w.Series() / usualSenders / int(w.Interval/sendDeadline)
	return newLoad(w, workload.RemoteWrite, usualSenders, min(batchSamples, byDeadline))
}

// shard is a sender, and how many of its bodies it has sent.
type shard struct {
	to     *sender
	bodies [][]byte
	sent   int
}

// catchUp sends what is due once so many of all steps have passed. The bodies are spread evenly over time.
func (s *shard) catchUp(passed, steps int) error {
	due := len(s.bodies) * passed / steps
	bodies := s.bodies[s.sent:due]
	s.sent = due
	return s.to.postAll(bodies)
}

// deliverInStep delivers the replicas' loads of one stretch. Left to race, a shard
// would get minutes ahead of another, which is a reason for a failover.
func deliverInStep(s *server, replicas []*load) error {
	var shards []*shard
	for _, l := range replicas {
		for _, bodies := range l.bodies() {
			to := l.newSender(context.Background(), s)
			defer to.hangUp()
			shards = append(shards, &shard{to: to, bodies: bodies})
		}
	}
	steps := int(replicas[0].Span / sendDeadline)
	// The first replica starts alone, so that it is elected and its samples are the ones to count.
	const headStart = 2
	for passed := 1; passed <= steps; passed++ {
		started := shards
		if passed <= headStart {
			started = shards[:len(replicas[0].bodies())]
		}
		var group errgroup.Group
		for _, shard := range started {
			group.Go(func() error { return shard.catchUp(passed, steps) })
		}
		if err := group.Wait(); err != nil {
			return err
		}
	}
	return nil
}
