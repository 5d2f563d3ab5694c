package simulation

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"
	"unsafe"

	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/adapter/ha"
	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/head"
	"github.com/promtsd/promtsd/storage/read"
	"github.com/promtsd/promtsd/storage/storagetest"
)

// holdTime is the longest that a standby's sample stays in memory while the store answers.
const holdTime = 65 * time.Second

// leaderOf returns the leader that the tables name.
func (f *fleet) leaderOf(c *cluster) *replica {
	terms, err := f.adapters[0].Elections().All(f.t.Context())
	f.must(err)
	n := slices.IndexFunc(c.replicas, func(r *replica) bool { return r.name == terms[c.name].Leader })
	require.GreaterOrEqual(f.t, n, 0, "%s has no leader", c.name)
	return c.replicas[n]
}

// elections returns who leads each cluster, and since when. So it differs after a change there and back, too.
func (f *fleet) elections() map[*cluster]string {
	terms, err := f.adapters[0].Elections().All(f.t.Context())
	f.must(err)
	elected := map[*cluster]string{}
	for _, c := range f.clusters {
		elected[c] = fmt.Sprint(terms[c.name].Leader, " since ", terms[c.name].Elected)
	}
	return elected
}

// requireSettled checks that the adapters agree on the leaders, and hold only recent samples.
func (f *fleet) requireSettled() {
	for _, c := range f.clusters {
		leader := f.leaderOf(c)
		for _, p := range f.processes {
			status := statusOf(p.tracker.Clusters(), c)
			require.Equal(f.t, leader.name, status.Leader, "the leader of %s on %s", c.name, p.name)
			require.LessOrEqual(f.t, status.Held, f.recentlyTaken(p, c), "what %s holds of %s", p.name, c.name)
		}
	}
}

func (f *fleet) recentlyTaken(p *process, c *cluster) (count int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	since := f.now() - holdTime.Milliseconds()
	for _, t := range c.targets {
		for _, s := range t.sent {
			// One that is not yet acknowledged may be in a request that waits for its other samples to be stored.
			if s.takenBy == nil || s.takenBy == p && s.takenAt >= since {
				count++
			}
		}
	}
	return count
}

// checkMemory is called with the lock held.
func (f *fleet) checkMemory(p *process, statuses []ha.Status) {
	var bytes int64
	for _, status := range statuses {
		bytes += int64(status.Held) * int64(unsafe.Sizeof(head.Entry{}))
		if status.Overflowed > 0 {
			f.overflowed[status.Cluster] = true
		}
	}
	if bytes > f.memory.Standby() {
		f.t.Errorf("%s holds %d bytes of samples, and may hold %d", p.name, bytes, f.memory.Standby())
	}
}

// checkStored compares each series with what was sent. It returns the count of the replicas' stored samples.
func (f *fleet) checkStored() (count int) {
	contents, err := storagetest.Read(f.t.Context(), f.anyAdapter().DB, read.Selector{End: format.MaxTime})
	f.must(err)
	require.Len(f.t, contents, len(f.targets), "the stored series")
	for _, t := range f.targets {
		slices.SortStableFunc(t.sent, func(a, b *scrape) int { return cmp.Compare(a.point.T, b.point.T) })
		h := history{fleet: f, target: t}
		for _, entry := range contents[t.labels.String()] {
			n := slices.IndexFunc(t.sent, func(s *scrape) bool { return storagetest.EntryOf(s.point, nil) == entry })
			require.GreaterOrEqual(f.t, n, 0, "%s holds %+v, which nobody sent", t.labels, entry)
			h.stored = append(h.stored, t.sent[n])
		}
		if t.sent[0].by.cluster.name == "" {
			h.checkNothingLost()
			continue
		}
		h.checkRising()
		h.checkGaps()
		h.checkMarkers()
		h.checkOneCopy()
		count += len(h.stored)
	}
	return count
}

// history is what is stored of one target, in order.
type history struct {
	*fleet
	target *target
	stored []*scrape
}

