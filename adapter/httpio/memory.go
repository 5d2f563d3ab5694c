package httpio

import (
	"context"
	"net/http"
	"sync/atomic"
)

// Memory bounds the bytes that the bodies of all requests in flight take
// together, packed and unpacked.
type Memory struct {
	limit int64
	used  atomic.Int64
}

// NewMemory returns a bound of limit bytes.
func NewMemory(limit int64) *Memory {
	return &Memory{limit: limit}
}

// Used returns the bytes held by requests in flight.
func (m *Memory) Used() int64 { return m.used.Load() }

// Meter charges m for the bodies that next reads. The charge lasts until next
// returns, since what is decoded from a body can outlive its buffer.
func (m *Memory) Meter(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		held := &account{memory: m}
		defer func() { m.used.Add(-held.bytes) }()
		next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), accountKey{}, held)))
	})
}

// Charge counts a body that something other than this package will read, up to a limit.
func Charge(r *http.Request, limit int64) error {
	if r.ContentLength >= 0 {
		limit = min(limit, r.ContentLength)
	}
	return accountOf(r).charge(int(limit))
}

type accountKey struct{}

// account is one request's share of a Memory. A nil account has no bound.
type account struct {
	memory *Memory
	bytes  int64
}

func accountOf(r *http.Request) *account {
	held, _ := r.Context().Value(accountKey{}).(*account)
	return held
}

// charge refuses at once and never waits: requests that each hold a part and
// wait for the rest would block one another.
func (a *account) charge(bytes int) error {
	if a == nil || bytes == 0 {
		return nil
	}
	if a.memory.used.Add(int64(bytes)) > a.memory.limit {
		a.memory.used.Add(-int64(bytes))
		return Errorf(http.StatusServiceUnavailable,
			"the bodies of the requests in flight have reached their limit of %d MiB; send this one again shortly", a.memory.limit>>20)
	}
	a.bytes += int64(bytes)
	return nil
}
