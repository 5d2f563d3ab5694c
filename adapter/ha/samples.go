package ha

import (
	"math"
	"sync"
	"time"
	"unsafe"

	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/head"
	"github.com/promtsd/promtsd/storage/journal"
)

// samples is points that one replica has sent.
type samples struct {
	replica          string
	entries          []head.Entry
	blobs            format.Run
	blobBytes        int
	earliest, newest int64

	// heldAt is when a standby's samples arrived, and leaderWasAt the leader's newest time then.
	heldAt      time.Time
	leaderWasAt int64
}

var samplesPool = sync.Pool{New: func() any { return new(samples) }}

func newSamples(replica string) *samples {
	s := samplesPool.Get().(*samples)
	s.replica = replica
	s.earliest = math.MaxInt64
	s.newest = -1
	return s
}

// recycle gives the memory to later requests, unless there is much more of it than they will need.
func (s *samples) recycle() {
	const maxPooledBytes = 1 << 20
	if s.size() > maxPooledBytes {
		return
	}
	clear(s.entries)
	s.entries = s.entries[:0]
	s.blobs.Reset()
	s.blobBytes = 0
	samplesPool.Put(s)
}

func (s *samples) size() int64 {
	return int64(int(unsafe.Sizeof(*s)) + cap(s.entries)*int(unsafe.Sizeof(head.Entry{})) + s.blobBytes)
}

func (s *samples) add(series head.Series, p format.Point, blob []byte) {
	s.entries = append(s.entries, head.Entry{Series: series, Point: s.blobs.Adopt(p, blob)})
	s.blobBytes += len(blob)
	s.earliest = min(s.earliest, p.T)
	s.newest = max(s.newest, p.T)
}

func (s *samples) addFrom(other *samples, e head.Entry) {
	s.add(e.Series, e.Point, other.blobs.BlobOf(e.Point))
}

func (s *samples) appendTo(batch *journal.Batch, e head.Entry) {
	batch.Add(e.Series, e.Point, s.blobs.BlobOf(e.Point))
}

// firstAfter returns the earliest time after t, or the highest int64.
func (s *samples) firstAfter(t int64) int64 {
	switch {
	case s.earliest > t:
		return s.earliest
	case s.newest <= t:
		return math.MaxInt64
	}
	first := s.newest
	for i := range s.entries {
		if at := s.entries[i].Point.T; at > t {
			first = min(first, at)
		}
	}
	return first
}

// moveBefore moves the points before t to other samples.
func (s *samples) moveBefore(t int64, to *samples) {
	if s.earliest >= t {
		return
	}
	kept := s.entries[:0]
	s.earliest = math.MaxInt64
	for _, e := range s.entries {
		if e.Point.T < t {
			to.addFrom(s, e)
			continue
		}
		kept = append(kept, e)
		s.earliest = min(s.earliest, e.Point.T)
	}
	clear(s.entries[len(kept):])
	s.entries = kept
}
