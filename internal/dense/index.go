package dense

import "iter"

// Index finds values, such as positions in a List, by a hash of keys that it does
// not hold. The hash must be seeded, or senders could choose keys that collide.
// The zero value is empty.
type Index struct {
	// A value lies in the first free slot from its hash's home on.
	slots []slot
	size  int
}

type slot struct {
	// hash is odd, and 0 in a free slot.
	hash, value uint32
}

// Len returns the number of values.
func (x *Index) Len() int { return x.size }

// Clear empties the index and keeps its memory unless it has used little of it.
func (x *Index) Clear() {
	if len(x.slots) > 32*x.size+64 {
		x.slots = nil
	}
	clear(x.slots)
	x.size = 0
}

// Homes are in the order of hashes, so growing walks through memory in order.
func (x *Index) home(hash uint32) int { return int(uint64(hash) * uint64(len(x.slots)) >> 32) }

func (x *Index) next(i int) int { return (i + 1) & (len(x.slots) - 1) }

// Find yields the values added with a hash, and rarely others. They may be changed in place.
func (x *Index) Find(hash uint32) iter.Seq[*uint32] {
	return func(yield func(*uint32) bool) {
		for i := x.home(hash | 1); x.size > 0 && x.slots[i].hash != 0; i = x.next(i) {
			if x.slots[i].hash == hash|1 && !yield(&x.slots[i].value) {
				return
			}
		}
	}
}

// Prefetch reads where a hash's values lie, ahead of a Find or an Add.
func (x *Index) Prefetch(hash uint32) {
	if x.size > 0 {
		Prefetch(byte(x.slots[x.home(hash|1)].hash))
	}
}

// Add adds a value.
func (x *Index) Add(hash, value uint32) {
	x.size++
	if 4*x.size > 3*len(x.slots) {
		x.grow()
	}
	x.put(slot{hash | 1, value})
}

func (x *Index) grow() {
	old := x.slots
	x.slots = make([]slot, max(2*len(old), 8))
	// A fresh page that is read before it is written costs two faults.
	clear(x.slots)
	for _, s := range old {
		if s.hash != 0 {
			x.put(s)
		}
	}
}

func (x *Index) put(s slot) {
	i := x.home(s.hash)
	for x.slots[i].hash != 0 {
		i = x.next(i)
	}
	x.slots[i] = s
}

// Remove removes a value that was added with the hash.
func (x *Index) Remove(hash, value uint32) {
	i := x.home(hash | 1)
	for x.slots[i] != (slot{hash | 1, value}) {
		i = x.next(i)
	}
	x.slots[i] = slot{}
	x.size--
	// The gap would hide those that had to go past it.
	for after := x.next(i); x.slots[after].hash != 0; after = x.next(after) {
		moved := x.slots[after]
		x.slots[after] = slot{}
		x.put(moved)
	}
}
