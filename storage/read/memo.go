package read

import (
	"encoding/binary"
	"sync"

	"github.com/promtsd/promtsd/storage/format"
)

// memo keeps what was worked out from the index until the index changes.
// Dashboards repeat their selectors, and the index changes only with a flush.
//
// A remembered answer lacks the series of later flushes. If those had left the head
// too, a query would miss them. So the head raises the index's version before it lets
// flushed points go, and a search takes its snapshots of the head before it makes its key.
type memo[T any] struct {
	// limit bounds size. Both are in bytes.
	limit    int
	itemSize func(*T) int

	mu      sync.Mutex
	version uint64
	answers map[string][]T
	size    int
}

// indexVersion rises with every change that can alter an answer from the index.
func indexVersion(s *Sources) uint64 {
	revision := uint64(s.Catalog.Schema().Revision + 1)
	return s.Head.Truncations() + s.Index.Changes() + s.UIDs.Epoch() + revision
}

// memoKey is a question, and the version of the index that it is put to.
type memoKey struct {
	text    string
	version uint64
	// stale says that the index has changed since the search began. It may then have
	// looked up too few names, and its answer must not serve others.
	stale bool
}

// newMemoKey tells searches apart as finely as the index does: by the hour.
func newMemoKey(q *search, question string) memoKey {
	text := make([]byte, 0, 128)
	text = binary.AppendVarint(text, q.selector.Start/format.Hour)
	text = binary.AppendVarint(text, q.selector.End/format.Hour)
	add := func(part string) {
		text = binary.AppendUvarint(text, uint64(len(part)))
		text = append(text, part...)
	}
	add(question)
	for _, m := range q.selector.Matchers {
		add(m.Name)
		add(m.Type.String())
		add(m.Value)
	}
	version := indexVersion(q.Sources)
	return memoKey{text: string(text), version: version, stale: version != q.indexVersion}
}

// get returns a remembered answer, which callers must not change.
func (m *memo[T]) get(key memoKey) (answer []T, found bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.version != key.version {
		return nil, false
	}
	answer, found = m.answers[key.text]
	return answer, found
}

// put remembers an answer that was worked out after its key was made.
func (m *memo[T]) put(key memoKey, answer []T) {
	const entryBytes = 128
	cost := entryBytes + len(key.text) + sizeOf(answer, m.itemSize)
	m.mu.Lock()
	defer m.mu.Unlock()
	if key.stale || key.version < m.version || cost > m.limit/2 {
		return
	}
	if m.answers == nil || key.version > m.version || m.size+cost > m.limit {
		m.version = key.version
		m.answers = map[string][]T{}
		m.size = 0
	}
	m.answers[key.text] = answer
	m.size += cost
}

func sizeOf[T any](items []T, itemSize func(*T) int) int {
	total := 0
	for i := range items {
		total += itemSize(&items[i])
	}
	return total
}
