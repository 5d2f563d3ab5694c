// Package peers knows which adapters use the tables, and deals the partitions out among them.
//
// Each adapter keeps changing a row of its own, its beat, and holds a lease while
// the others see it change. A lease only saves repeated work: two adapters that
// both think they hold a partition are kept safe by its checkpoint. The store
// gives each beat its timestamp, so a beat also tells an adapter what the store's clock says.
//
// A Roster is safe for concurrent use, but only one goroutine may call Meet.
package peers

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/promtsd/promtsd/storage/clock"
	"github.com/promtsd/promtsd/storage/control"
	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/table"
)

// The row of an adapter is deleted once it is silent for this many leases.
const leasesUntilForgotten = 30

// Claim is what an adapter tells the others of itself.
type Claim struct {
	// Format is the newest that it knows.
	Format int `json:"format"`
	// Retention is 0 to keep samples for ever.
	Retention time.Duration `json:"retention,omitempty"`
}

// beat is a row's value, but for its last bytes. Those are a count, which is all
// that an adapter of format 1 writes or reads.
type beat struct {
	Claim
	Time    int64 `json:"time"`
	InDoubt bool  `json:"inDoubt,omitempty"`
}

const countBytes = 8

// Peer is another adapter whose row has not been forgotten.
type Peer struct {
	Claim
	// Beating says that the row changed just now, so the adapter is surely alive.
	Beating bool
}

// Options describes this adapter.
type Options struct {
	Claim Claim
	Lease time.Duration
	Clock *clock.Clock
	// ReadOnly keeps the adapter off the roster, and Alone says that there can be no other.
	ReadOnly, Alone bool
}

// Roster is the adapters as this one last saw them.
type Roster struct {
	rows     table.Table
	options  Options
	beats    uint64
	lastMeet clock.Reading

	mu       sync.Mutex
	self     uint64
	live     []uint64 // sorted
	lastRows map[uint64]beatRow
}

// beatRow is the row of an adapter, as last read.
type beatRow struct {
	beat
	value     []byte
	timestamp int64
	beating   bool
	// silence is how long the row has been seen not to change.
	silence time.Duration
}

// New returns a roster with this adapter alone on it.
func New(rows table.Table, options Options) *Roster {
	r := &Roster{rows: rows, options: options, self: rand.Uint64(), lastMeet: options.Clock.Read()}
	if !options.ReadOnly {
		r.live = []uint64{r.self}
	}
	return r
}

// Count is the number of live adapters that write.
func (r *Roster) Count() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.live)
}

// Holds reports whether a partition is this adapter's to flush.
func (r *Roster) Holds(partition int) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.live) > 0 && r.live[partition%len(r.live)] == r.self
}

// Others lists the other adapters, those that have lately gone silent included.
func (r *Roster) Others() []Peer {
	r.mu.Lock()
	defer r.mu.Unlock()
	var others []Peer
	for id, peer := range r.lastRows {
		if id != r.self {
			others = append(others, Peer{Claim: peer.Claim, Beating: peer.beating})
		}
	}
	return others
}

// Meet renews this adapter's lease, reads the others', and checks its clock.
func (r *Roster) Meet(ctx context.Context) error {
	began := r.options.Clock.Read()
	written, err := r.beat(ctx)
	if err != nil || r.options.Alone {
		return err
	}
	rows, err := r.read(ctx)
	if err != nil {
		return err
	}
	if written != nil && !bytes.Equal(rows[r.self].value, written) {
		// The store's clock has stepped back, so this row hides every new beat.
		rows, err = r.moveToNewRow(ctx)
		if err != nil {
			return err
		}
	}
	gone := r.updateLive(rows, began)
	r.checkClock(began)
	r.lastMeet = began
	if r.options.ReadOnly {
		return nil
	}
	return r.forget(ctx, gone...)
}

// Leave hands this adapter's partitions on at once.
func (r *Roster) Leave(ctx context.Context) error {
	if r.options.ReadOnly {
		return nil
	}
	return r.forget(ctx, r.self)
}

func rowOf(id uint64) []byte { return binary.BigEndian.AppendUint64([]byte(control.PeerPrefix), id) }

