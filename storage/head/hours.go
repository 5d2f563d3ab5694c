package head

// hourLists has, by the start of an hour, the series with an unflushed point in it,
// perhaps more than once. Backfill asks about each of its hours, and must not pay for
// the live series every time.
type hourLists map[int64][]Ref

// add returns the bytes that it took.
func (h hourLists) add(base int64, ref Ref) int {
	const hourBytes, refBytes = 64, 4
	list := h[base]
	if len(list) > 0 && list[len(list)-1] == ref {
		return 0
	}
	h[base] = append(list, ref)
	if len(list) == 0 {
		return hourBytes + refBytes
	}
	return refBytes
}
