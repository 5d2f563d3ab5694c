package dense

import "unsafe"

const leastChunkBytes, mostChunkBytes = 4 << 10, 1 << 20

// Strings copies strings into large chunks, in which they lie in the order of
// their copying. Any string keeps its whole chunk alive. The zero value is ready.
type Strings struct{ chunks [][]byte }

// Ref stands for a string in a Strings, and is nothing for the collector to
// follow. Its bits are a chunk, an offset and a length. Zero is the empty string.
type Ref uint64

const refBits = 23

// Keep returns a copy of a string.
func (s *Strings) Keep(text string) string {
	last, size := len(s.chunks)-1, leastChunkBytes
	if last < 0 || cap(s.chunks[last])-len(s.chunks[last]) < len(text) {
		if last >= 0 {
			size = min(2*cap(s.chunks[last]), mostChunkBytes)
		}
		s.chunks, last = append(s.chunks, make([]byte, 0, max(size, len(text)))), last+1
	}
	start := len(s.chunks[last])
	s.chunks[last] = append(s.chunks[last], text...)
	return view(s.chunks[last][start:])
}

// Forget lets go of all but the last chunk. Strings stay valid, and Refs do not.
func (s *Strings) Forget() {
	if last := len(s.chunks) - 1; last > 0 {
		s.chunks = [][]byte{s.chunks[last]}
	}
}

// Add copies a string of 1 byte to 8 MiB less one.
func (s *Strings) Add(text string) Ref {
	s.Keep(text)
	last := len(s.chunks) - 1
	return Ref(last<<(2*refBits) | (len(s.chunks[last])-len(text))<<refBits | len(text))
}

// At returns a string that was added.
func (s *Strings) At(r Ref) string {
	const mask = 1<<refBits - 1
	if r == 0 {
		return ""
	}
	return view(s.chunks[r>>(2*refBits)][r>>refBits&mask:][:r&mask])
}

func view(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }
