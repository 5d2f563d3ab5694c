package embedded

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/cockroachdb/pebble/v2"

	"github.com/promtsd/promtsd/storage/table"
)

// rows is one table.
type rows struct {
	store *Store
	name  string
}

// use runs one call on the table, giving it the prefix of the table's keys.
func (t *rows) use(ctx context.Context, call func(prefix byte) error) error {
	return t.store.admit(ctx, func() error {
		prefix, ok := t.store.prefix(t.name)
		if !ok {
			return fmt.Errorf("%s: %w", t.name, table.ErrNoTable)
		}
		return call(prefix)
	})
}

// cursor gathers cells into rows. It sees the store as of one moment.
type cursor struct {
	iter   *pebble.Iterator
	filter table.Filter
	row    table.Row
	arena  []byte
	family string
	rows   int
}

func (t *rows) read(ctx context.Context, filter table.Filter, walk func(c *cursor, prefix byte) error) error {
	return t.use(ctx, func(prefix byte) error {
		iter, err := t.store.db.NewIter(&pebble.IterOptions{LowerBound: []byte{prefix}, UpperBound: []byte{prefix + 1}})
		if err != nil {
			return err
		}
		err = walk(&cursor{iter: iter, filter: filter}, prefix)
		// A failed iterator looks like an exhausted one until it is closed.
		if closeErr := iter.Close(); closeErr != nil {
			return errors.Join(closeErr, err)
		}
		return err
	})
}

// gather reads into c.row the cells whose keys begin with shared, and leaves the iterator past them.
func (c *cursor) gather(ctx context.Context, shared []byte) error {
	c.rows++
	if c.rows%256 == 0 && ctx.Err() != nil {
		return ctx.Err()
	}
	c.row.Cells = c.row.Cells[:0]
	c.arena = c.arena[:0]
	for c.iter.Valid() && bytes.HasPrefix(c.iter.Key(), shared) {
		value, err := c.iter.ValueAndErr()
		if err != nil {
			return err
		}
		family, cell, err := parseCell(c.iter.Key()[len(shared):], value)
		if err != nil {
			return err
		}
		if c.family != string(family) {
			c.family = string(family)
		}
		isOfFamily := c.filter.Family == "" || c.filter.Family == c.family
		if isOfFamily && cell.Timestamp >= c.filter.Since {
			if c.filter.KeysOnly {
				cell.Value = nil
			}
			cell.Family = c.family
			cell.Qualifier = c.keep(cell.Qualifier)
			cell.Value = c.keep(cell.Value)
			c.row.Cells = append(c.row.Cells, cell)
		}
		c.iter.Next()
	}
	return c.iter.Error()
}

// keep copies bytes that the iterator only lends.
func (c *cursor) keep(b []byte) []byte {
	c.arena = append(c.arena, b...)
	return slices.Clip(c.arena[len(c.arena)-len(b):])
}

func (t *rows) Get(ctx context.Context, keys [][]byte, filter table.Filter, visit func(int, table.Row) error) error {
	byKey := make([]int, len(keys))
	for i := range byKey {
		byKey[i] = i
	}
	// Seeks that only go forward mostly stay within a block.
	slices.SortFunc(byKey, func(a, b int) int { return bytes.Compare(keys[a], keys[b]) })
	return t.read(ctx, filter, func(c *cursor, prefix byte) error {
		var shared, limit []byte
		for n, i := range byKey {
			shared = appendRow(shared[:0], prefix, keys[i])
			// Reading the row before has often brought the iterator far enough.
			isBehind := !c.iter.Valid() || bytes.Compare(c.iter.Key(), shared) < 0
			isRepeat := n > 0 && bytes.Equal(keys[i], keys[byKey[n-1]])
			if isBehind || isRepeat {
				// The limit keeps a missing row from costing a walk over deleted ones.
				limit = append(limit[:0], shared...)
				limit = append(limit, 0xff)
				c.iter.SeekGEWithLimit(shared, limit)
			}
			if err := c.gather(ctx, shared); err != nil {
				return err
			}
			c.row.Key = keys[i]
			if len(c.row.Cells) > 0 {
				if err := visit(i, c.row); err != nil {
					return err
				}
			}
		}
		return nil
	})
}

func (t *rows) Scan(ctx context.Context, ranges []table.Range, filter table.Filter, visit func(table.Row) error) error {
	return t.read(ctx, filter, func(c *cursor, prefix byte) error {
		var shared []byte
		for _, r := range ranges {
			lower, upper := bounds(prefix, r)
			if bytes.Compare(lower, upper) >= 0 {
				continue
			}
			c.iter.SetBounds(lower, upper)
			c.iter.First()
			for c.iter.Valid() {
				row, size, err := parseRow(c.row.Key[:0], c.iter.Key())
				if err != nil {
					return err
				}
				c.row.Key = row
				shared = append(shared[:0], c.iter.Key()[:size]...)
				if err := c.gather(ctx, shared); err != nil {
					return err
				}
				if len(c.row.Cells) > 0 {
					if err := visit(c.row); err != nil {
						return err
					}
				}
			}
			if err := c.iter.Error(); err != nil {
				return err
			}
		}
		return nil
	})
}
