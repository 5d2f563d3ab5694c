package ingest

import (
	"hash/maphash"
	"sync"

	"github.com/promtsd/promtsd/storage"
	"github.com/promtsd/promtsd/storage/dense"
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
	places  dense.Index
	entries dense.List[cached]
	chunk   []byte
	dropped int
}

type cached struct {
	key string
	// series is zero if relabelling drops it.
	series  storage.Series
	hour    int32
	dialect uint32
}

func newCache() *cache { return &cache{seed: maphash.MakeSeed()} }

func (c *cache) hash(key string) uint32 { return uint32(maphash.String(c.seed, key)) }

func (e *cached) names(key string, dialect uint32) bool { return e.key == key && e.dialect == dialect }

// lookUp returns nil if the key is not there.
func (c *cache) lookUp(hash uint32, key string, dialect uint32) (*cached, uint32) {
	for place := range c.places.Find(hash) {
		if e := c.entries.At(*place); e.names(key, dialect) {
			return e, *place
		}
	}
	return nil, 0
}

// find sets the series of the request's known entries, and appends the others' numbers to misses.
func (c *cache) find(r *Request, epoch uint64, misses []int) []int {
	c.mu.RLock()
	defer c.mu.RUnlock()
	dialect, place := r.dialect.id, uint32(0)
	for i := range r.entries {
		e := &r.entries[i]
		if e.refusal != nil {
			continue
		}
		var hit *cached
		if place++; place < c.entries.Len() {
			hit = c.entries.At(place)
		}
		if hit == nil || !hit.names(e.key, dialect) {
			hit, place = c.lookUp(c.hash(e.key), e.key, dialect)
		}
		if hit != nil && c.epoch == epoch && (hit.series.IsZero() || int64(hit.hour) == r.run.Points[i].T/format.Hour) {
			e.series = hit.series
		} else {
			misses = append(misses, i)
		}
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
	if epoch > c.epoch || c.places.Len()-c.dropped > 2*inUse+spareEntries {
		c.epoch, c.places, c.entries, c.chunk, c.dropped = epoch, dense.Index{}, dense.List[cached]{}, nil, 0
	}
	for _, v := range verdicts {
		hash := c.hash(v.key)
		if known, _ := c.lookUp(hash, v.key, v.dialect); known != nil {
			known.series, known.hour = v.series, v.hour
			continue
		}
		if v.series.IsZero() {
			if c.dropped >= mostDropped {
				continue
			}
			c.dropped++
		}
		if cap(c.chunk)-len(c.chunk) < len(v.key) {
			c.chunk = make([]byte, 0, max(len(v.key), min(2*cap(c.chunk), keyChunkBytes), 4<<10))
		}
		c.chunk = append(c.chunk, v.key...)
		v.key = Borrow(c.chunk[len(c.chunk)-len(v.key):])
		added, place := c.entries.Add()
		*added = v
		c.places.Add(hash, place)
	}
}
