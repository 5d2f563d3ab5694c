// Package dense has containers that hold something for each of millions of
// series. Beside a slice and a map they take less memory, leave little garbage as
// they grow, and give the collector little to do.
//
// They are not safe for concurrent use, but for readers alone.
package dense

const chunkSize = 256

// List is a list whose members never move. The zero value is empty. A copy
// shares the members that the list had then, and can be read while the list grows.
type List[T comparable] struct {
	chunks []*[chunkSize]T
	size   uint32
	// blank stands in for every vacated chunk.
	blank *[chunkSize]T
}

// Len returns the number of members.
func (l *List[T]) Len() uint32 { return l.size }

// At returns a member.
func (l *List[T]) At(position uint32) *T { return &l.chunks[position/chunkSize][position%chunkSize] }

// Clear empties a list of which there is no copy, and keeps its memory.
func (l *List[T]) Clear() {
	for position := uint32(0); position < l.size; position += chunkSize {
		clear(l.chunks[position/chunkSize][:min(l.size-position, chunkSize)])
	}
	l.size = 0
}

// Vacate frees the memory of long stretches of positions that are not in use. They
// then read as zero, and must be occupied before they are written.
func (l *List[T]) Vacate(inUse func(position uint32) bool) {
	for chunk := range l.size / chunkSize {
		used := false
		for position := chunk * chunkSize; position < (chunk+1)*chunkSize && !used; position++ {
			used = inUse(position)
		}
		if used {
			continue
		}
		if l.blank == nil {
			l.blank = new([chunkSize]T)
		}
		l.chunks[chunk] = l.blank
	}
}

// Occupy is At for a position that may have been vacated.
func (l *List[T]) Occupy(position uint32) *T {
	chunk := &l.chunks[position/chunkSize]
	if *chunk == l.blank {
		*chunk = new([chunkSize]T)
	}
	return l.At(position)
}

// Add appends a zero member, and returns it with its position.
func (l *List[T]) Add() (*T, uint32) {
	if int(l.size/chunkSize) == len(l.chunks) {
		l.chunks = append(l.chunks, new([chunkSize]T))
	}
	l.size++
	return l.At(l.size - 1), l.size - 1
}
