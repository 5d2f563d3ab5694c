// Package table is the contract between the database and its back ends: sorted
// rows of timestamped cells, as in HBase.
//
// Every method is safe for concurrent use. A write that returns nil is durable
// and visible to every later read. A write that returns an error may have been
// applied in part or in whole, and may still land later.
package table

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"
)

// MaxKeyBytes bounds a row key. HBase allows 32767 bytes, but looks regions up
// with a key that also holds the table's name.
const MaxKeyBytes = 32000

// MaxCellBytes bounds a cell's key, qualifier and value together, just under
// HBase's default of 10 MiB.
const MaxCellBytes = 10<<20 - 1024

// MaxMutationBytes bounds the Size of one mutation, well under the 256 MiB that
// HBase allows a request.
const MaxMutationBytes = 64 << 20

// ErrRefused reports a row that the store will not read or write, however often
// it is asked. Other rows may be served.
var ErrRefused = errors.New("the store refuses the row")

// ErrNoTable reports a table that does not exist.
var ErrNoTable = errors.New("table does not exist")

// ErrNoFamily reports a column family that the table does not have.
var ErrNoFamily = errors.New("the table has no such column family")

// ErrEnough is for a visitor to return when it has seen all that it needs. Like
// any other error, it ends the call and comes back as it is.
var ErrEnough = errors.New("enough")

// Store is a set of tables.
type Store interface {
	// Exists reports whether the table exists. It writes nothing.
	Exists(ctx context.Context, name string) (bool, error)
	// Create makes a table and waits until it serves. A table that exists
	// already is left as it is, and is no error.
	Create(ctx context.Context, spec Spec) error
	// Table names a table without touching it.
	Table(name string) Table
	// Traits says how the store differs from HBase. It never changes.
	Traits() Traits
	// Close releases the store. Calls must have returned; later ones fail.
	Close() error
}

// Spec describes a new table. It keeps one version of a cell.
type Spec struct {
	Name     string
	Families []string
	// Splits are the row keys at which regions begin, where there are regions.
	Splits [][]byte
	// Transient marks rows that are dense and soon deleted.
	Transient bool
	// Expiry holds for a table that exists already, too. Without it, cells are kept for ever.
	Expiry Expiry
}

// Expiry ties a table to another, on which an operator may have set a time to live.
type Expiry struct {
	// With names the other table.
	With string
	// Margin is how much longer than the other's this table's cells live.
	Margin time.Duration
}

// Table holds rows in the unsigned byte order of their keys, which are never
// empty. The table keeps no argument once a call has returned, and a Row is
// valid only during the visit that receives it. Visits of one call never
// overlap, and an error from one ends the call and is returned as it is.
type Table interface {
	// Mutate applies each mutation atomically, in no particular order. Sending
	// the same mutations again is harmless.
	Mutate(ctx context.Context, mutations []Mutation) error
	// Get visits, once each and in no particular order, the rows among keys
	// that hold a cell which passes the filter. i is the row's index in keys.
	Get(ctx context.Context, keys [][]byte, filter Filter, visit func(i int, row Row) error) error
	// Scan visits, whole, once each and in key order, the rows in the ranges
	// that hold a cell which passes the filter. The ranges ascend and do not
	// overlap. A row is seen no older than any row visited before it.
	Scan(ctx context.Context, ranges []Range, filter Filter, visit func(row Row) error) error
	// DeleteRanges removes every row in the ranges, which ascend and do not
	// overlap. It is not atomic. Cells with a later timestamp than any that it removed
	// can be put there afterwards.
	DeleteRanges(ctx context.Context, ranges []Range) error
	// Increment adds to a big-endian int64, 0 if absent, and returns the sum.
	// It may add more than once, so the by numbers up to the sum are the
	// caller's alone, but others may be skipped.
	Increment(ctx context.Context, key []byte, family string, qualifier []byte, by int64) (int64, error)
	// CompareAndSet applies each swap atomically and on its own, and reports
	// for each whether its cell was seen to hold the new value, whoever put it
	// there. One call names a cell at most once. Like Increment, it replaces a
	// cell even if the store's clock has stepped back since that was written.
	CompareAndSet(ctx context.Context, swaps []Swap) ([]bool, error)
}

