package journal

import "slices"

// MaxSetAside bounds a partition's unreadable stretches, and its refused rows.
// More than this is a fault of the whole table, and fails the flush.
const MaxSetAside = 256

const whyMissing = "the record is missing"

// SetAside is what a partition's flushes pass over.
type SetAside struct {
	Unreadable []Unreadable
	// Strays are keys among the records that no record can have.
	Strays  [][]byte
	Refused []RefusedRow
}

// Unreadable is a stretch of one writer's records that are damaged or missing.
// Flushes pass over it and leave its bytes where they are, until an operator drops it.
type Unreadable struct {
	Writer  uint64 `json:"writer"`
	From    uint64 `json:"from"`
	Through uint64 `json:"through"`
	Why     string `json:"why"`
}

// Count is the number of records in the stretch.
func (u Unreadable) Count() uint64 { return u.Through - u.From + 1 }

type stretches []Unreadable

// add joins a stretch to the last one, if it follows that.
func (s *stretches) add(next Unreadable) {
	if len(*s) > 0 {
		last := &(*s)[len(*s)-1]
		if last.Writer == next.Writer && last.Through+1 == next.From {
			last.Through = next.Through
			return
		}
	}
	*s = append(*s, next)
}

func (s *stretches) hasWriter(writer uint64) bool {
	return slices.ContainsFunc(*s, func(u Unreadable) bool { return u.Writer == writer })
}

// upTo returns the parts of the stretches that lie within a cut.
func (s *stretches) upTo(cut cursors) []Unreadable {
	var within []Unreadable
	for _, u := range *s {
		u.Through = min(u.Through, cut[u.Writer])
		if u.From <= u.Through {
			within = append(within, u)
		}
	}
	return within
}

// dropCovered leaves the parts that a checkpoint covers to its own list.
func (s *stretches) dropCovered(c *checkpoint) {
	for i, u := range *s {
		(*s)[i].From = max(u.From, c.Cursors[u.Writer].Through+1)
	}
	*s = slices.DeleteFunc(*s, func(u Unreadable) bool { return u.From > u.Through })
}
