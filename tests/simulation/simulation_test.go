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
)

var (
	faultCount = flag.Int("faults", 1500, "how many faults TestSimulation strikes, over as many seeds as that takes")
	firstSeed  = flag.Uint64("seed", 1, "the first seed")
	onlyFaults = flag.String("only", "", "strike only the faults whose names hold this text")
)

const faultsPerSeed = 25

func TestSimulation(t *testing.T) {
	forms := []form{ownTables, ownTables, sharedTables, sharedTables, embeddedStore}
	retentions := []time.Duration{0, 3 * day, 3 * day}
	struck, reads := map[string]int{}, 0
	for n := range uint64(max(1, *faultCount/faultsPerSeed)) {
		seed := *firstSeed + n
		passed := t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := newSite(t, seed, forms[seed%5], retentions[seed%3])
				defer s.close()
				s.run(struck)
				reads += s.reads
			})
		})
		if !passed {
			t.Fatalf("again with: go test ./tests/simulation -seed %d -faults %d -only %q -count 20",
				seed, faultsPerSeed, *onlyFaults)
		}
	}
	total := 0
	for _, name := range slices.Sorted(maps.Keys(struck)) {
		t.Logf("%6d %s", struck[name], name)
		total += struck[name]
	}
	t.Logf("%d faults, %d reads checked", total, reads)
}

// run strikes the seed's faults, with ordinary work between them, and counts them.
func (s *site) run(struck map[string]int) {
	pool := slices.DeleteFunc(faults(), func(f fault) bool {
		return !strings.Contains(f.name, *onlyFaults) || !slices.Contains(f.forms, s.form)
	})
	for n := 0; n < faultsPerSeed && len(pool) > 0; n++ {
		for range s.random.IntN(5) {
			s.work()
		}
		f := pool[s.random.IntN(len(pool))]
		s.note("fault: %s", f.name)
		f.strike(s)
		struck[f.name]++
		s.read(s.anyAdapter())
	}
	s.requireRecovery()
}
