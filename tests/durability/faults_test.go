//go:build integration

package durability

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/tests/cluster"
)

var (
	faultCount = flag.Int("faults", 0, "how many faults TestFaults draws after one of each kind")
	onHDFS     = flag.Bool("hdfs", false, "runs TestFaults on HDFS, where a region server may also wake after its session")
)

const lease = 2 * time.Second

// site is three adapters on a cluster, with senders and readers that go to any
// of them, as through a load balancer.
type site struct {
	t        *testing.T
	random   *rand.Rand
	stock    cluster.Stock
	hbase    *cluster.HBase
	adapters []*cluster.Server
	streams  []*stream

	// broken ends, with the reason, when a promise is.
	broken         context.Context
	reads, refused atomic.Int64
}

type fault struct {
	name string
	// weight favours the faults that take the least time.
	weight int
	// strike causes the fault and ends it. It reports whether it took place.
	strike func(*site) bool
}

func faults() []fault {
	all := []fault{
		{"kill an adapter", 8, (*site).killAdapter},
		{"pause an adapter past its lease", 5, (*site).pauseAdapter},
		{"split a region", 5, (*site).split},
		{"move a region", 8, (*site).move},
		{"flush and compact", 3, (*site).compact},
		{"cut connections", 8, func(s *site) bool { return s.hbase.Network.Cut() > 0 }},
		{"lose replies", 2, func(s *site) bool { return s.hbase.Network.LoseReplies() > 0 }},
		{"hang connections, then deliver late", 2, (*site).hang},
		{"lose ZooKeeper", 2, (*site).loseZooKeeper},
		{"kill a region server", 2, func(s *site) bool { return s.killServer(0) }},
		{"pause a region server, then kill it", 1, func(s *site) bool { return s.killServer(7 * time.Second) }},
		{"restart all of HBase", 1, (*site).restartHBase},
	}
	if *onHDFS {
		// It is slow, but it is what a run on HDFS is for.
		all = append(all, fault{"pause a region server past its session, then resume it", 16, (*site).wakeServerLate})
	}
	return all
}

func TestFaults(t *testing.T) {
	hbase := cluster.RunHBase(t, cluster.HBaseOptions{RegionServers: 2, Proxied: true, HDFS: *onHDFS})
	s := &site{
		t:      t,
		random: rand.New(rand.NewPCG(*seed, 0)),
		hbase:  hbase,
		stock:  cluster.Stock{HBase: hbase, Table: cluster.TableName()},
	}
	for i := range 3 {
		flags := append(hbase.Flags(s.stock.Table), "--storage.lease="+lease.String(), "--storage.flush-interval=3s")
		s.adapters, s.streams = append(s.adapters, cluster.RunPromtsd(t, flags...)), append(s.streams, newStream(i, 16))
	}
	stop := s.startTraffic()
	defer stop()

	plan, pool := faults(), []fault(nil)
	for _, f := range faults() {
		pool = append(pool, slices.Repeat([]fault{f}, f.weight)...)
	}
	for range *faultCount {
		plan = append(plan, pool[s.random.IntN(len(pool))])
	}
	struck := map[string]int{}
	for i, f := range plan {
		if deadline, ok := t.Deadline(); ok && time.Until(deadline) < 150*time.Second {
			// The final checks are worth more than a few more faults.
			t.Errorf("-timeout left time for only %d of %d faults", i, len(plan))
			plan = plan[:i]
			break
		}
		s.awaitProgress()
		start := time.Now()
		for attempt := 1; !f.strike(s); attempt++ {
			require.Less(t, attempt, 100, "cannot %s", f.name)
			s.awaitProgress()
		}
		struck[f.name]++
		t.Logf("%s fault %d: %s", start.Format("15:04:05.000"), i+1, f.name)
	}
	s.awaitProgress()
	stop()

	// The first adapter dies with samples in its journal, for the others to flush.
	for _, stream := range s.streams {
		require.NoError(t, s.persist(func() error { return stream.send(t.Context(), s.adapters[0].URL) }))
	}
	s.adapters[0].Kill()
	for _, adapter := range s.adapters[1:] {
		for _, stream := range s.streams {
			stream.requireAll(t, adapter.URL)
		}
		require.NoError(t, adapter.Terminate())
	}
	require.NoError(t, s.adapters[0].Restart())
	finite, metrics := 0, []string(nil)
	for _, stream := range s.streams {
		finite += stream.requireAll(t, s.adapters[0].URL)
		for series := range metricsPerStream {
			metrics = append(metrics, stream.labels(series)[0].Value)
		}
	}
	requireCleanFsck(t, s.stock, finite, metrics...)
	for _, name := range slices.Sorted(maps.Keys(struck)) {
		t.Logf("%3d %s", struck[name], name)
	}
	t.Logf("%d faults, %d finite samples, %d reads checked, %d writes sent again",
		len(plan), finite, s.reads.Load(), s.refused.Load())
}

