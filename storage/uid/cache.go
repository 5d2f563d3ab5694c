package uid

import "sync"

// entryBytes is what a map takes for an entry, besides the name's text.
const entryBytes = 56

// cachePercent divides the memory among the kinds.
var cachePercent = [len(Kinds)]int64{Metric: 20, TagKey: 5, TagValue: 75}

// cache holds two generations: when the young one fills, the old one goes, and
// what is still in use is read again. The zero V means absent.
type cache[K, V comparable] struct {
	// limit is the bytes of both generations together.
	limit     int
	textBytes func(K, V) int

	mu         sync.RWMutex
	young, old map[K]V
	youngBytes int
}

func (c *cache[K, V]) clear() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.young, c.old = nil, nil
}

func (c *cache[K, V]) get(key K) V {
	c.mu.RLock()
	defer c.mu.RUnlock()
	value, _ := c.find(key)
	return value
}

func (c *cache[K, V]) find(key K) (V, bool) {
	value, ok := c.young[key]
	if !ok {
		value, ok = c.old[key]
	}
	return value, ok
}

func (c *cache[K, V]) put(key K, value V) {
	c.mu.Lock()
	defer c.mu.Unlock()
	size := entryBytes + c.textBytes(key, value)
	if c.young == nil || c.youngBytes+size > c.limit/2 {
		c.old = c.young
		c.young = map[K]V{}
		c.youngBytes = 0
	}
	c.youngBytes += size
	c.young[key] = value
}

// fetch returns each key's value, and reads the distinct missing ones in one
// call. own copies a key that may be borrowed.
func (c *cache[K, V]) fetch(keys []K, read func([]K) ([]V, error), own func(K) K) ([]V, error) {
	var absent V
	var missing []K
	var positions map[K]int // in missing
	values := make([]V, len(keys))
	c.mu.RLock()
	for i, key := range keys {
		var ok bool
		values[i], ok = c.find(key)
		if ok {
			continue
		}
		if positions == nil {
			positions = map[K]int{}
		}
		if _, ok := positions[key]; !ok {
			positions[key] = len(missing)
			missing = append(missing, key)
		}
	}
	c.mu.RUnlock()
	if len(missing) == 0 {
		return values, nil
	}
	found, err := read(missing)
	if err != nil {
		return nil, err
	}
	for i, value := range found {
		if value != absent {
			c.put(own(missing[i]), value)
		}
	}
	for i, key := range keys {
		if values[i] == absent {
			values[i] = found[positions[key]]
		}
	}
	return values, nil
}
