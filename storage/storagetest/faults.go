package storagetest

import (
	"context"
	"errors"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/promtsd/promtsd/storage/table"
)

// ErrInjected is the error of a Faulty store.
var ErrInjected = errors.New("injected fault")

// Faulty passes calls to a real store, and lets a test come between them.
type Faulty struct {
	table.Store

	mu   sync.Mutex
	hook Hook
}

// Hook runs in place of a call to a table. It may make the call, delay it, or fail it.
type Hook func(tableName string, write bool, call func() error) error

// SetHook replaces the hook. With nil, calls go straight through.
func (f *Faulty) SetHook(hook Hook) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.hook = hook
}

// Cut fails every call from now on, as if the caller had been killed.
func (f *Faulty) Cut() { f.SetHook(func(string, bool, func() error) error { return ErrInjected }) }

// LoseCommitReplies stores the next commit's records, and fails that write and all after it.
func (f *Faulty) LoseCommitReplies() {
	var hasTicket atomic.Bool
	hasTicket.Store(f.Traits().SingleProcess) // Elsewhere a commit's first write takes its ticket.
	f.SetHook(func(name string, write bool, call func() error) error {
		if err := call(); err != nil || !write || !strings.HasSuffix(name, "-journal") || !hasTicket.Swap(true) {
			return err
		}
		return ErrInjected
	})
}

// Table implements table.Store.
func (f *Faulty) Table(name string) table.Table { return faultyTable{f, name, f.Store.Table(name)} }

type faultyTable struct {
	store *Faulty
	name  string
	real  table.Table
}

func (t faultyTable) run(write bool, call func() error) error {
	t.store.mu.Lock()
	hook := t.store.hook
	t.store.mu.Unlock()
	if hook == nil {
		return call()
	}
	return hook(t.name, write, call)
}

func (t faultyTable) Mutate(ctx context.Context, mutations []table.Mutation) error {
	return t.run(true, func() error { return t.real.Mutate(ctx, mutations) })
}

func (t faultyTable) Get(ctx context.Context, keys [][]byte, filter table.Filter, visit func(int, table.Row) error) error {
	return t.run(false, func() error { return t.real.Get(ctx, keys, filter, visit) })
}

func (t faultyTable) Scan(ctx context.Context, ranges []table.Range, filter table.Filter, visit func(table.Row) error) error {
	return t.run(false, func() error { return t.real.Scan(ctx, ranges, filter, visit) })
}

func (t faultyTable) DeleteRanges(ctx context.Context, ranges []table.Range) error {
	return t.run(true, func() error { return t.real.DeleteRanges(ctx, ranges) })
}

func (t faultyTable) Increment(
	ctx context.Context, key []byte, family string, qualifier []byte, by int64,
) (sum int64, err error) {
	err = t.run(true, func() (err error) {
		sum, err = t.real.Increment(ctx, key, family, qualifier, by)
		return err
	})
	return sum, err
}

func (t faultyTable) CompareAndSet(ctx context.Context, swaps []table.Swap) (swapped []bool, err error) {
	err = t.run(true, func() (err error) {
		swapped, err = t.real.CompareAndSet(ctx, swaps)
		return err
	})
	return swapped, err
}
