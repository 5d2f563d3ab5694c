package guard

import "github.com/promtsd/promtsd/internal/dense"

// presence says in which of two hours a series has a sample.
type presence uint32

const (
	inHour presence = 1 << iota
	inHourBefore
	anyHour = inHour | inHourBefore
)

// hashSet holds hashes. The index takes the upper half of each,
// and as its value the lower half, with a presence in its last two bits.
// BenchmarkHashSet compares it with a map.
type hashSet struct{ index dense.Index }

func (s *hashSet) size() int { return s.index.Len() }

func (s *hashSet) prefetch(hash uint64) { s.index.Prefetch(uint32(hash >> 32)) }

func (s *hashSet) find(hash uint64) *uint32 {
	for value := range s.index.Find(uint32(hash >> 32)) {
		if (*value^uint32(hash))&^uint32(anyHour) == 0 {
			return value
		}
	}
	return nil
}

func (s *hashSet) get(hash uint64) presence {
	if value := s.find(hash); value != nil {
		return presence(*value) & anyHour
	}
	return 0
}

// mark adds to a series' presence, and returns what it was.
func (s *hashSet) mark(hash uint64, where presence) presence {
	value := s.find(hash)
	if value == nil {
		s.index.Add(uint32(hash>>32), uint32(hash)&^uint32(anyHour)|uint32(where))
		return 0
	}
	was := presence(*value) & anyHour
	*value |= uint32(where)
	return was
}
