package dense

import "unsafe"

const minChunkBytes, maxChunkBytes = 4 << 10, 1 << 20

// Strings copies strings into large chunks, in which they lie in the order of
// their copying. Any string keeps its whole chunk alive. The zero value is ready.
type Strings struct{ chunks [][]byte }

// Ref stands for a string in a Strings, and is nothing for the collector to
// follow. Its bits are a chunk, an offset and a length. Zero is the empty string.
type Ref uint64

const refBits = 23

// Keep returns a copy of a string.
func (s *Strings) Keep(text string) string {
	s.makeRoom(len(text))
	last := len(s.chunks) - 1
	start := len(s.chunks[last])
	s.chunks[last] = append(s.chunks[last], text...)
	return asString(s.chunks[last][start:])
}

// makeRoom begins a new chunk unless the last can take so many bytes.
func (s *Strings) makeRoom(bytes int) {
	size := minChunkBytes
	if len(s.chunks) > 0 {
		last := s.chunks[len(s.chunks)-1]
		if cap(last)-len(last) >= bytes {
			return
		}
		size = min(2*cap(last), maxChunkBytes)
	}
	s.chunks = append(s.chunks, make([]byte, 0, max(size, bytes)))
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
	offset := len(s.chunks[last]) - len(text)
	return Ref(last<<(2*refBits) | offset<<refBits | len(text))
}

// At returns a string that was added.
func (s *Strings) At(r Ref) string {
	const mask = 1<<refBits - 1
	if r == 0 {
		return ""
	}
	chunk, offset, length := r>>(2*refBits), r>>refBits&mask, r&mask
	return asString(s.chunks[chunk][offset:][:length])
}

func asString(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }
