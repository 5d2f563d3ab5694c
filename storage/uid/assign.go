package uid

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/table"
)

const (
	assignBatch    = 4096
	assignAttempts = 16
	assignTimeout  = 30 * time.Second
)

// assigner gives out the UIDs of one kind.
//
// It follows stock's order, so that any number of writers leave one UID to a
// name: draw a UID, claim its row for the name, then claim the name's row. A
// UID is used only once the name's row holds it. Unlike stock it draws a block
// at once, and clears the UID's row when it loses a name to another writer.
type assigner struct {
	rows      table.Table
	kind      Kind
	qualifier []byte
	space     *space
	counters  *counters
	// turn admits one call at a time, so that this process wastes no UID on a race with itself.
	turn *semaphore.Weighted
}

func newAssigner(rows table.Table, space *space, counters *counters) *assigner {
	return &assigner{
		rows:      rows,
		kind:      space.kind,
		qualifier: []byte(space.kind.String()),
		space:     space,
		counters:  counters,
		turn:      semaphore.NewWeighted(1),
	}
}

func (a *assigner) assign(ctx context.Context, names []string) ([]uint64, error) {
	if err := a.turn.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer a.turn.Release(1)
	ids := make([]uint64, len(names))
	var claims []claim
	for i, name := range names {
		ids[i] = a.space.ids.get(name)
		if ids[i] != 0 {
			continue
		}
		key := latin1(a.space.alphabet.Escape(name))
		if key == nil {
			return nil, fmt.Errorf("the name %.100q cannot be stored", name)
		}
		claims = append(claims, claim{name: strings.Clone(name), key: key, result: &ids[i]})
	}
	for batch := range slices.Chunk(claims, assignBatch) {
		if err := a.assignBatch(ctx, batch); err != nil {
			return nil, fmt.Errorf("assign %s UIDs: %w", a.kind, err)
		}
	}
	return ids, nil
}

// claim is a name on its way to a UID. key and uid are the keys of their two rows.
type claim struct {
	name     string
	key, uid []byte
	result   *uint64
}

func (a *assigner) assignBatch(ctx context.Context, claims []claim) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	// Stopping between the two claims would strand UIDs, so a caller who leaves does not.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), assignTimeout)
	defer cancel()
	for range assignAttempts {
		drawn, err := a.draw(ctx, claims)
		if err != nil || len(drawn) == 0 {
			return err
		}
		named, taken, err := a.claimUIDRows(ctx, drawn)
		if err != nil {
			return err
		}
		won, lost, err := a.swap(ctx, ForwardFamily, named)
		if err != nil {
			return err
		}
		for _, c := range won {
			*c.result = format.UID(c.uid)
			a.space.remember(c.name, *c.result)
		}
		vanished, err := a.adoptWinners(ctx, lost)
		claims = slices.Concat(taken, vanished)
		if err != nil || len(claims) == 0 {
			return err
		}
	}
	return fmt.Errorf("%d UIDs in a row were already taken: "+
		"the counter is behind (see stock's uid fsck), or a random space is nearly full", assignAttempts)
}

// draw sets a candidate UID in as many claims as the space has room for.
func (a *assigner) draw(ctx context.Context, claims []claim) ([]claim, error) {
	// Reading first leaves alone the counter of a full space, and a table that was replaced.
	if err := a.counters.refresh(ctx); err != nil {
		return nil, err
	}
	if err := a.counters.mayAssign(); err != nil {
		return nil, err
	}
	usage := a.counters.usage(a.kind)
	if usage.Random {
		return drawAtRandom(usage, claims), nil
	}
	count := min(uint64(len(claims)), usage.Capacity-usage.Used)
	if count == 0 {
		return nil, nil
	}
	last, err := a.counters.reserve(ctx, usage, count)
	if err != nil {
		return nil, err
	}
	drawn := 0
	for id := last - count + 1; id <= min(last, usage.Capacity); id++ {
		claims[drawn].uid = format.AppendUID(nil, id, usage.Width)
		drawn++
	}
	return claims[:drawn], nil
}

// drawAtRandom gives the claims distinct UIDs, which other names may have.
func drawAtRandom(usage Usage, claims []claim) []claim {
	claims = claims[:min(uint64(len(claims)), usage.Capacity)]
	drawn := map[uint64]bool{}
	for i := 0; i < len(claims); {
		id := 1 + rand.Uint64N(usage.Capacity)
		if drawn[id] {
			continue
		}
		drawn[id] = true
		claims[i].uid = format.AppendUID(nil, id, usage.Width)
		i++
	}
	return claims
}

// claimUIDRows writes each claim's name in the row of its UID, unless that has one.
//
// A swap costs HBase a sync for each row, and tag values come by the thousand.
// They need none: no writer draws them at random, so the counter gives each UID
// to one writer alone. The read finds those taken before a counter was set back.
func (a *assigner) claimUIDRows(ctx context.Context, claims []claim) (named, taken []claim, err error) {
	if a.kind != TagValue {
		return a.swap(ctx, ReverseFamily, claims)
	}
	keys := make([][]byte, len(claims))
	used := make([]bool, len(claims))
	for i, c := range claims {
		keys[i] = c.uid
	}
	err = a.rows.Get(ctx, keys, table.Filter{Family: ReverseFamily}, func(i int, row table.Row) error {
		used[i] = len(column(row, a.kind)) > 0
		return nil
	})
	if err != nil {
		return nil, nil, err
	}
	var puts []table.Mutation
	for i, c := range claims {
		if used[i] {
			taken = append(taken, c)
			continue
		}
		named = append(named, c)
		cell := table.Cell{Family: ReverseFamily, Qualifier: a.qualifier, Value: c.key}
		puts = append(puts, table.Mutation{Key: c.uid, Put: []table.Cell{cell}})
	}
	return named, taken, a.rows.Mutate(ctx, puts)
}

// swap writes each claim's cell in one family, where that cell is absent.
func (a *assigner) swap(ctx context.Context, family string, claims []claim) (won, lost []claim, err error) {
	swaps := make([]table.Swap, len(claims))
	for i, c := range claims {
		swaps[i] = table.Swap{Key: c.key, Family: family, Qualifier: a.qualifier, New: c.uid}
		if family == ReverseFamily {
			swaps[i].Key, swaps[i].New = c.uid, c.key
		}
	}
	swapped, err := a.rows.CompareAndSet(ctx, swaps)
	if err != nil {
		return nil, nil, err
	}
	for i, c := range claims {
		if swapped[i] {
			won = append(won, c)
		} else {
			lost = append(lost, c)
		}
	}
	return won, lost, nil
}

// adoptWinners takes the winners' UIDs, and returns the claims whose winner has since been deleted.
func (a *assigner) adoptWinners(ctx context.Context, lost []claim) (vanished []claim, err error) {
	if len(lost) == 0 {
		return nil, nil
	}
	names := make([]string, len(lost))
	cleanup := make([]table.Mutation, len(lost))
	for i, c := range lost {
		names[i] = c.name
		cleanup[i] = table.Mutation{Key: c.uid, Delete: []table.Cell{{Family: ReverseFamily, Qualifier: a.qualifier}}}
	}
	if err := a.rows.Mutate(ctx, cleanup); err != nil {
		return nil, err
	}
	ids, err := a.space.lookupIDs(ctx, names)
	if err != nil {
		return nil, err
	}
	for i, c := range lost {
		*c.result = ids[i]
		if ids[i] == 0 {
			vanished = append(vanished, c)
		}
	}
	return vanished, nil
}