// startTraffic gives each stream a sender and a reader, until the function that
// it returns is called.
func (s *site) startTraffic() (stop func()) {
	var fail context.CancelCauseFunc
	s.broken, fail = context.WithCancelCause(context.Background())
	traffic, cancel := context.WithCancel(s.broken)
	var workers sync.WaitGroup
	work := func(id int, every time.Duration, request func(ctx context.Context, random *rand.Rand, url string) error) {
		random := rand.New(rand.NewPCG(*seed, uint64(100+id)))
		workers.Go(func() {
			for traffic.Err() == nil {
				// Short enough to go on to another adapter while one is paused.
				ctx, cancel := context.WithTimeout(traffic, lease)
				err := request(ctx, random, s.adapters[random.IntN(len(s.adapters))].URL)
				cancel()
				// A sender drops a batch for good on a 4xx.
				var refusal statusError
				isDropped := errors.As(err, &refusal) && refusal.status < http.StatusInternalServerError
				if errors.Is(err, errBrokenPromise) || isDropped {
					fail(err)
				}
				pause(traffic, every)
			}
		})
	}
	for i, stream := range s.streams {
		work(2*i, 50*time.Millisecond, func(ctx context.Context, _ *rand.Rand, url string) error {
			err := stream.send(ctx, url)
			if err != nil {
				s.refused.Add(1)
			}
			return err
		})
		work(2*i+1, 100*time.Millisecond, func(ctx context.Context, random *rand.Rand, url string) error {
			// Mostly the newest ticks, where flushes and corrections meet.
			last := stream.progress() + 10
			if random.IntN(4) == 0 {
				last = random.IntN(last)
			}
			_, err := stream.check(ctx, url, max(0, last-150), last)
			if err == nil {
				s.reads.Add(1)
			}
			return err
		})
	}
	return sync.OnceFunc(func() {
		cancel()
		workers.Wait()
		if err := context.Cause(s.broken); err != nil && !s.t.Failed() {
			s.t.Errorf("with -seed %d: %v", *seed, err)
		}
	})
}

// persist tries until there is no error, a promise is broken or minutes have passed.
func (s *site) persist(try func() error) error {
	deadline := time.Now().Add(3 * time.Minute)
	for {
		require.NoError(s.t, context.Cause(s.broken), "with -seed %d", *seed)
		if err := try(); err == nil || time.Now().After(deadline) {
			return err
		}
		pause(s.broken, 50*time.Millisecond)
	}
}

// awaitProgress waits until every stream has been acknowledged anew and reads
// work, with no help from anyone.
func (s *site) awaitProgress() {
	reads := s.reads.Load()
	var targets []int
	for _, stream := range s.streams {
		targets = append(targets, stream.progress()+3+s.random.IntN(8))
	}
	require.NoError(s.t, s.persist(func() error {
		// A starved machine can cost a JVM its session, and it then exits.
		if slices.ContainsFunc(s.hbase.Processes(), func(p *cluster.Process) bool { return !p.Running() }) {
			s.revive()
		}
		for i, stream := range s.streams {
			if stream.progress() < targets[i] || s.reads.Load() == reads {
				return fmt.Errorf("stream %d or the readers did not recover", i)
			}
		}
		return nil
	}))
}

