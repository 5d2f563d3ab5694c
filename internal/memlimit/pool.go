package memlimit

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"
)

// replyGrace is how long a client that keeps reading may take over a large reply.
const replyGrace = 10 * time.Second

// ErrGreediest ends the query that holds the most when memory runs short.
var ErrGreediest = errors.New("the query takes too much memory")

// Pool is the memory of all running queries. Each declares what it holds, if it
// can before it takes it. When the sum passes their share, or the heap nears
// the limit, the greediest is ended.
type Pool struct {
	limit Limit
	heap  func() heapReading

	mu       sync.Mutex
	accounts map[*Account]bool
	held     int64
	// freed is closed, and replaced, when an ended query gives its memory back.
	freed    chan struct{}
	watching bool
	// judged is the last collection whose heap may hold what ended queries have since let go.
	judged uint64
}

// NewPool returns a pool with the queries' share of a limit.
func NewPool(limit Limit) *Pool {
	return &Pool{limit: limit, heap: readHeap, accounts: map[*Account]bool{}, freed: make(chan struct{})}
}

// Account is one query's part of a pool. The pool's lock guards it.
type Account struct {
	pool   *Pool
	cancel context.CancelCauseFunc
	held   int64
	ended  bool
	// undeclared is since when it has been taking memory without a word, or zero.
	undeclared time.Time
	// liveBefore is the heap when the watch first saw that.
	liveBefore int64
	// replying is when it began to send its reply, or zero.
	replying time.Time
}

type accountKey struct{}

// Open returns a query's context, under which Hold charges it. The context ends
// with the cause ErrGreediest if the query must. The account must be closed.
func (p *Pool) Open(ctx context.Context) (context.Context, *Account) {
	a := &Account{pool: p}
	ctx, a.cancel = context.WithCancelCause(ctx)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.accounts[a] = true
	if !p.watching {
		p.watching = true
		time.AfterFunc(watchInterval, p.watch)
	}
	return context.WithValue(ctx, accountKey{}, a), a
}

// Close gives back all that the query holds.
func (a *Account) Close() {
	a.cancel(nil)
	p := a.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	p.held -= a.held
	delete(p.accounts, a)
	if a.ended {
		p.judged = p.heap().collections + 1 // One may be under way.
		close(p.freed)
		p.freed = make(chan struct{})
	}
}

// Held is what all queries have declared.
func (p *Pool) Held() int64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.held
}

// Hold charges the query of ctx, if there is one, until it ends or calls Release.
// If greedier queries must go first, it waits for them.
func Hold(ctx context.Context, bytes int) error {
	a, ok := ctx.Value(accountKey{}).(*Account)
	if !ok {
		return nil
	}
	for {
		freed, err := a.hold(int64(bytes))
		if freed == nil {
			return err
		}
		select {
		case <-freed:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// BeginReply says that the query of ctx, if there is one, has begun to send its reply.
func BeginReply(ctx context.Context) {
	if a, ok := ctx.Value(accountKey{}).(*Account); ok {
		a.pool.mu.Lock()
		defer a.pool.mu.Unlock()
		if a.replying.IsZero() {
			a.replying = time.Now()
		}
	}
}

// Release undoes a Hold.
func Release(ctx context.Context, bytes int) {
	if a, ok := ctx.Value(accountKey{}).(*Account); ok {
		a.pool.mu.Lock()
		defer a.pool.mu.Unlock()
		a.add(-int64(bytes))
	}
}

func (a *Account) add(bytes int64) {
	a.held += bytes
	a.pool.held += bytes
}

// hold returns a channel if the caller must wait on it and try again.
func (a *Account) hold(bytes int64) (freed <-chan struct{}, err error) {
	p := a.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	a.add(bytes)
	if excess := p.held - p.limit.Queries(); excess > 0 {
		p.endGreediest(excess, func(a *Account) int64 { return a.held })
	}
	switch {
	case a.ended:
		a.add(-bytes)
		return nil, ErrGreediest
	case p.held > p.limit.Queries() && a.held > p.slight():
		a.add(-bytes)
		return p.freed, nil
	}
	return nil, nil
}

// slight is what a query may hold without ever waiting, or being blamed for the heap.
func (p *Pool) slight() int64 { return p.limit.Queries() / 256 }

// endGreediest ends queries, the heaviest first, until so many bytes are on their way back.
func (p *Pool) endGreediest(wanted int64, weigh func(*Account) int64) {
	weights := map[*Account]int64{}
	for a := range p.accounts {
		if a.ended {
			wanted -= weigh(a)
		} else if weight := weigh(a); weight > 0 {
			weights[a] = weight
		}
	}
	heaviestFirst := func(a, b *Account) int { return cmp.Compare(weights[b], weights[a]) }
	// A query that is ended during its reply cannot tell its client why, and was about to give its
	// memory back. So other large queries go first, unless its client is slow to read.
	var first, later []*Account
	for _, a := range slices.SortedFunc(maps.Keys(weights), heaviestFirst) {
		isFinishing := !a.replying.IsZero() && time.Since(a.replying) < replyGrace
		if isFinishing || weights[a] <= p.slight() {
			later = append(later, a)
		} else {
			first = append(first, a)
		}
	}
	for _, a := range slices.Concat(first, later) {
		if wanted <= 0 {
			return
		}
		a.ended = true
		a.cancel(ErrGreediest)
		wanted -= weights[a]
	}
}