func (r *Roster) beat(ctx context.Context) (written []byte, err error) {
	if r.options.ReadOnly {
		return nil, nil
	}
	wall := r.options.Clock
	written, err = json.Marshal(beat{Claim: r.options.Claim, Time: wall.Now().UnixMilli(), InDoubt: wall.Doubt() != nil})
	if err != nil {
		return nil, err
	}
	r.beats++
	written = binary.BigEndian.AppendUint64(written, r.beats)
	err = r.rows.Mutate(ctx, []table.Mutation{{Key: rowOf(r.self), Put: []table.Cell{{Family: control.Family, Value: written}}}})
	if err != nil {
		return nil, fmt.Errorf("renew the lease: %w", err)
	}
	return written, nil
}

// moveToNewRow beats under another ID, and reads the rows again.
func (r *Roster) moveToNewRow(ctx context.Context) (map[uint64]beatRow, error) {
	if err := r.forget(ctx, r.self); err != nil {
		return nil, err
	}
	r.mu.Lock()
	r.self = rand.Uint64()
	r.mu.Unlock()
	if _, err := r.beat(ctx); err != nil {
		return nil, err
	}
	return r.read(ctx)
}

func (r *Roster) read(ctx context.Context) (map[uint64]beatRow, error) {
	rows := map[uint64]beatRow{}
	err := r.rows.Scan(ctx, []table.Range{table.Prefix([]byte(control.PeerPrefix))}, table.Filter{}, func(row table.Row) error {
		peer := beatRow{value: bytes.Clone(row.Cells[0].Value), timestamp: row.Cells[0].Timestamp}
		if json.Unmarshal(peer.value[:max(0, len(peer.value)-countBytes)], &peer.beat) != nil {
			peer.beat = beat{Claim: Claim{Format: 1}}
		}
		rows[format.UID(row.Key[len(control.PeerPrefix):])] = peer
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("read the leases: %w", err)
	}
	return rows, nil
}

// updateLive takes every adapter's row, and returns the adapters to forget.
func (r *Roster) updateLive(rows map[uint64]beatRow, now clock.Reading) (gone []uint64) {
	// While the store was down, or this process was paused, no beat could be seen.
	watched := min(now.Monotonic.Sub(r.lastMeet.Monotonic), r.options.Lease/2)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.live = r.live[:0]
	for id, peer := range rows {
		if last, known := r.lastRows[id]; known && bytes.Equal(last.value, peer.value) {
			peer.silence = last.silence + watched
		} else {
			peer.beating = known
		}
		rows[id] = peer
		holdsLease := peer.silence < r.options.Lease && !peer.InDoubt
		switch {
		case id == r.self || holdsLease:
			r.live = append(r.live, id)
		case peer.silence > leasesUntilForgotten*r.options.Lease:
			gone = append(gone, id)
		}
	}
	r.lastRows = rows
	slices.Sort(r.live)
	return gone
}

// checkClock compares the clock with the store's or, failing that, with a sound adapter's.
func (r *Roster) checkClock(began clock.Reading) {
	wall := r.options.Clock
	if r.options.ReadOnly {
		return
	}
	agrees := wall.Compare(time.UnixMilli(r.lastRows[r.self].timestamp), began)
	if agrees {
		return
	}
	// Two clocks that were once sound must not go on confirming each other as they drift.
	for id, peer := range r.lastRows {
		isSoundPeer := id != r.self && peer.beating && peer.Time > 0 && !peer.InDoubt
		if isSoundPeer && wall.Doubt() != nil {
			wall.Confirm(time.UnixMilli(peer.Time), began)
		}
	}
}

// forget deletes by range, which goes by the cells' own timestamps and not by the store's clock.
func (r *Roster) forget(ctx context.Context, ids ...uint64) error {
	if len(ids) == 0 {
		return nil
	}
	var ranges []table.Range
	for _, id := range slices.Sorted(slices.Values(ids)) {
		ranges = append(ranges, table.Prefix(rowOf(id)))
	}
	if err := r.rows.DeleteRanges(ctx, ranges); err != nil {
		return fmt.Errorf("delete a lease: %w", err)
	}
	return nil
}
