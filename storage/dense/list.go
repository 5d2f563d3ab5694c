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
}

// Len returns the number of members.
func (l *List[T]) Len() uint32 { return l.size }

// At returns a member.
func (l *List[T]) At(place uint32) *T { return &l.chunks[place/chunkSize][place%chunkSize] }

// Add appends a zero member, and returns it with its place.
func (l *List[T]) Add() (*T, uint32) {
	if l.size%chunkSize == 0 {
		l.chunks = append(l.chunks, new([chunkSize]T))
	}
	l.size++
	return l.At(l.size - 1), l.size - 1
}
