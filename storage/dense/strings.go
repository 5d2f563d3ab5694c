package dense

import "unsafe"

const leastChunkBytes, mostChunkBytes = 4 << 10, 1 << 20

// Strings copies strings into large chunks, in which they lie in the order of
// their copying. Any string keeps its whole chunk alive. The zero value is ready.
type Strings struct{ chunk []byte }

// Keep returns a copy of a string.
func (s *Strings) Keep(text string) string {
	if cap(s.chunk)-len(s.chunk) < len(text) {
		s.chunk = make([]byte, 0, max(len(text), min(2*cap(s.chunk), mostChunkBytes), leastChunkBytes))
	}
	s.chunk = append(s.chunk, text...)
	return unsafe.String(unsafe.SliceData(s.chunk[len(s.chunk)-len(text):]), len(text))
}
