// Package ha stores one copy of what the replicas of a Prometheus all send.
//
// One replica of each cluster leads, as package election says, and its samples are stored.
// A standby's are answered at once and held in memory until the leader is well past
// them. Where no leader vouches for a time, as around a failover, any replica's sample
// is stored if its series has none near it. So a failover leaves no gap, and no two
// samples so close together that they could be out of order.
//
// A Tracker is safe for concurrent use. A Sorter belongs to one goroutine.
package ha

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
	"unicode/utf8"
	"unique"

	"github.com/promtsd/promtsd/adapter/guard"
	"github.com/promtsd/promtsd/internal/labelset"
	"github.com/promtsd/promtsd/internal/memlimit"
	"github.com/promtsd/promtsd/storage/election"
	"github.com/promtsd/promtsd/storage/journal"
	"github.com/promtsd/promtsd/storage/read"
	"github.com/promtsd/promtsd/storage/table"
)

// Storage is what a tracker needs of a database.
type Storage interface {
	Append(batch *journal.Batch) error
	Select(ctx context.Context, selector read.Selector) (*read.Selection, error)
	Elections() *election.Store
	Memory() memlimit.Limit
}

// Options is what a tracker works with.
type Options struct {
	DB Storage
	// Config returns the settings in force.
	Config func() Config
	Logger *slog.Logger
}

const (
	// busyPoll is how often the terms are read while this adapter holds samples, and idlePoll how often otherwise.
	busyPoll = time.Second
	idlePoll = 10 * time.Second
)

// Tracker knows the clusters, and holds their standbys' samples.
type Tracker struct {
	options   Options
	heldBytes atomic.Int64
	// termChanged wakes the background work.
	termChanged chan struct{}

	mu       sync.Mutex
	clusters map[string]*cluster
	// epoch counts the changes of the settings, and epochConfig is the last that were seen.
	epoch       uint64
	epochConfig Config
}

// NewTracker returns a tracker. It releases nothing that it holds until Run is called.
func NewTracker(options Options) *Tracker {
	return &Tracker{
		options: options, termChanged: make(chan struct{}, 1), clusters: map[string]*cluster{}, epochConfig: options.Config(),
	}
}

// Epoch rises whenever what Identify has said may no longer hold.
func (t *Tracker) Epoch() uint64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	if config := t.Config(); config != t.epochConfig {
		t.epochConfig = config
		t.epoch++
	}
	return t.epoch
}

// Config returns the settings in force.
func (t *Tracker) Config() Config { return t.options.Config() }

// Replica is one sender of a cluster. It is small and cheap to compare. The zero Replica is none.
type Replica struct{ names unique.Handle[replicaNames] }

type replicaNames struct{ cluster, replica string }

// IsZero reports that r stands for no replica.
func (r Replica) IsZero() bool { return r == Replica{} }

// Identify returns the replica that has sent a series, if any, and takes its label out of
// the set, in place. It refuses a series that would be one cluster too many.
func (t *Tracker) Identify(series labelset.Set) (labelset.Set, Replica, *guard.Refusal) {
	config := t.Config()
	replicaAt := slices.IndexFunc(series, func(l *labelset.Label) bool { return l.Name == config.ReplicaLabel })
	if replicaAt < 0 || config.ReplicaLabel == "" {
		return series, Replica{}, nil
	}
	clusterAt := slices.IndexFunc(series, func(l *labelset.Label) bool { return l.Name == config.ClusterLabel })
	if clusterAt < 0 {
		return series, Replica{}, nil
	}
	names := replicaNames{cluster: series[clusterAt].Value, replica: series[replicaAt].Value}
	for _, name := range []string{names.cluster, names.replica} {
		if len(name) > maxNameBytes || !utf8.ValidString(name) {
			fault := fmt.Sprintf("the labels %s and %s must be UTF-8 of at most %d bytes",
				config.ClusterLabel, config.ReplicaLabel, maxNameBytes)
			return series, Replica{}, guard.RefuseSeries(guard.InvalidLabels, series, fault)
		}
	}
	if t.cluster(names.cluster, config.MaxClusters) == nil {
		fault := fmt.Sprintf("its cluster would be one more than the %d that ha.max_clusters allows", config.MaxClusters)
		return series, Replica{}, guard.RefuseSeries(guard.MaxClusters, series, fault)
	}
	return slices.Delete(series, replicaAt, replicaAt+1), Replica{unique.Make(names)}, nil
}

// cluster returns one by its name. It returns nil if that is new, and limit are known already.
func (t *Tracker) cluster(name string, limit int) *cluster {
	t.mu.Lock()
	defer t.mu.Unlock()
	c := t.clusters[name]
	if c == nil && len(t.clusters) < limit {
		c = newCluster(strings.Clone(name), &t.heldBytes)
		t.clusters[c.name] = c
	}
	return c
}

