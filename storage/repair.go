package storage

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/journal"
	"github.com/promtsd/promtsd/storage/table"
)

// SetAside is something that flushes pass over, so that it holds up nothing else.
type SetAside struct {
	// ID is the key, in hexadecimal, of the row or of the first record.
	ID string `json:"id"`
	// What and Why are in words.
	What string `json:"what"`
	Why  string `json:"why"`

	key []byte
	// records is the rows of the journal table that hold its bytes. A refused row has none of its own.
	records    []table.Range
	unreadable *journal.Unreadable
}

// ErrNotSetAside reports an ID that is not listed.
var ErrNotSetAside = errors.New("nothing is set aside under that ID")

func (db *DB) setAsideIn(p *journal.Partition) []SetAside {
	var all []SetAside
	add := func(item SetAside) {
		item.ID = fmt.Sprintf("%X", item.key)
		all = append(all, item)
	}
	aside := p.SetAside()
	for _, u := range aside.Unreadable {
		keys := p.Keys(u)
		what := fmt.Sprintf("unreadable journal records, %d in all", u.Through-u.From+1)
		add(SetAside{What: what, Why: u.Why, key: keys.Start, records: []table.Range{keys}, unreadable: &u})
	}
	for _, key := range aside.Strays {
		keys := table.Range{Start: key, Stop: append(slices.Clip(key), 0)}
		add(SetAside{What: "a stray row in the journal", Why: "no record has such a key", key: key, records: []table.Range{keys}})
	}
	for _, row := range aside.Refused {
		add(SetAside{What: "samples for an unwritable row", Why: row.Why, key: row.Key})
	}
	return all
}

// SetAside lists what is set aside, and names the series of each refused row.
func (db *DB) SetAside(ctx context.Context) ([]SetAside, error) {
	if err := db.journal.Follow(ctx); err != nil {
		return nil, err
	}
	all := []SetAside{}
	for _, p := range db.journal.Partitions() {
		all = append(all, db.setAsideIn(p)...)
	}
	for i, item := range all {
		if item.records != nil {
			continue
		}
		id, base, _ := db.layout.ParseKey(nil, item.key)
		described, err := db.labelsOf(ctx, format.TSUID(id))
		if err != nil {
			return nil, err
		}
		all[i].What += fmt.Sprintf(", of %s from %s", described, timeText(base))
	}
	return all, nil
}

// Retry tries again to write a refused row, or to read unreadable records. The
// samples that it recovers from those count as a new write.
func (db *DB) Retry(ctx context.Context, id string) error {
	number, item, err := db.findSetAside(ctx, id)
	if err != nil {
		return err
	}
	p := db.journal.Partitions()[number]
	switch {
	case item.unreadable != nil:
		if err := p.Recover(ctx, *item.unreadable); err != nil {
			return err
		}
		return db.Drop(ctx, id)
	case item.records != nil:
		return errors.New(item.Why)
	}
	if err := db.flushAll(ctx, number, nil); err != nil {
		return err
	}
	if _, item, err = db.findSetAside(ctx, id); err == nil {
		return errors.New(item.Why)
	}
	if errors.Is(err, ErrNotSetAside) {
		return nil
	}
	return err
}

// Drop gives up what is set aside, for good.
func (db *DB) Drop(ctx context.Context, id string) error {
	number, item, err := db.findSetAside(ctx, id)
	if err != nil {
		return err
	}
	if err := db.flushAll(ctx, number, [][]byte{item.key}); err != nil {
		return err
	}
	if err := db.control.DeleteRanges(ctx, item.records); err != nil {
		return err
	}
	db.logger.Warn("What was set aside is dropped", "id", id, "what", item.What)
	return db.journal.Partitions()[number].Refresh(ctx)
}

func (db *DB) findSetAside(ctx context.Context, id string) (partition int, item SetAside, err error) {
	if err := db.writable(ctx); err != nil {
		return 0, item, err
	}
	if err := db.journal.Follow(ctx); err != nil {
		return 0, item, err
	}
	for number, p := range db.journal.Partitions() {
		for _, item := range db.setAsideIn(p) {
			if item.ID == id {
				return number, item, nil
			}
		}
	}
	return 0, item, fmt.Errorf("%w: %q", ErrNotSetAside, id)
}

// TrustClock is an operator's word that this machine's clock is right, so that retention catches up with it.
func (db *DB) TrustClock(ctx context.Context) error {
	if err := db.writable(ctx); err != nil {
		return err
	}
	return db.retention.TrustClock(ctx)
}

// warnOfSetAside tells a query of what is set aside in the partitions that it reads.
func (q *search) warnOfSetAside() {
	read := map[*journal.Partition]bool{}
	for _, metric := range q.metrics {
		read[q.db.journal.PartitionOf(metric)] = true
	}
	for _, p := range q.db.journal.Partitions() {
		if q.named && !read[p] {
			continue
		}
		aside := p.SetAside()
		if len(aside.Unreadable)+len(aside.Strays) > 0 {
			q.warn("samples may be missing, since some journal records cannot be read: see promtsd repair")
		}
		for _, row := range aside.Refused {
			if q.touches(row.Key) {
				q.warn(fmt.Sprintf("row %X cannot be written, so its new samples wait in the journal: see promtsd repair", row.Key))
			}
		}
	}
}

func (q *search) touches(rowKey []byte) bool {
	id, base, _ := q.db.layout.ParseKey(nil, rowKey)
	inRange := base <= q.selector.End && base+format.Hour > q.selector.Start
	return inRange && slices.ContainsFunc(q.found, func(c *candidate) bool { return c.ID == format.TSUID(id) })
}
