// Package sets keeps sets as sorted slices.
package sets

import (
	"cmp"
	"slices"
)

// Sorted sorts a list in place, and returns it without repeats.
func Sorted[T cmp.Ordered](list []T) []T {
	slices.Sort(list)
	return slices.Compact(list)
}

// Has reports whether a sorted set holds a member.
func Has[T cmp.Ordered](set []T, member T) bool {
	_, found := slices.BinarySearch(set, member)
	return found
}
