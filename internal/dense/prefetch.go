package dense

import "runtime"

// Prefetch makes sure that a byte is read, which brings its neighbours into the
// processor's cache. A loop that only prefetches waits for many addresses at once,
// where one that works on each waits for them in turn.
func Prefetch(b byte) { runtime.KeepAlive(b) }
