package ha

import (
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/promtsd/promtsd/storage/election"
)

// maxReleased bounds the samples that one read of storage decides on.
const maxReleased = 100_000

// cluster is one cluster's term as this adapter knows it, and what it holds of the standbys' samples.
type cluster struct {
	name string
	// bidding is held while the tables are asked to change the term.
	bidding *semaphore.Weighted
	// deduplicated counts the samples that were not stored since another replica's were.
	// overflowed counts those that were given up before that was certain.
	deduplicated, overflowed atomic.Int64
	// allBytes is the tracker's count of held bytes.
	allBytes *atomic.Int64

	mu       sync.Mutex
	term     election.Term
	held     []*samples // the oldest first
	bytes    int64
	lastUsed time.Time
}

func newCluster(name string, allBytes *atomic.Int64) *cluster {
	return &cluster{name: name, bidding: semaphore.NewWeighted(1), allBytes: allBytes, lastUsed: time.Now()}
}

func (c *cluster) currentTerm() election.Term {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.lastUsed = time.Now()
	return c.term
}

// adopt takes a stored term, unless it knows a later one. Newest rises with every change, but
// starts again for a cluster that was idle.
func (c *cluster) adopt(term election.Term) (before election.Term, adopted bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	before = c.term
	wasIdle := term.Changed-before.Changed > election.IdleLife.Milliseconds()
	if term.Newest <= before.Newest && !wasIdle {
		return before, false
	}
	c.term = term
	return before, true
}

// retire reports a cluster that may be forgotten, if the tables have no term for it.
func (c *cluster) retire() bool {
	// A new cluster gets its term at once, unless the guard refuses its series.
	const grace = time.Minute
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.held) == 0 && time.Since(c.lastUsed) > grace
}

func (c *cluster) size() int64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.bytes
}

func (c *cluster) firstHeldAfter(replica string, t int64) int64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	first := int64(math.MaxInt64)
	for _, s := range c.held {
		if s.replica == replica {
			first = min(first, s.firstAfter(t))
		}
	}
	return first
}

func (c *cluster) hold(s *samples, timeout int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	s.heldAt = time.Now()
	s.leaderWasAt = c.term.Newest
	c.held = append(c.held, s)
	c.count(s.size())
	c.dropCovered(timeout)
}

// dropOldest reports whether anything was held.
func (c *cluster) dropOldest() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.held) == 0 {
		return false
	}
	c.drop(c.held[0], &c.overflowed)
	c.held = slices.Delete(c.held, 0, 1)
	return true
}

// takeReleased returns held samples of one replica that no leader vouches for, or nil if there are none.
func (c *cluster) takeReleased(timeout int64) *samples {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.dropCovered(timeout)
	var released *samples
	c.held = slices.DeleteFunc(c.held, func(s *samples) bool {
		before := c.releasedBefore(s, timeout)
		if s.earliest >= before {
			return false
		}
		if released == nil {
			released = newSamples(s.replica)
		}
		if released.replica != s.replica || len(released.entries) >= maxReleased {
			return false
		}
		s.moveBefore(before, released)
		if len(s.entries) > 0 {
			return false
		}
		c.count(-s.size())
		s.recycle()
		return true
	})
	return released
}

// putBack holds released samples again, after they could not be stored. They are due at once.
func (c *cluster) putBack(s *samples) {
	c.mu.Lock()
	defer c.mu.Unlock()
	s.heldAt = time.Time{}
	s.leaderWasAt = math.MaxInt64 / 2 // No leader covers them.
	c.held = slices.Insert(c.held, 0, s)
	c.count(s.size())
}

// waitAnew is for when the store fails. That silences the leader too, which will then catch up.
func (c *cluster) waitAnew() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, s := range c.held {
		if !s.heldAt.IsZero() {
			s.heldAt = time.Now()
		}
	}
}

// The methods below are called with the lock held.

// releasedBefore returns the time before which held samples need wait no longer.
func (c *cluster) releasedBefore(s *samples, timeout int64) int64 {
	nowLeads := s.replica == c.term.Leader
	// If every replica has stopped, the leader will never pass the samples, nor a standby replace it.
	waitedInVain := time.Since(s.heldAt).Milliseconds() > 2*c.term.Patience(timeout)
	if nowLeads || waitedInVain {
		return math.MaxInt64
	}
	return c.term.SettledBefore(timeout)
}

// covers reports samples whose copies the leader has surely sent.
//
// A leader's shards do not keep in step, and some series have times of their own, far behind the
// rest. If the leader died just after its newest time had passed the samples, theirs could be
// missing. So it must have gone on for a timeout since, and since they arrived.
func (c *cluster) covers(s *samples, timeout int64) bool {
	sentMeanwhile := s.replica != c.term.Leader && c.term.From <= s.earliest
	return sentMeanwhile && c.term.Newest >= max(s.newest, s.leaderWasAt)+timeout
}

func (c *cluster) dropCovered(timeout int64) {
	c.held = slices.DeleteFunc(c.held, func(s *samples) bool {
		covered := c.covers(s, timeout)
		if covered {
			c.drop(s, &c.deduplicated)
		}
		return covered
	})
}

func (c *cluster) drop(s *samples, counter *atomic.Int64) {
	counter.Add(int64(len(s.entries)))
	c.count(-s.size())
	s.recycle()
}

func (c *cluster) count(bytes int64) {
	c.bytes += bytes
	c.allBytes.Add(bytes)
}
