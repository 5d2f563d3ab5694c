package simulation

import (
	"slices"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/storage/format"
)

// blinkTime is the longest restart of a leader that may go unnoticed, so that nothing fills its gap.
const blinkTime = 2*batchDeadline + time.Second

// failoverTime is long enough for any standby to take over.
const failoverTime = time.Minute

type haFault struct {
	name string
	// deposes says that another replica leads the cluster by the time that the fault ends.
	deposes bool
	// strike causes the fault and ends it. It returns the clusters whose leader may yet change.
	strike func(*fleet, *cluster) (unsettled []*cluster)
}

func haFaults() []haFault {
	return []haFault{
		{"restart the leader quickly", false, (*fleet).restartLeaderQuickly},
		{"restart the leader slowly", true, (*fleet).restartLeaderSlowly},
		{"kill a standby", false, (*fleet).killStandby},
		{"cut the leader off briefly", false, (*fleet).cutLeaderBriefly},
		{"cut the leader off for long", true, (*fleet).cutLeaderForLong},
		{"cut a standby off", false, (*fleet).cutStandby},
		{"backfill", false, (*fleet).backfill},
		{"take the store away", false, (*fleet).takeStoreAway},
		{"fail writes in a failover", true, (*fleet).failWritesInFailover},
		{"kill an adapter", false, (*fleet).killAdapterAlone},
		{"kill an adapter in a failover", true, (*fleet).killAdapterInFailover},
		{"step a clock", false, (*fleet).stepClock},
		{"flush in a failover", true, (*fleet).flushInFailover},
	}
}

func (f *fleet) sleepBetween(least, most time.Duration) {
	time.Sleep(least)
	f.sleepUpTo(most - least)
}

func (f *fleet) anyStandby(c *cluster) *replica {
	leader := f.leaderOf(c)
	standbys := slices.DeleteFunc(slices.Clone(c.replicas), func(r *replica) bool { return r == leader })
	return standbys[f.random.IntN(len(standbys))]
}

func (f *fleet) restartLeaderQuickly(c *cluster) []*cluster {
	leader := f.leaderOf(c)
	f.killReplica(leader)
	killedAt := f.now()
	f.sleepBetween(time.Second, 40*time.Second)
	if f.now()-killedAt < blinkTime.Milliseconds() {
		leader.blinks = append(leader.blinks, killedAt)
	}
	f.startReplica(leader)
	return []*cluster{c}
}

// failOver kills the leader, does something meanwhile, and starts it again once another must have taken over.
func (f *fleet) failOver(c *cluster, meanwhile func()) {
	leader := f.leaderOf(c)
	f.killReplica(leader)
	meanwhile()
	f.sleepBetween(failoverTime, 2*failoverTime)
	require.NotEqual(f.t, leader.name, f.leaderOf(c).name, "a dead replica leads %s", c.name)
	f.startReplica(leader)
}

func (f *fleet) restartLeaderSlowly(c *cluster) []*cluster {
	f.failOver(c, func() {})
	return nil
}

func (f *fleet) killStandby(c *cluster) []*cluster {
	standby := f.anyStandby(c)
	f.killReplica(standby)
	f.sleepUpTo(time.Minute)
	f.startReplica(standby)
	return nil
}

// cutReplica keeps a replica from the adapters, and from a share of its targets, for a while.
func (f *fleet) cutReplica(r *replica, lostTargets float64, least, most time.Duration) {
	f.note("%s is cut off", r)
	f.change(r, func() {
		r.cut = true
		for _, loop := range r.loops {
			loop.unreachable = f.dice.Float64() < lostTargets
		}
	})
	f.sleepBetween(least, most)
	f.note("%s is back", r)
	f.change(r, func() {
		r.cut = false
		for _, loop := range r.loops {
			loop.unreachable = false
		}
	})
}

// cutLeaderBriefly fails no scrape, since a leader that stays one is believed when it says that a target is down.
func (f *fleet) cutLeaderBriefly(c *cluster) []*cluster {
	f.cutReplica(f.leaderOf(c), 0, time.Second, failoverTime)
	return []*cluster{c}
}

func (f *fleet) cutLeaderForLong(c *cluster) []*cluster {
	leader := f.leaderOf(c)
	f.cutReplica(leader, 0.5, failoverTime, 5*time.Minute)
	require.NotEqual(f.t, leader.name, f.leaderOf(c).name, "a silent replica leads %s", c.name)
	return nil
}

func (f *fleet) cutStandby(c *cluster) []*cluster {
	f.cutReplica(f.anyStandby(c), 0.5, time.Second, 3*time.Minute)
	return nil
}

// backfill has each replica in turn send the same two minutes of some hours ago.
func (f *fleet) backfill(c *cluster) []*cluster {
	f.backfills++
	start := f.now() - int64(f.backfills)*2*format.Hour
	for _, n := range f.random.Perm(len(c.replicas)) {
		var batch []*scrape
		for _, t := range c.targets {
			for at := start + f.random.Int64N(t.interval); at < start+120_000; at += t.interval {
				point := format.FloatPoint(at, float64(at+f.random.Int64N(maxReadLag)))
				batch = append(batch, &scrape{target: t, by: c.replicas[n], point: point})
			}
		}
		f.must(f.send(batch))
	}
	return nil
}

func (f *fleet) takeStoreAway(*cluster) []*cluster {
	for _, a := range f.adapters {
		a.link.setDown(true)
	}
	f.sleepUpTo(2 * time.Minute)
	f.note("the store is back")
	for _, a := range f.adapters {
		a.link.setDown(false)
	}
	return f.clusters
}

// failWritesInFailover fails writes one after another. Some land all the same, at once or late.
func (f *fleet) failWritesInFailover(c *cluster) []*cluster {
	f.failOver(c, func() {
		for range 10 {
			a := f.anyAdapter()
			land := f.delayCall(a, isWrite)
			// The embedded store has no write that lands after it has failed.
			if f.form == embeddedStore || f.random.IntN(2) == 0 {
				a.link.setTrap(&trap{isWrite, func(call) error { return errLink }})
			}
			f.sleepBetween(2*time.Second, 6*time.Second)
			land()
		}
	})
	return nil
}

// replaceAdapter kills one, and starts it again within ten seconds.
func (f *fleet) replaceAdapter() {
	n := f.random.IntN(len(f.adapters))
	a, p := f.adapters[n], f.processes[n]
	f.note("%s is killed", a.name)
	f.locked(func() { p.killedAt = f.now() })
	a.kill()
	p.stop()
	f.sleepUpTo(10 * time.Second)
	f.start(a)
	next := f.newProcess(a)
	f.locked(func() { f.processes[n] = next })
}

func (f *fleet) killAdapterAlone(*cluster) []*cluster {
	f.replaceAdapter()
	return nil
}

func (f *fleet) killAdapterInFailover(c *cluster) []*cluster {
	f.failOver(c, func() {
		f.sleepUpTo(failoverTime)
		f.replaceAdapter()
	})
	return nil
}

// stepClock may stop an adapter's writes, which is an outage for the senders that meet it.
func (f *fleet) stepClock(*cluster) []*cluster {
	a := f.anyAdapter()
	a.clock.set(f.wrongOffset())
	f.sleepUpTo(time.Minute)
	f.note("the clock is right")
	a.clock.set(0)
	return f.clusters
}

func (f *fleet) flushInFailover(c *cluster) []*cluster {
	f.failOver(c, func() {
		for range 3 {
			f.sleepUpTo(20 * time.Second)
			f.flush(f.anyAdapter())
		}
	})
	return nil
}
