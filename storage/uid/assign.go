package uid

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/table"
)

const (
	assignBatch    = 4096
	assignAttempts = 16
	assignTimeout  = 30 * time.Second
)

// Assign gives a UID to each of the distinct names, for which Lookup has just
// found none. A name gets 0 if the space is full.
//
// It follows stock's order, so that any number of writers leave one UID to a
// name: draw a UID, claim its row for the name, then claim the name's row. A
// UID is used only once the name's row holds it. Unlike stock it draws a block
// at once, and clears the UID's row when it loses a name to another writer.
func (t *Table) Assign(ctx context.Context, kind Kind, names []string) ([]uint64, error) {
	space := &t.spaces[kind]
	if err := space.assigning.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer space.assigning.Release(1)
	ids := make([]uint64, len(names))
	var claims []claim
	for i, name := range names {
		if ids[i] = space.ids.get(name); ids[i] != 0 {
			continue
		}
		key := latin1(t.options.Alphabet.Escape(name))
		if key == nil {
			return nil, fmt.Errorf("the name %.100q cannot be stored", name)
		}
		claims = append(claims, claim{name: strings.Clone(name), key: key, result: &ids[i]})
	}
	for batch := range slices.Chunk(claims, assignBatch) {
		if err := t.assignBatch(ctx, kind, batch); err != nil {
			return nil, fmt.Errorf("assign %s UIDs: %w", kind, err)
		}
	}
	return ids, nil
}

type claim struct {
	name     string
	key, uid []byte
	result   *uint64
}

func (t *Table) assignBatch(ctx context.Context, kind Kind, claims []claim) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	// Stopping between the two claims would strand UIDs, so a caller who leaves does not.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), assignTimeout)
	defer cancel()
	for range assignAttempts {
		drawn, err := t.draw(ctx, kind, claims)
		if err != nil || len(drawn) == 0 {
			return err
		}
		named, taken, err := t.name(ctx, kind, drawn)
		if err != nil {
			return err
		}
		won, lost, err := t.swap(ctx, kind, ForwardFamily, named)
		if err != nil {
			return err
		}
		for _, c := range won {
			*c.result = format.UID(c.uid)
			t.spaces[kind].ids.put(c.name, *c.result)
			t.spaces[kind].names.put(*c.result, c.name)
		}
		vanished, err := t.concede(ctx, kind, lost)
		if claims = slices.Concat(taken, vanished); err != nil || len(claims) == 0 {
			return err
		}
	}
	return fmt.Errorf("%d UIDs in a row were already taken: the counter is behind (see stock's uid fsck), or a random space is nearly full", assignAttempts)
}

// draw sets a candidate UID in as many claims as the space has room for.
func (t *Table) draw(ctx context.Context, kind Kind, claims []claim) ([]claim, error) {
	// Reading first leaves alone the counter of a full space, and a table that was replaced.
	if _, err := t.Usage(ctx); err != nil {
		return nil, err
	}
	if err := t.mayAssign(); err != nil {
		return nil, err
	}
	usage := t.LastUsage(kind)
	if usage.Random {
		drawn := map[uint64]bool{0: true}
		claims = claims[:min(uint64(len(claims)), usage.Capacity)]
		for i := 0; i < len(claims); {
			if id := 1 + rand.Uint64N(usage.Capacity); !drawn[id] {
				drawn[id], claims[i].uid = true, format.AppendUID(nil, id, usage.Width)
				i++
			}
		}
		return claims, nil
	}
	count := min(uint64(len(claims)), usage.Capacity-usage.Used)
	if count == 0 {
		return nil, nil
	}
	sum, err := t.rows.Increment(ctx, []byte(counterRow), ForwardFamily, []byte(kind.String()), int64(count))
	if err != nil {
		return nil, err
	}
	t.observe(kind, uint64(sum)-count, usage.Used)
	if err := t.mayAssign(); err != nil {
		return nil, err
	}
	t.spaces[kind].saw(uint64(sum))
	drawn := 0
	for id := uint64(sum) - count + 1; id <= min(uint64(sum), usage.Capacity); id++ {
		claims[drawn].uid = format.AppendUID(nil, id, usage.Width)
		drawn++
	}
	return claims[:drawn], nil
}

// name writes each claim's name in the row of its UID, unless that has one.
//
// A swap costs HBase a sync for each row, and tag values come by the thousand.
// They need none: no writer draws them at random, so the counter gives each UID
// to one writer alone. The read finds those taken before a counter was set back.
func (t *Table) name(ctx context.Context, kind Kind, claims []claim) (named, taken []claim, err error) {
	if kind != TagValue {
		return t.swap(ctx, kind, ReverseFamily, claims)
	}
	keys, used := make([][]byte, len(claims)), make([]bool, len(claims))
	for i, c := range claims {
		keys[i] = c.uid
	}
	err = t.rows.Get(ctx, keys, table.Filter{Family: ReverseFamily}, func(i int, row table.Row) error {
		used[i] = len(column(row, kind)) > 0
		return nil
	})
	if err != nil {
		return nil, nil, err
	}
	var puts []table.Mutation
	qualifier := []byte(kind.String())
	for i, c := range claims {
		if used[i] {
			taken = append(taken, c)
			continue
		}
		named = append(named, c)
		puts = append(puts, table.Mutation{Key: c.uid, Put: []table.Cell{{Family: ReverseFamily, Qualifier: qualifier, Value: c.key}}})
	}
	return named, taken, t.rows.Mutate(ctx, puts)
}

// swap writes each claim's cell in one family, where that cell is absent.
func (t *Table) swap(ctx context.Context, kind Kind, family string, claims []claim) (won, lost []claim, err error) {
	swaps := make([]table.Swap, len(claims))
	qualifier := []byte(kind.String())
	for i, c := range claims {
		swaps[i] = table.Swap{Key: c.key, Family: family, Qualifier: qualifier, New: c.uid}
		if family == ReverseFamily {
			swaps[i].Key, swaps[i].New = c.uid, c.key
		}
	}
	swapped, err := t.rows.CompareAndSet(ctx, swaps)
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

// concede takes the winners' UIDs, and returns the claims whose winner has since been deleted.
func (t *Table) concede(ctx context.Context, kind Kind, lost []claim) (vanished []claim, err error) {
	if len(lost) == 0 {
		return nil, nil
	}
	names := make([]string, len(lost))
	cleanup := make([]table.Mutation, len(lost))
	for i, c := range lost {
		names[i] = c.name
		cleanup[i] = table.Mutation{Key: c.uid, Delete: []table.Cell{{Family: ReverseFamily, Qualifier: []byte(kind.String())}}}
	}
	if err := t.rows.Mutate(ctx, cleanup); err != nil {
		return nil, err
	}
	ids, err := t.Lookup(ctx, kind, names)
	if err != nil {
		return nil, err
	}
	for i, c := range lost {
		if *c.result = ids[i]; ids[i] == 0 {
			vanished = append(vanished, c)
		}
	}
	return vanished, nil
}
