package simulation

import (
	"bytes"
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/promtsd/promtsd/storage/table"
)

var errLink = errors.New("the link to the store failed")

// call is one request to a table.
type call struct {
	table string
	write bool
	// keys are those of a Mutate or a Get.
	keys [][]byte
	// apply carries the request out. A write owns its arguments, so it can land late.
	apply func() error
	// applyPart carries out some of a Mutate. It is nil for other requests.
	applyPart func() error
}

// trap catches the next call that it wants, and decides what becomes of it.
type trap struct {
	wants  func(call) bool
	spring func(call) error
}

// link is one adapter's way to the store. Every call takes a moment, so that
// the adapters' calls interleave.
type link struct {
	table.Store
	// refuses reports the rows that the store will not write, for any adapter.
	refuses func(call) error

	mu     sync.Mutex
	random *rand.Rand
	down   bool
	// thawed is open while the link is frozen.
	thawed chan struct{}
	trap   *trap
}

func (l *link) change(edit func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	edit()
}

func (l *link) setDown(down bool) { l.change(func() { l.down = down }) }

func (l *link) setTrap(t *trap) { l.change(func() { l.trap = t }) }

// freeze holds every call, as a pause of the process would, until thaw is called.
func (l *link) freeze() (thaw func()) {
	thawed := make(chan struct{})
	l.change(func() { l.thawed = thawed })
	return func() {
		l.change(func() { l.thawed = nil })
		close(thawed)
	}
}

func (l *link) delay() {
	var d time.Duration
	l.change(func() { d = time.Duration(l.random.IntN(2000)) * time.Microsecond })
	time.Sleep(d)
}

func (l *link) send(c call) error {
	l.delay()
	l.mu.Lock()
	down, thawed, trap := l.down, l.thawed, l.trap
	caught := !down && trap != nil && trap.wants(c)
	if caught {
		l.trap = nil
	}
	l.mu.Unlock()
	if thawed != nil {
		<-thawed
	}
	if down {
		return errLink
	}
	if err := l.refuses(c); err != nil {
		return err
	}
	if caught {
		return trap.spring(c)
	}
	return c.apply()
}

func (l *link) Table(name string) table.Table { return linkedTable{l, name, l.Store.Table(name)} }

type linkedTable struct {
	link *link
	name string
	real table.Table
}

func cloneCells(cells []table.Cell) []table.Cell {
	cells = slices.Clone(cells)
	for i := range cells {
		cells[i].Qualifier = bytes.Clone(cells[i].Qualifier)
		cells[i].Value = bytes.Clone(cells[i].Value)
	}
	return cells
}

func (t linkedTable) Mutate(_ context.Context, mutations []table.Mutation) error {
	c := call{table: t.name, write: true}
	owned := make([]table.Mutation, len(mutations))
	for i, m := range mutations {
		owned[i] = table.Mutation{Key: bytes.Clone(m.Key), Put: cloneCells(m.Put), Delete: cloneCells(m.Delete)}
		c.keys = append(c.keys, owned[i].Key)
	}
	c.apply = func() error { return t.real.Mutate(context.Background(), owned) }
	c.applyPart = func() error { return t.real.Mutate(context.Background(), owned[len(owned)/2:]) }
	return t.link.send(c)
}

func (t linkedTable) Get(ctx context.Context, keys [][]byte, filter table.Filter, visit func(int, table.Row) error) error {
	return t.link.send(call{table: t.name, keys: keys, apply: func() error { return t.real.Get(ctx, keys, filter, visit) }})
}

func (t linkedTable) Scan(ctx context.Context, ranges []table.Range, filter table.Filter, visit func(table.Row) error) error {
	slowly := func(row table.Row) error {
		t.link.delay()
		return visit(row)
	}
	return t.link.send(call{table: t.name, apply: func() error { return t.real.Scan(ctx, ranges, filter, slowly) }})
}

func (t linkedTable) DeleteRanges(_ context.Context, ranges []table.Range) error {
	// On HBase this is a scan and then markers for the cells seen, so it cannot
	// land late on newer cells.
	return t.link.send(call{table: t.name, apply: func() error { return t.real.DeleteRanges(context.Background(), ranges) }})
}

func (t linkedTable) Increment(_ context.Context, key []byte, family string, qualifier []byte, by int64) (int64, error) {
	sum := new(int64)
	err := t.link.send(call{table: t.name, write: true, apply: func() (err error) {
		*sum, err = t.real.Increment(context.Background(), key, family, qualifier, by)
		return err
	}})
	if err != nil {
		return 0, err
	}
	return *sum, nil
}

func (t linkedTable) CompareAndSet(_ context.Context, swaps []table.Swap) ([]bool, error) {
	held := new([]bool)
	err := t.link.send(call{table: t.name, write: true, apply: func() (err error) {
		*held, err = t.real.CompareAndSet(context.Background(), swaps)
		return err
	}})
	if err != nil {
		return nil, err
	}
	return *held, nil
}
