package simulation

import (
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/prometheus/model/labels"

	"github.com/promtsd/promtsd/adapter/ha"
	"github.com/promtsd/promtsd/internal/labelset"
	"github.com/promtsd/promtsd/internal/memlimit"
	"github.com/promtsd/promtsd/storage"
	"github.com/promtsd/promtsd/storage/head"
	"github.com/promtsd/promtsd/storage/journal"
	"github.com/promtsd/promtsd/storage/storagetest"
)

// process is one life of an adapter, with its way in for replicas.
type process struct {
	name    string
	tracker *ha.Tracker
	db      *storage.DB
	stop    func()
	// The fleet's lock guards these. killedAt is 0 while it lives, and known is what its series cache holds.
	killedAt int64
	known    map[sentSeries]resolved
}

type resolved struct {
	series  head.Series
	replica ha.Replica
}

type sentSeries struct {
	target *target
	by     *replica
}

// trackedDB gives a tracker a memory limit of its own.
type trackedDB struct {
	*storage.DB
	memory memlimit.Limit
}

func (db trackedDB) Memory() memlimit.Limit { return db.memory }

// fleet is a site with replicas that write to it. Only the test's goroutine uses the site's random numbers.
type fleet struct {
	*site
	clusters []*cluster
	targets  []*target
	shards   []*shard
	memory   memlimit.Limit
	senders  sync.WaitGroup
	stopped  atomic.Bool
	// backfills counts the stretches of the past that have been written.
	backfills int

	mu   sync.Mutex
	dice *rand.Rand
	// processes has the latest of each adapter.
	processes []*process
	// steady says that no fault has struck of late. steadyRequests counts the standbys' requests in such times.
	steady         bool
	steadyRequests int
	// overflowed names the clusters of which samples were given up for lack of memory.
	overflowed map[string]bool
}

func newFleet(t *testing.T, seed uint64) *fleet {
	// Every clock is brought to the start of an hour, which makes a failure's times easy to read.
	time.Sleep(time.Until(time.Date(2030, 1, 1, 23, 57, 0, 0, time.UTC)))
	form := []form{ownTables, ownTables, ownTables, embeddedStore}[seed%4]
	f := &fleet{site: newEmptySite(t, seed, form), dice: rand.New(rand.NewPCG(seed, 1)), overflowed: map[string]bool{}}
	time.Sleep(3 * time.Minute)
	f.lease = time.Minute
	f.flushInterval = 5 * time.Minute
	if f.random.IntN(10) == 0 {
		f.memory = 20 << 10
	}
	adapters := 1 + f.random.IntN(3)
	if form == embeddedStore {
		adapters = 1
	}
	for i := range adapters {
		f.adapters = append(f.adapters, f.newAdapter(fmt.Sprint("adapter", i), 0))
		f.processes = append(f.processes, f.newProcess(f.adapters[i]))
	}

	intervals := []time.Duration{5 * time.Second, 5 * time.Second, 15 * time.Second, 15 * time.Second, time.Minute, time.Minute}
	for _, name := range []string{"east", "west"} {
		f.clusters = append(f.clusters, f.addCluster(name, 2+f.random.IntN(2), intervals, "cluster", name))
		// The next cluster may have only the slower targets.
		intervals = intervals[2*f.random.IntN(2):]
	}
	// Each of these has only one of the two labels.
	f.addCluster("", 1, []time.Duration{15 * time.Second}, "cluster", "east", "job", "lone")
	f.addCluster("", 1, []time.Duration{15 * time.Second}, "__replica__", "replica1")
	for _, sh := range f.shards {
		f.senders.Go(func() { f.runShard(sh) })
	}
	return f
}

func (f *fleet) newProcess(a *adapter) *process {
	logger := slog.New(slog.NewTextHandler(f, nil)).With("adapter", a.name)
	tracker := ha.NewTracker(ha.Options{DB: trackedDB{a.DB, f.memory}, Config: ha.DefaultConfig, Logger: logger})
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { tracker.Run(ctx) })
	return &process{
		name:    a.name,
		tracker: tracker,
		db:      a.DB,
		known:   map[sentSeries]resolved{},
		stop: func() {
			cancel()
			running.Wait()
		},
	}
}

func (f *fleet) locked(work func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	work()
}

func (f *fleet) stopSenders() {
	f.stopped.Store(true)
	f.senders.Wait()
}

func (f *fleet) close() {
	f.stopSenders()
	for _, p := range f.processes {
		p.stop()
	}
	f.site.close()
}

// send makes one request, to any adapter.
func (f *fleet) send(batch []*scrape) error {
	var p *process
	var dead bool
	f.locked(func() {
		p = f.processes[f.dice.IntN(len(f.processes))]
		dead = p.killedAt != 0
		for _, s := range batch {
			if !slices.Contains(s.target.sent, s) {
				s.target.sent = append(s.target.sent, s)
			}
		}
	})
	if dead {
		return errLink
	}
	var sorter ha.Sorter
	var direct journal.Batch
	for _, s := range batch {
		r, err := f.resolve(p, sentSeries{s.target, s.by})
		if err != nil {
			return err
		}
		if r.replica.IsZero() {
			direct.Add(r.series, s.point, nil)
		} else {
			sorter.Add(r.replica, r.series, s.point, nil)
		}
	}
	began := time.Now()
	if err := p.tracker.Sort(context.Background(), &sorter, &direct); err != nil {
		return err
	}
	if err := p.db.Append(&direct); err != nil {
		return err
	}
	// Time passes here only in a call to the store, or in a wait for one.
	return f.acknowledge(p, batch, time.Since(began) > 0)
}

// resolve stands in for package ingest. Its guard holds a mutex across calls to the store, which stops synctest's clock.
func (f *fleet) resolve(p *process, sent sentSeries) (r resolved, err error) {
	var known bool
	f.locked(func() { r, known = p.known[sent] })
	if known {
		return r, nil
	}
	var set labelset.Set
	sent.by.labelsOf(sent.target).Range(func(l labels.Label) { set = append(set, &labelset.Label{Name: l.Name, Value: l.Value}) })
	set, replica, refusal := p.tracker.Identify(set)
	if refusal != nil {
		f.t.Errorf("%s refuses a series: %v", p.name, refusal)
		return r, refusal
	}
	var pairs []string
	for _, l := range set {
		pairs = append(pairs, l.Name, l.Value)
	}
	series, err := storagetest.Resolve(context.Background(), p.db, labels.FromStrings(pairs...))
	if err != nil {
		return r, err
	}
	r = resolved{series[0], replica}
	f.locked(func() { p.known[sent] = r })
	return r, nil
}

// acknowledge records an answer, unless the process has died before it could give one.
func (f *fleet) acknowledge(p *process, batch []*scrape, calledStore bool) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if p.killedAt != 0 {
		return errLink
	}
	statuses := p.tracker.Clusters()
	f.checkMemory(p, statuses)
	routine := f.steady
	for _, s := range batch {
		s.takenBy = p
		s.takenAt = f.now()
		s.asStandby = s.by.cluster.name != "" && statusOf(statuses, s.by.cluster).Leader != s.by.name
		routine = routine && s.asStandby
	}
	if !routine {
		return nil
	}
	f.steadyRequests++
	if calledStore {
		f.note("a standby waited")
		f.t.Errorf("a request of the standby %s called the store in the steady state", batch[0].by)
	}
	return nil
}

func statusOf(statuses []ha.Status, c *cluster) ha.Status {
	for _, status := range statuses {
		if status.Cluster == c.name {
			return status
		}
	}
	return ha.Status{}
}
