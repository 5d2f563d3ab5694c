// Package control keeps the small records that adapters share. They are rows of
// the journal table that sort after every partition.
//
// A record changes only by compare-and-set. Unlike a put, that replaces a cell
// whatever the clocks have done, and it cannot land late on a newer value.
package control

import (
	"bytes"
	"context"
	"encoding/json"

	"github.com/promtsd/promtsd/storage/table"
)

// Family is the journal table's column family.
const Family = "j"

// The keys of the records. Each adapter has one that begins with PeerPrefix.
const (
	SchemaRow    = "\xf0"
	PeerPrefix   = "\xf1"
	CheckedRow   = "\xf2"
	ExemptRow    = "\xf2x"
	RetentionRow = "\xf3"
	TicketRow    = "\xf4"
	FenceRow     = "\xf5"
	UIDRow       = "\xf7"
	// ElectionPrefix begins the rows of the terms of HA clusters.
	ElectionPrefix = "\xf8"
)

// Read returns the value of one row, or nil.
func Read(ctx context.Context, rows table.Table, key string) (value []byte, err error) {
	err = rows.Get(ctx, [][]byte{[]byte(key)}, table.Filter{}, func(_ int, row table.Row) error {
		value = bytes.Clone(row.Cells[0].Value)
		return nil
	})
	return value, err
}

// Swap replaces one row's value if it is still old, and reports whether the row now holds next.
func Swap(ctx context.Context, rows table.Table, key string, old, next []byte) (bool, error) {
	held, err := rows.CompareAndSet(ctx, []table.Swap{{Key: []byte(key), Family: Family, Old: old, New: next}})
	return err == nil && held[0], err
}

// Record is a row that holds a T as JSON. One that is absent or damaged reads as
// the zero T, so that must be a safe value to start again from.
type Record[T any] struct {
	Rows table.Table
	Key  string
}

// Read returns the stored value.
func (r Record[T]) Read(ctx context.Context) (T, error) {
	stored, err := Read(ctx, r.Rows, r.Key)
	return Decode[T](stored), err
}

// Update stores what change makes of the stored value, and returns it. change
// runs again if another adapter gets in between. Its error leaves the record as it is.
func (r Record[T]) Update(ctx context.Context, change func(*T) error) (T, error) {
	var none T
	for {
		stored, err := Read(ctx, r.Rows, r.Key)
		if err != nil {
			return none, err
		}
		value := Decode[T](stored)
		if err := change(&value); err != nil {
			return none, err
		}
		next, err := json.Marshal(value)
		if err != nil || bytes.Equal(next, stored) {
			return value, err
		}
		swapped, err := Swap(ctx, r.Rows, r.Key, stored, next)
		if err != nil {
			return none, err
		}
		if swapped {
			return value, nil
		}
	}
}

// Decode reads the value of a Record.
func Decode[T any](stored []byte) T {
	var value, none T
	if json.Unmarshal(stored, &value) != nil {
		return none
	}
	return value
}