// admittedCluster is cluster for one that was within the limit when it came.
func (t *Tracker) admittedCluster(name string) *cluster { return t.cluster(name, math.MaxInt) }

func (t *Tracker) allClusters() []*cluster {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Collect(maps.Values(t.clusters))
}

// termFor returns the term that holds once a replica's samples have had their say.
func (t *Tracker) termFor(ctx context.Context, c *cluster, sent *samples) (election.Term, error) {
	bid := election.Bid{
		Replica:    sent.replica,
		Newest:     sent.newest,
		FirstAfter: func(after int64) int64 { return min(sent.firstAfter(after), c.firstHeldAfter(sent.replica, after)) },
		Timeout:    t.Config().FailoverTimeout.Milliseconds(),
	}
	if term := c.currentTerm(); !term.ChangedBy(bid) {
		return term, nil
	}
	// A replica's shards all arrive at once, and the first that asks the tables does so for all.
	if err := c.bidding.Acquire(ctx, 1); err != nil {
		return election.Term{}, err
	}
	defer c.bidding.Release(1)
	if term := c.currentTerm(); !term.ChangedBy(bid) {
		return term, nil
	}
	term, err := t.options.DB.Elections().Offer(ctx, c.name, bid)
	if err != nil {
		return election.Term{}, err
	}
	t.adopt(c, term)
	return term, nil
}

func (t *Tracker) adopt(c *cluster, term election.Term) {
	before, adopted := c.adopt(term)
	if !adopted || before.Leader == "" {
		return
	}
	if before.Leader != term.Leader {
		t.options.Logger.Info("Another replica is elected", "cluster", c.name, "replica", term.Leader, "before", before.Leader)
	}
	if before.From != term.From {
		select {
		case t.termChanged <- struct{}{}:
		default:
		}
	}
}

// hold keeps a standby's samples. Past the limit, the cluster that holds most gives up its oldest.
func (t *Tracker) hold(c *cluster, sent *samples) {
	c.hold(sent, t.Config().FailoverTimeout.Milliseconds())
	for t.heldBytes.Load() > t.options.DB.Memory().Standby() {
		largest := slices.MaxFunc(t.allClusters(), func(a, b *cluster) int { return cmp.Compare(a.size(), b.size()) })
		if dropped := largest.dropOldest(); !dropped {
			return
		}
	}
}

// Run keeps up with the elections until ctx ends. What is still held then is given up.
func (t *Tracker) Run(ctx context.Context) {
	ticker := time.NewTicker(busyPoll)
	defer ticker.Stop()
	var readAt time.Time
	failing := false
	for ctx.Err() == nil {
		if t.heldBytes.Load() > 0 || time.Since(readAt) >= idlePoll {
			readAt = time.Now()
			err := table.InStep(ctx, t.catchUp)
			// A store that fails is logged where that is found out, so once is enough here.
			if err != nil && !failing && ctx.Err() == nil {
				t.options.Logger.Warn("Keeping up with HA elections failed, and will be tried again", "err", err)
			}
			failing = err != nil
		}
		select {
		case <-ticker.C:
		case <-t.termChanged:
		case <-ctx.Done():
		}
	}
}

// catchUp learns the terms that other adapters have stored, and releases what they leave to the standbys.
func (t *Tracker) catchUp(ctx context.Context) error {
	terms, err := t.options.DB.Elections().All(ctx)
	if err != nil {
		for _, c := range t.allClusters() {
			c.waitAnew()
		}
		return err
	}
	for name, term := range terms {
		t.adopt(t.admittedCluster(name), term)
	}
	var failures []error
	for _, c := range t.allClusters() {
		failures = append(failures, t.release(ctx, c))
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	maps.DeleteFunc(t.clusters, func(name string, c *cluster) bool { return terms[name].Leader == "" && c.retire() })
	return errors.Join(failures...)
}

// release stores what it can of the held samples that no leader vouches for.
func (t *Tracker) release(ctx context.Context, c *cluster) error {
	timeout := t.Config().FailoverTimeout.Milliseconds()
	for {
		released := c.takeReleased(timeout)
		if released == nil {
			return nil
		}
		if err := t.storeReleased(ctx, c, released); err != nil {
			c.putBack(released)
			return err
		}
	}
}

func (t *Tracker) storeReleased(ctx context.Context, c *cluster, released *samples) error {
	term := c.currentTerm()
	waitedInVain := released.replica != term.Leader && released.newest >= term.From
	if waitedInVain {
		term, err := t.options.DB.Elections().Disown(ctx, c.name, released.newest)
		if err != nil {
			return err
		}
		t.adopt(c, term)
	}
	return t.fillGaps(ctx, c, released)
}
