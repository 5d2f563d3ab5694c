package ingest

import (
	"hash/maphash"
	"sync"
	"time"
	"unsafe"

	"github.com/promtsd/promtsd/adapter/ha"
	"github.com/promtsd/promtsd/internal/dense"
	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/head"
)

const (
	// The cache is emptied when it holds this many more than twice the series in use.
	spareEntries = 10_000
	// usualReplicas is how many entries one series of an HA cluster is taken to have.
	usualReplicas = 2
	// Dropped series are in no count, so they have a bound of their own.
	maxDropped = 1 << 20
	// One longer key would take the memory of a hundred usual ones.
	maxCachedKeyBytes = 16 << 10
	// A full cache keeps what it has, since a scrape would evict each series just before
	// its next use. After this long it is emptied, to be rid of series that have ended.
	fullLife = 10 * time.Minute
	// cachedBytes is an entry and its slot in the index.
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
	byHash  dense.Index
	entries dense.List[cached]
	keys    dense.Strings
	// dropped counts the entries that relabelling drops, and replicated those of HA replicas.
	dropped, replicated int
	bytes               int
	// filled is when a series first found the cache full, or zero.
	filled time.Time
}

type cached struct {
	key dense.Ref
	// series is zero if relabelling drops it.
	series   head.Series
	replica  ha.Replica
	hour     int32
	protocol uint32
}

// holdsAt reports whether the verdict holds for a sample's time. That of a dropped series holds for any.
func (e *cached) holdsAt(t int64) bool { return e.series.IsZero() || int64(e.hour) == t/format.Hour }

func newCache(limit int) *cache { return &cache{seed: maphash.MakeSeed(), limit: limit} }

func (c *cache) hash(key string) uint32 { return uint32(maphash.String(c.seed, key)) }

// matches reports whether an entry is the one of a key.
func (c *cache) matches(e *cached, key string, protocol uint32) bool {
	return c.keys.At(e.key) == key && e.protocol == protocol
}

// lookUp returns an entry and its position, or nil if the key is not there.
func (c *cache) lookUp(hash uint32, key string, protocol uint32) (*cached, uint32) {
	for position := range c.byHash.Find(hash) {
		if e := c.entries.At(*position); c.matches(e, key, protocol) {
			return e, *position
		}
	}
	return nil, 0
}

// find sets the series of the request's known entries, and appends the others to misses.
func (c *cache) find(r *Request, epoch uint64, misses []miss) []miss {
	c.mu.RLock()
	defer c.mu.RUnlock()
	protocol := r.protocol.id
	var position uint32
	for i := range r.entries {
		e := &r.entries[i]
		if e.refusal != nil {
			continue
		}
		var hit *cached
		position++
		if position < c.entries.Len() {
			hit = c.entries.At(position)
		}
		if hit == nil || !c.matches(hit, e.key, protocol) {
			hit, position = c.lookUp(c.hash(e.key), e.key, protocol)
		}
		if hit != nil && c.epoch == epoch && hit.holdsAt(r.run.Points[i].T) {
			e.series = hit.series
			e.replica = hit.replica
		} else {
			misses = append(misses, miss{entry: i, hash: c.hash(e.key)})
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
	key     string
	series  head.Series
	replica ha.Replica
	hour    int32
	hash    uint32
}

// remember stores verdicts reached in an epoch. inUse is the number of series in use.
func (c *cache) remember(verdicts []verdict, protocol uint32, epoch uint64, inUse int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if epoch < c.epoch {
		return
	}
	fullTooLong := !c.filled.IsZero() && time.Since(c.filled) > fullLife
	// Emptying costs one miss for each live series, so it waits until as many have ended.
	distinct := c.byHash.Len() - c.dropped - c.replicated + c.replicated/usualReplicas
	mostlyEnded := distinct > 2*inUse+spareEntries
	if epoch > c.epoch || fullTooLong || mostlyEnded {
		c.reset(epoch)
	}
	for i := range verdicts {
		c.byHash.Prefetch(verdicts[i].hash)
	}
	for i := range verdicts {
		v := &verdicts[i]
		if known, _ := c.lookUp(v.hash, v.key, protocol); known != nil {
			known.series = v.series
			known.hour = v.hour
			continue
		}
		c.add(v, protocol)
	}
}

// reset empties the cache, for the verdicts of an epoch.
func (c *cache) reset(epoch uint64) {
	c.epoch = epoch
	c.byHash = dense.Index{}
	c.entries = dense.List[cached]{}
	c.keys = dense.Strings{}
	c.dropped = 0
	c.replicated = 0
	c.bytes = 0
	c.filled = time.Time{}
}

// add stores a new verdict, if it fits.
func (c *cache) add(v *verdict, protocol uint32) {
	tooManyDropped := v.series.IsZero() && c.dropped >= maxDropped
	if len(v.key) > maxCachedKeyBytes || tooManyDropped {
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
	} else if !v.replica.IsZero() {
		c.replicated++
	}
	added, position := c.entries.Add()
	*added = cached{key: c.keys.Add(v.key), series: v.series, replica: v.replica, hour: v.hour, protocol: protocol}
	c.byHash.Add(v.hash, position)
}
