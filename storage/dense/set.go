package dense

import (
	"cmp"
	"slices"
)

// Set sorts a list in place, and returns it without repeats.
func Set[T cmp.Ordered](list []T) []T {
	slices.Sort(list)
	return slices.Compact(list)
}
