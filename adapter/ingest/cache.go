package ingest

import (
	"hash/maphash"
	"sync"
	"time"
	"unsafe"

	"github.com/promtsd/promtsd/internal/dense"
	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/head"
)

const (
	// The cache is emptied when it holds this many more than twice the series in use.
	spareEntries = 10_000
	// Dropped series are in no count, so they have a bound of their own.
	mostDropped = 1 << 20
	// One longer key would take the room of a hundred usual ones.
	mostCachedKeyBytes = 16 << 10
	// A full cache keeps what it has, since a scrape would evict each series just before
	// its next use. After this long it is emptied, to be rid of series that have ended.
	fullLife = 10 * time.Minute
	// cachedBytes is an entry and its place in the index.
	cachedBytes = int(unsafe.Sizeof(cached{})) + 24
)

// cache maps a series' wire bytes to the guard's verdict for one hour. A hit
// compares the whole key, so two series never merge.
//
// Entries lie in the order of their first arrival. Senders repeat that order,
// so the entry after the last hit is tried first, with no hashing and no jump in
// memory.
type cache struct {
	seed  maphash.Seed
	limit int // in bytes

	mu      sync.RWMutex
	epoch   uint64
	places  dense.Index
	entries dense.List[cached]
	keys    dense.Strings
	dropped int
	bytes   int
	// filled is when a series first found no room, or zero.
	filled time.Time
}

type cached struct {
	key dense.Ref
	// series is zero if relabelling drops it.
	series  head.Series
	hour    int32
	dialect uint32
}

func newCache(limit int) *cache { return &cache{seed: maphash.MakeSeed(), limit: limit} }

func (c *cache) hash(key string) uint32 { return uint32(maphash.String(c.seed, key)) }

func (c *cache) names(e *cached, key string, dialect uint32) bool {
	return c.keys.At(e.key) == key && e.dialect == dialect
}

// lookUp returns nil if the key is not there.
func (c *cache) lookUp(hash uint32, key string, dialect uint32) (*cached, uint32) {
	for place := range c.places.Find(hash) {
		if e := c.entries.At(*place); c.names(e, key, dialect) {
			return e, *place
		}
	}
	return nil, 0
}

// find sets the series of the request's known entries, and appends the others to misses.
func (c *cache) find(r *Request, epoch uint64, misses []miss) []miss {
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
		if hit == nil || !c.names(hit, e.key, dialect) {
			hit, place = c.lookUp(c.hash(e.key), e.key, dialect)
		}
		if hit != nil && c.epoch == epoch && (hit.series.IsZero() || int64(hit.hour) == r.run.Points[i].T/format.Hour) {
			e.series = hit.series
		} else {
			misses = append(misses, miss{i, c.hash(e.key)})
		}
	}
	return misses
}

// miss is an entry of a request that the cache has no verdict for.
type miss struct {
	entry int
	hash  uint32
}

// verdict is on its way into the cache.
type verdict struct {
	key    string
	series head.Series
	hour   int32
	hash   uint32
}

// remember stores verdicts reached in an epoch. inUse is the number of series in use.
func (c *cache) remember(verdicts []verdict, dialect uint32, epoch uint64, inUse int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if epoch < c.epoch {
		return
	}
	stale := !c.filled.IsZero() && time.Since(c.filled) > fullLife
	// Emptying costs one miss for each live series, once as many have ended.
	if epoch > c.epoch || stale || c.places.Len()-c.dropped > 2*inUse+spareEntries {
		c.epoch, c.places, c.entries, c.keys, c.dropped = epoch, dense.Index{}, dense.List[cached]{}, dense.Strings{}, 0
		c.bytes, c.filled = 0, time.Time{}
	}
	for i := range verdicts {
		c.places.Prefetch(verdicts[i].hash)
	}
	for i := range verdicts {
		v := &verdicts[i]
		if known, _ := c.lookUp(v.hash, v.key, dialect); known != nil {
			known.series, known.hour = v.series, v.hour
			continue
		}
		c.add(v, dialect)
	}
}

// add stores a new verdict, if there is room.
func (c *cache) add(v *verdict, dialect uint32) {
	if len(v.key) > mostCachedKeyBytes || v.series.IsZero() && c.dropped >= mostDropped {
		return
	}
	// The entry keeps the TSUID alive after storage has let it go.
	size := cachedBytes + len(v.key) + len(v.series.ID())
	if c.bytes+size > c.limit {
		if c.filled.IsZero() {
			c.filled = time.Now()
		}
		return
	}
	c.bytes += size
	if v.series.IsZero() {
		c.dropped++
	}
	added, place := c.entries.Add()
	added.key, added.series, added.hour, added.dialect = c.keys.Add(v.key), v.series, v.hour, dialect
	c.places.Add(v.hash, place)
}
