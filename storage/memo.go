package storage

import (
	"strconv"
	"sync"

	"github.com/promtsd/promtsd/storage/format"
)

// memo keeps what was worked out from the index until the index changes.
// Dashboards repeat their selectors, and the index changes only with a flush.
//
// An answer that lacks a flush's series is still good until this adapter adopts
// that flush's checkpoint, since until then they are in the view. So a search
// takes its snapshots of the view first, and only then asks for the version.
type memo[T any] struct {
	// limit bounds size. Both are in bytes, as sizeOf gives them for one item.
	limit  int
	sizeOf func(*T) int

	mu      sync.Mutex
	version uint64
	answers map[string][]T
	size    int
}

func sizeOf[T any](items []T, size func(*T) int) (total int) {
	for i := range items {
		total += size(&items[i])
	}
	return total
}

// limitMemos shares so many bytes out among the memos.
func (db *DB) limitMemos(bytes int) {
	db.seriesMemo.limit, db.seriesMemo.sizeOf = bytes/4*3, (*listing).size
	db.namesMemo.limit, db.namesMemo.sizeOf = bytes/4, nameSize
}

// indexVersion rises with every change that can alter an answer from the index.
func (db *DB) indexVersion() uint64 {
	return db.journal.Flushes() + db.index.Changes() + db.uids.Epoch() + uint64(db.schema.Load().Revision+1)
}

// get returns a remembered answer, which callers must not change, or works it
// out. work says whether its answer may be remembered.
func (m *memo[T]) get(q *search, question string, work func() (answer []T, keep bool, err error)) (answer []T, remembered bool, err error) {
	version, key := q.db.indexVersion(), q.memoKey(question)
	m.mu.Lock()
	answer, remembered = m.answers[key]
	remembered = remembered && m.version == version
	m.mu.Unlock()
	if remembered {
		return answer, true, nil
	}
	answer, keep, err := work()
	// A search that began before a flush may have looked up too few names.
	if err != nil || !keep || q.version != version {
		return answer, false, err
	}
	const entryBytes = 128
	cost := entryBytes + len(key) + sizeOf(answer, m.sizeOf)
	m.mu.Lock()
	defer m.mu.Unlock()
	if version >= m.version && cost <= m.limit/2 {
		if m.answers == nil || version > m.version || m.size+cost > m.limit {
			m.version, m.answers, m.size = version, map[string][]T{}, 0
		}
		m.answers[key], m.size = answer, m.size+cost
	}
	return answer, false, nil
}

// memoKey tells searches apart as finely as the index does: by the hour.
func (q *search) memoKey(question string) string {
	key := make([]byte, 0, 128)
	key = append(strconv.AppendInt(key, q.selector.Start/format.Hour, 36), ' ')
	key = append(strconv.AppendInt(key, q.selector.End/format.Hour, 36), ' ')
	add := func(text string) { key = append(append(strconv.AppendInt(key, int64(len(text)), 10), ':'), text...) }
	add(question)
	for _, m := range q.selector.Matchers {
		add(m.Name)
		add(m.Type.String())
		add(m.Value)
	}
	return string(key)
}