func (s *site) revive() { require.NoError(s.t, s.hbase.Revive()) }

func (s *site) sleep(minLength, maxLength time.Duration) {
	pause(s.broken, minLength+time.Duration(s.random.Int64N(int64(maxLength-minLength)+1)))
}

func (s *site) killAdapter() bool {
	adapter := s.adapters[s.random.IntN(len(s.adapters))]
	adapter.Kill()
	s.sleep(0, lease)
	require.NoError(s.t, s.persist(adapter.Restart))
	return true
}

func (s *site) pauseAdapter() bool {
	adapter := s.adapters[s.random.IntN(len(s.adapters))]
	require.NoError(s.t, adapter.Pause())
	s.sleep(3*lease/2, 3*lease)
	require.NoError(s.t, adapter.Resume())
	return true
}

// anyRegion returns an open region of one of the tables.
func (s *site) anyRegion() (table string, region cluster.Region, ok bool) {
	table = s.stock.Table + []string{"", "", "-uid", "-extra", "-index", "-journal", "-journal"}[s.random.IntN(7)]
	draw := s.random.Uint32()
	regions, err := s.hbase.Regions(table)
	if err != nil || len(regions) == 0 {
		return "", region, false
	}
	region = regions[int(draw)%len(regions)]
	return table, region, region.Server >= 0
}

func (s *site) move() bool {
	_, region, ok := s.anyRegion()
	return ok && s.hbase.Move(region, 1-region.Server) == nil
}

// split cuts a region at a row that it holds.
func (s *site) split() bool {
	table, region, ok := s.anyRegion()
	if !ok {
		return false
	}
	keys, err := s.hbase.Keys(table, region)
	if err != nil || len(keys) == 0 {
		return false
	}
	key := keys[len(keys)/2]
	return !bytes.Equal(key, region.Start) && s.hbase.Split(region, key) == nil
}

// compact drops delete markers, which is when a late write would show.
func (s *site) compact() bool {
	table, region, ok := s.anyRegion()
	return ok && s.hbase.Flush(table) == nil && s.hbase.Compact(region) == nil
}

// hang holds requests back until their senders have given up and gone on.
func (s *site) hang() bool {
	hung := s.hbase.Network.Hang()
	s.awaitProgress()
	s.hbase.Network.Release()
	return hung > 0
}

func (s *site) loseZooKeeper() bool {
	s.hbase.ZooKeeper.Kill()
	s.hbase.Network.Cut() // The adapters then look for their regions again.
	s.sleep(time.Second, 3*time.Second)
	s.revive()
	return true
}

func (s *site) killServer(mute time.Duration) bool {
	server := s.hbase.RegionServers[s.random.IntN(len(s.hbase.RegionServers))]
	require.NoError(s.t, server.Pause())
	s.sleep(mute, mute)
	server.Kill()
	s.revive()
	return true
}

// wakeServerLate resumes a server that the master has given up. It finds requests
// in its sockets, and serves them until it learns that its regions are another's.
func (s *site) wakeServerLate() bool {
	server := s.hbase.RegionServers[s.random.IntN(len(s.hbase.RegionServers))]
	aborts := func() int { return strings.Count(server.Logs(), "ABORTING region server") }
	before := aborts()
	require.NoError(s.t, server.Pause())
	// It wakes during the recovery of its log, or after it.
	s.sleep(7*time.Second, 16*time.Second)
	require.NoError(s.t, server.Resume())
	for deadline := time.Now().Add(20 * time.Second); aborts() == before && time.Now().Before(deadline); {
		time.Sleep(20 * time.Millisecond)
	}
	if aborts() == before {
		return false // Its session has survived.
	}
	s.sleep(time.Second, 3*time.Second)
	server.Kill() // An abort can take minutes.
	s.revive()
	return true
}

func (s *site) restartHBase() bool {
	s.hbase.Kill()
	s.revive()
	return true
}
