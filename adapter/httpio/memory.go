package httpio

import (
	"context"
	"net/http"
	"sync/atomic"

	"github.com/promtsd/promtsd/internal/memlimit"
)

// Memory bounds the bytes that all requests in flight take together: their bodies,
// packed and unpacked, and what is decoded from them.
//
// Large requests leave a quarter of it to small ones. They could also each take a
// part and all fail for want of the rest, so one at a time, the leader, is counted
// apart and may take as much as the limit by itself.
type Memory struct {
	limit int64
	used  atomic.Int64
	// leader is the bytes of the leader, and 0 while there is none.
	leader atomic.Int64
}

// NewMemory returns a bound of limit bytes.
func NewMemory(limit int64) *Memory {
	return &Memory{limit: limit}
}

// Used returns the bytes held by requests in flight.
func (m *Memory) Used() int64 { return m.used.Load() + m.leader.Load() }

// take adds bytes, unless the sum would pass limit.
func (m *Memory) take(bytes, limit int64) bool {
	used := m.used.Add(bytes)
	if used > limit {
		m.used.Add(-bytes)
	}
	return used <= limit
}

// Open returns a context with a new account, which must be released.
func (m *Memory) Open(ctx context.Context) (context.Context, *Account) {
	account := &Account{memory: m}
	return context.WithValue(ctx, accountKey{}, account), account
}

// Meter gives each request an account. Its charges last until next returns, since
// what is decoded from a body can outlive its buffer.
func (m *Memory) Meter(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx, account := m.Open(r.Context())
		defer account.Release()
		next.ServeHTTP(w, r.WithContext(ctx))
	})
}

// Charge counts a body that something other than this package will read, up to a limit.
func Charge(r *http.Request, limit int64) error {
	if r.ContentLength >= 0 {
		limit = min(limit, r.ContentLength)
	}
	return AccountOf(r.Context()).Charge(int(limit))
}

type accountKey struct{}

// Account is one request's or connection's part of a Memory, and belongs to one
// goroutine. A nil Account has no bound.
type Account struct {
	memory *Memory
	bytes  int64
	leads  bool
}

// AccountOf returns the account of a context, or nil.
func AccountOf(ctx context.Context) *Account {
	account, _ := ctx.Value(accountKey{}).(*Account)
	return account
}

// Charge refuses at once and never waits: requests that each hold a part and
// wait for the rest would block one another. Its errors are of type *Error.
func (a *Account) Charge(bytes int) error {
	if a == nil || bytes == 0 {
		return nil
	}
	m := a.memory
	total := a.bytes + int64(bytes)
	if total > m.limit {
		return TooLarge("once decoded, the request takes more than the %d MiB that %s leaves for requests",
			m.limit>>20, memlimit.Flag)
	}
	grown := a.grow(total)
	if !grown {
		return Errorf(http.StatusServiceUnavailable,
			"the requests in flight have reached their limit of %d MiB, a share of %s; send this one again shortly",
			m.limit>>20, memlimit.Flag)
	}
	a.bytes = total
	return nil
}

// grow raises the account to total bytes, if the limit allows. A large one that
// does not fit becomes the leader, if there is none.
func (a *Account) grow(total int64) bool {
	m := a.memory
	if a.leads {
		m.leader.Store(total)
		return true
	}
	isSmall := total <= m.limit/64
	if isSmall {
		return m.take(total-a.bytes, m.limit)
	}
	taken := m.take(total-a.bytes, m.limit/4*3)
	if taken {
		return true
	}
	a.leads = m.leader.CompareAndSwap(0, total)
	if a.leads {
		m.used.Add(-a.bytes)
	}
	return a.leads
}

// Borrow charges a connection, and reports whether the bytes fitted. A connection may
// keep its memory for any time, so it never leads, and leaves half to requests.
func (a *Account) Borrow(bytes int) bool {
	if a == nil {
		return true
	}
	taken := a.memory.take(int64(bytes), a.memory.limit/2)
	if taken {
		a.bytes += int64(bytes)
	}
	return taken
}

// Release gives back all that the account holds. It can be charged again.
func (a *Account) Release() {
	if a == nil {
		return
	}
	if a.leads {
		a.memory.leader.Store(0)
	} else {
		a.memory.used.Add(-a.bytes)
	}
	a.bytes = 0
	a.leads = false
}
