package simulation

import (
	"flag"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

var haSeeds = flag.Uint64("elections", 25, "how many seeds TestElections runs")

const (
	haFaultsPerSeed = 3
	// settleTime is how long after a fault the steady state must be back.
	settleTime = 70 * time.Second
)

func TestElections(t *testing.T) {
	struck := map[string]int{}
	samples, steadyRequests := 0, 0
	for n := range *haSeeds {
		seed := *firstSeed + n
		passed := t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				f := newFleet(t, seed)
				defer f.close()
				f.run(struck)
				samples += f.checkStored()
				steadyRequests += f.steadyRequests
			})
		})
		if !passed {
			t.Errorf("again with: go test ./tests/simulation -run Elections -seed %d -elections 1 -only %q -count 20",
				seed, *onlyFaults)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(struck)) {
		t.Logf("%6d %s", struck[name], name)
	}
	t.Logf("%d stored samples and %d requests of standbys checked", samples, steadyRequests)
	require.Positive(t, steadyRequests)
}

// run strikes the seed's faults and counts them. Then it stops the replicas, and waits for what is held.
func (f *fleet) run(struck map[string]int) {
	pool := slices.DeleteFunc(haFaults(), func(fault haFault) bool { return !strings.Contains(fault.name, *onlyFaults) })
	require.NotEmpty(f.t, pool, "no fault has such a name")
	f.settle()
	for range haFaultsPerSeed {
		fault := pool[f.random.IntN(len(pool))]
		f.strike(fault, f.clusters[f.random.IntN(len(f.clusters))])
		struck[fault.name]++
	}
	f.stopSenders()
	time.Sleep(holdTime)
	for _, p := range f.processes {
		for _, status := range p.tracker.Clusters() {
			require.Zero(f.t, status.Held, "%s still holds samples of %s", p.name, status.Cluster)
		}
	}
}

// strike also checks that no leader changes without cause, least of all when a replica is back and catches up.
func (f *fleet) strike(fault haFault, c *cluster) {
	f.note("fault: %s, in %s", fault.name, c.name)
	expected := f.elections()
	unsettled := fault.strike(f, c)
	if fault.deposes {
		expected[c] = f.elections()[c]
	}
	f.settle()
	for other, elected := range f.elections() {
		if !slices.Contains(unsettled, other) {
			require.Equal(f.t, expected[other], elected, "the leader of %s has changed", other.name)
		}
	}
}

// settle waits for the steady state, and watches it for a while.
func (f *fleet) settle() {
	time.Sleep(settleTime)
	f.locked(func() { f.steady = true })
	f.sleepBetween(10*time.Second, 20*time.Second)
	f.locked(func() { f.steady = false })
	f.requireSettled()
}