// fail reports a fault, with what was sent around it.
func (h history) fail(at int64, fault string) {
	stamp := func(t int64) string { return time.UnixMilli(t).UTC().Format("15:04:05.000") }
	var story strings.Builder
	for _, s := range h.target.sent {
		if max(s.point.T-at, at-s.point.T) > 3*h.target.interval {
			continue
		}
		stored := slices.Contains(h.stored, s)
		fmt.Fprintf(&story, "\n%s %s stored=%t stale=%t", stamp(s.point.T), s.by, stored, s.point.IsStaleMarker())
		if s.takenBy != nil {
			fmt.Fprintf(&story, " standby=%t on %s at %s", s.asStandby, s.takenBy.name, stamp(s.takenAt))
		}
	}
	h.t.Helper()
	h.t.Errorf("%s: %s at %s%s", fault, h.target.labels, stamp(at), story.String())
}

func (h history) values() []*scrape {
	return slices.DeleteFunc(slices.Clone(h.stored), func(s *scrape) bool { return s.point.IsStaleMarker() })
}

func (h history) checkNothingLost() {
	for _, s := range h.target.sent {
		if s.takenBy != nil && !slices.Contains(h.stored, s) {
			h.fail(s.point.T, "a lone sender's sample is lost")
		}
	}
}

func (h history) checkRising() {
	values := h.values()
	for i := 1; i < len(values); i++ {
		if math.Float64frombits(values[i].point.Bits) < math.Float64frombits(values[i-1].point.Bits) {
			h.fail(values[i].point.T, "the counter goes down")
		}
	}
}

// couldServe reports a value that an adapter acknowledged, and had no leave to lose.
func (h history) couldServe(s *scrape) bool {
	if s.takenBy == nil || s.point.IsStaleMarker() {
		return false
	}
	diedHolding := s.takenBy.killedAt != 0 && s.takenBy.killedAt-s.takenAt <= holdTime.Milliseconds()
	return !s.asStandby || !diedHolding && !h.overflowed[s.by.cluster.name]
}

// checkGaps finds gaps of more than two intervals in which some replica was up.
func (h history) checkGaps() {
	times := []int64{0}
	for _, s := range h.values() {
		times = append(times, s.point.T)
	}
	times = append(times, format.MaxTime)
	for i := 1; i < len(times); i++ {
		if times[i]-times[i-1] > 2*h.target.interval+maxJitter {
			h.checkGap(times[i-1], times[i])
		}
	}
}

// checkGap fails if one replica scraped all through a gap, or any did more than an interval from its ends.
func (h history) checkGap(from, to int64) {
	reach := h.target.interval + maxJitter
	for _, r := range h.target.sent[0].by.cluster.replicas {
		// The gap may be as long as the restart, the queue that it lost, and an interval at each end.
		short := to-from <= (blinkTime+batchDeadline).Milliseconds()+2*reach
		if short && slices.ContainsFunc(r.blinks, func(at int64) bool { return from <= at && at <= to }) {
			return
		}
	}
	upUntil := map[*replica]int64{}
	for _, s := range h.target.sent {
		at := s.point.T
		if at <= from || to <= at || !h.couldServe(s) {
			continue
		}
		if at-max(from, upUntil[s.by]) <= reach {
			upUntil[s.by] = at
		}
		if to-upUntil[s.by] <= reach || min(at-from, to-at) > reach {
			h.fail(at, "there is a gap")
			return
		}
	}
}

// checkMarkers finds stale markers for a target that another replica scraped just before and just after.
func (h history) checkMarkers() {
	reach := h.target.interval + maxJitter
	for _, marker := range h.stored {
		scrapedIn := func(from, to int64) bool {
			return slices.ContainsFunc(h.target.sent, func(s *scrape) bool {
				return s.by != marker.by && from <= s.point.T && s.point.T <= to && h.couldServe(s)
			})
		}
		at := marker.point.T
		if marker.point.IsStaleMarker() && scrapedIn(at-reach, at) && scrapedIn(at, at+reach) {
			h.fail(at, "a stale marker blanks the series")
		}
	}
}

// checkOneCopy allows a few more samples than one replica would have stored, for the seams.
func (h history) checkOneCopy() {
	slots := map[int64]bool{}
	for _, s := range h.target.sent {
		slots[s.point.T/h.target.interval] = true
	}
	allowed := len(slots) + len(slots)/20 + haFaultsPerSeed
	if len(h.stored) > allowed {
		h.t.Errorf("too many copies: %s has %d samples in %d intervals", h.target.labels, len(h.stored), len(slots))
	}
}