// Row is a key and its cells, ordered by family and then qualifier.
type Row struct {
	Key   []byte
	Cells []Cell
}

// Cell is the newest value of one column.
type Cell struct {
	Family    string
	Qualifier []byte
	Value     []byte
	// Timestamp is in Unix milliseconds. In a write, 0 asks for the store's clock.
	Timestamp int64
}

// Mutation changes one row. A column is not both put and deleted.
//
// A store that can apply a write late, or twice, orders the writes to a column
// by timestamp: a put replaces older cells, and a delete hides those at or
// before its timestamp. Any other store may apply them as they come, so callers
// give the writes to a column rising timestamps.
type Mutation struct {
	Key    []byte
	Put    []Cell
	Delete []Cell // Values are ignored.
}

// Size is what the cell adds to a mutation of the row. HBase repeats the key in each cell.
func (c *Cell) Size(key []byte) int {
	const framing = 24
	return framing + len(key) + len(c.Family) + len(c.Qualifier) + len(c.Value)
}

// Size is what the mutation takes in a request.
func (m *Mutation) Size() int {
	size := 0
	for i := range m.Put {
		size += m.Put[i].Size(m.Key)
	}
	for i := range m.Delete {
		size += m.Delete[i].Size(m.Key)
	}
	return size
}

// CheckLimits returns ErrRefused for a mutation past the limits that every back end shares.
func (m *Mutation) CheckLimits() error {
	if len(m.Key) == 0 || len(m.Key) > MaxKeyBytes {
		return fmt.Errorf("%w: a row key has %d bytes, and must have 1 to %d", ErrRefused, len(m.Key), MaxKeyBytes)
	}
	size := m.Size()
	if size <= MaxCellBytes {
		return nil
	}
	if size > MaxMutationBytes {
		return fmt.Errorf("%w: a mutation has %d bytes, and the limit is %d", ErrRefused, size, MaxMutationBytes)
	}
	for _, cell := range m.Put {
		size := len(m.Key) + len(cell.Qualifier) + len(cell.Value)
		if size > MaxCellBytes {
			return fmt.Errorf("%w: a cell has %d bytes, and the limit is %d", ErrRefused, size, MaxCellBytes)
		}
	}
	return nil
}

// Swap sets a cell to New if it holds Old. An empty Old means that it is absent.
// New is never empty.
type Swap struct {
	Key       []byte
	Family    string
	Qualifier []byte
	Old, New  []byte
}

// Filter narrows a read. The zero value passes everything.
type Filter struct {
	// Family, if set, is the only family read.
	Family string
	// KeysOnly leaves values empty.
	KeysOnly bool
	// Since passes only the cells with a timestamp at or after it.
	Since int64
	// KeyPattern lets a scan skip the rows whose key, read as Latin-1, does not
	// match this Java regular expression. It only saves work: a store may
	// ignore it, so callers check keys themselves.
	KeyPattern string
	// DeletedGaps tells a scan that many rows between its ranges were deleted
	// lately, and few within them. It only saves work.
	DeletedGaps bool
}

// Range is the keys from Start up to but excluding Stop. An empty Start or
// Stop leaves that side open.
type Range struct {
	Start, Stop []byte
}

// Prefix returns the range of the keys that begin with prefix.
func Prefix(prefix []byte) Range {
	for i := len(prefix) - 1; i >= 0; i-- {
		if prefix[i] != 0xff {
			stop := bytes.Clone(prefix[:i+1])
			stop[i]++
			return Range{Start: prefix, Stop: stop}
		}
	}
	return Range{Start: prefix}
}

// Single returns the range that holds one key.
func Single(key []byte) Range {
	return Range{Start: key, Stop: append(bytes.Clone(key), 0)}
}
