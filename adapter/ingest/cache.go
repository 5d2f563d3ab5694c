package ingest

import (
	"hash/maphash"
	"sync"

	"github.com/promtsd/promtsd/storage"
	"github.com/promtsd/promtsd/storage/format"
)

const (
	keyChunkBytes = 1 << 20
	// The cache is emptied when it holds this many more than twice the series in use.
	spareEntries = 100_000
	// Dropped series are in no count, so they have a bound of their own.
	mostDropped = 1 << 20
)

// cache maps a series' wire bytes to the guard's verdict for one hour. A hit
// compares the whole key, so two series never merge.
//
// Entries lie in the order of their first arrival. Senders repeat that order,
// so the entry after the last hit is tried first, with no hashing and no jump in
// memory. Keys share large chunks, to keep the collector's work small.
type cache struct {
	seed maphash.Seed

	mu      sync.RWMutex
	epoch   uint64
	places  map[uint64]int32 // by hash
	entries []cached
	chunk   []byte
	dropped int
}

type cached struct {
	key string
	// series is nil if relabelling drops it.
	series  *storage.Series
	hour    int32
	dialect uint32
}

func newCache() *cache { return &cache{seed: maphash.MakeSeed(), places: map[uint64]int32{}} }

func (c *cache) hash(dialect uint32, key string) uint64 {
	return maphash.String(c.seed, key) + uint64(dialect)
}

// find sets the series of the request's known entries, and appends the others' numbers to misses.
func (c *cache) find(r *Request, epoch uint64, misses []int) []int {
	c.mu.RLock()
	defer c.mu.RUnlock()
	known, dialect := c.entries, r.dialect.id
	if c.epoch != epoch {
		known = nil
	}
	next := 0
	for i := range r.entries {
		e := &r.entries[i]
		if e.refusal != nil {
			continue
		}
		place, found := next, next < len(known) && known[next].key == e.key && known[next].dialect == dialect
		if !found && len(known) > 0 {
			at, ok := c.places[c.hash(dialect, e.key)]
			place, found = int(at), ok && known[at].key == e.key && known[at].dialect == dialect
		}
		if found {
			next = place + 1
			if hit := &known[place]; hit.series == nil || int64(hit.hour) == r.run.Points[i].T/format.Hour {
				e.series = hit.series
				continue
			}
		}
		misses = append(misses, i)
	}
	return misses
}

// remember stores verdicts reached in an epoch. inUse is the number of series in use.
func (c *cache) remember(verdicts []cached, epoch uint64, inUse int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if epoch < c.epoch {
		return
	}
	// Emptying costs one miss for each live series, once as many have ended.
	if epoch > c.epoch || len(c.entries)-c.dropped > 2*inUse+spareEntries {
		c.epoch, c.places, c.entries, c.chunk, c.dropped = epoch, map[uint64]int32{}, nil, nil, 0
	}
	for _, v := range verdicts {
		hash := c.hash(v.dialect, v.key)
		if at, ok := c.places[hash]; ok && c.entries[at].key == v.key && c.entries[at].dialect == v.dialect {
			c.entries[at].series, c.entries[at].hour = v.series, v.hour
			continue
		}
		if v.series == nil {
			if c.dropped >= mostDropped {
				continue
			}
			c.dropped++
		}
		if cap(c.chunk)-len(c.chunk) < len(v.key) {
			c.chunk = make([]byte, 0, max(len(v.key), min(2*cap(c.chunk), keyChunkBytes), 4<<10))
		}
		c.chunk = append(c.chunk, v.key...)
		v.key = borrow(c.chunk[len(c.chunk)-len(v.key):])
		c.places[hash], c.entries = int32(len(c.entries)), append(c.entries, v)
	}
}
