package simulation

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/model/value"

	"github.com/promtsd/promtsd/storage/format"
)

const (
	// A scrape begins up to maxJitter late, and reads its value up to maxReadLag after that, in milliseconds.
	maxJitter  = 20
	maxReadLag = 400
	// batchDeadline is the longest that a shard waits for more samples, and batchSize the most that it sends at once.
	batchDeadline = 5 * time.Second
	batchSize     = 20
)

// target is one counter. Its true value is the time, so it always rises.
type target struct {
	// labels are those that it is stored with.
	labels   labels.Labels
	interval int64
	// sent is every sample that has left a replica.
	sent []*scrape
}

// scrape is one sample, and what became of it.
type scrape struct {
	target *target
	by     *replica
	point  format.Point
	// takenBy is the process that acknowledged it, at takenAt.
	takenBy *process
	takenAt int64
	// asStandby says that another replica led then, as far as that process knew.
	asStandby bool
}

// cluster is the replicas that scrape the same targets. One with no name is a lone sender.
type cluster struct {
	name     string
	targets  []*target
	replicas []*replica
}

// replica is a model of a Prometheus. The fleet's lock guards it.
type replica struct {
	cluster *cluster
	name    string
	loops   []*scrapeLoop
	shards  []*shard
	dead    bool
	cut     bool
	// blinks has the times of its restarts that were too quick to tell from a shard's wait.
	blinks []int64
}

// scrapeLoop is one replica's scrapes of one target.
type scrapeLoop struct {
	target *target
	shard  *shard
	next   int64
	// unreachable makes scrapes fail. Only the first that fails leaves a stale marker.
	unreachable, markedStale bool
}

// shard sends its queue in order, one request at a time.
type shard struct {
	replica *replica
	queue   []*scrape
	busy    bool
}

func (r *replica) String() string { return r.cluster.name + "/" + r.name }

func (r *replica) labelsOf(t *target) labels.Labels {
	if r.cluster.name == "" {
		return t.labels
	}
	return labels.NewBuilder(t.labels).Set("__replica__", r.name).Labels()
}

func (f *fleet) addCluster(name string, replicas int, intervals []time.Duration, extra ...string) *cluster {
	c := &cluster{name: name}
	for i, interval := range intervals {
		pairs := append([]string{"__name__", "requests_total", "instance", fmt.Sprint("host", i)}, extra...)
		c.targets = append(c.targets, &target{labels: labels.FromStrings(pairs...), interval: interval.Milliseconds()})
	}
	for i := range replicas {
		r := &replica{cluster: c, name: fmt.Sprint("replica", i)}
		for range 2 + f.dice.IntN(2) {
			r.shards = append(r.shards, &shard{replica: r})
		}
		for n, t := range c.targets {
			r.loops = append(r.loops, &scrapeLoop{target: t, shard: r.shards[n%len(r.shards)]})
		}
		c.replicas = append(c.replicas, r)
		f.chooseOffsets(r)
		f.shards = append(f.shards, r.shards...)
	}
	f.targets = append(f.targets, c.targets...)
	return c
}

// chooseOffsets often puts a scrape right beside another replica's, since only then can the two be out of order.
func (f *fleet) chooseOffsets(r *replica) {
	for n, loop := range r.loops {
		interval := loop.target.interval
		offset := f.dice.Int64N(interval)
		if f.dice.IntN(3) == 0 {
			offset = r.cluster.replicas[0].loops[n].next%interval + f.dice.Int64N(100)
		}
		loop.next = f.now() - f.now()%interval + offset%interval
		if loop.next < f.now() {
			loop.next += interval
		}
	}
}

// scrapeUntilNow queues the scrapes that have ended since it was last called.
func (f *fleet) scrapeUntilNow(r *replica) {
	for _, loop := range r.loops {
		for loop.next+maxJitter+maxReadLag <= f.now() {
			if !r.dead {
				f.scrapeOnce(r, loop)
			}
			loop.next += loop.target.interval
		}
	}
}

func (f *fleet) scrapeOnce(r *replica, loop *scrapeLoop) {
	if loop.unreachable && loop.markedStale {
		return
	}
	began := loop.next + f.dice.Int64N(maxJitter)
	read := float64(began + f.dice.Int64N(maxReadLag))
	loop.markedStale = loop.unreachable
	if loop.unreachable {
		read = math.Float64frombits(value.StaleNaN)
	}
	loop.shard.queue = append(loop.shard.queue, &scrape{target: loop.target, by: r, point: format.FloatPoint(began, read)})
}

// change edits a replica, from this moment on.
func (f *fleet) change(r *replica, edit func()) {
	f.locked(func() {
		f.scrapeUntilNow(r)
		edit()
	})
}

// killReplica loses its queue, as a Prometheus does not send again what it had before a restart.
func (f *fleet) killReplica(r *replica) {
	f.note("%s is killed", r)
	f.change(r, func() {
		r.dead = true
		for _, sh := range r.shards {
			sh.queue = nil
		}
	})
}

// startReplica at times gives it new offsets, as a new host name would.
func (f *fleet) startReplica(r *replica) {
	f.note("%s starts", r)
	f.change(r, func() {
		r.dead = false
		if f.dice.IntN(2) == 0 {
			f.chooseOffsets(r)
		}
	})
}

// runShard sends until the fleet stops.
func (f *fleet) runShard(sh *shard) {
	for !f.stopped.Load() {
		time.Sleep(f.sendOnce(sh))
	}
}

// sendOnce returns how long to wait before the next request.
func (f *fleet) sendOnce(sh *shard) (wait time.Duration) {
	var shards []*shard
	var batch []*scrape
	f.locked(func() { shards, batch = f.takeBatch(sh) })
	failed := len(batch) > 0 && f.send(batch) != nil

	f.mu.Lock()
	defer f.mu.Unlock()
	for _, sent := range shards {
		sent.busy = false
		sent.queue = slices.DeleteFunc(sent.queue, func(s *scrape) bool { return s.takenBy != nil })
	}
	switch {
	case failed:
		return time.Duration(f.dice.Int64N(int64(batchDeadline)))
	case len(batch) > 0 && len(sh.queue) > 0:
		return time.Duration(f.dice.IntN(50)) * time.Millisecond
	}
	return batchDeadline - time.Duration(f.dice.Int64N(int64(batchDeadline/2)))
}

// takeBatch at times adds the samples of any other shard, as a relay in between would.
func (f *fleet) takeBatch(own *shard) (shards []*shard, batch []*scrape) {
	candidates := []*shard{own}
	if f.dice.IntN(5) == 0 {
		candidates = append(candidates, f.shards[f.dice.IntN(len(f.shards))])
	}
	for _, sh := range candidates {
		if sh.busy || sh.replica.cut {
			break
		}
		f.scrapeUntilNow(sh.replica)
		sh.busy = true
		shards = append(shards, sh)
		batch = append(batch, sh.queue[:min(len(sh.queue), batchSize)]...)
	}
	return shards, batch
}
