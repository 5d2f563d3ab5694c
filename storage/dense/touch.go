package dense

import "runtime"

// Touch makes sure that a byte is read, which brings its neighbours into the
// processor's cache. A loop that only touches waits for many places at once,
// where one that works on each waits for them in turn.
func Touch(b byte) { runtime.KeepAlive(b) }
