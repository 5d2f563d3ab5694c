// Package repair lists what flushes have set aside, and carries out an operator's orders for it.
package repair

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/promtsd/promtsd/storage/flush"
	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/health"
	"github.com/promtsd/promtsd/storage/journal"
	"github.com/promtsd/promtsd/storage/naming"
	"github.com/promtsd/promtsd/storage/retention"
	"github.com/promtsd/promtsd/storage/table"
)

// ErrNotSetAside reports an ID that is not listed.
var ErrNotSetAside = errors.New("nothing is set aside under that ID")

// Item is something that flushes pass over, so that it holds up nothing else.
type Item struct {
	// ID is the key, in hexadecimal, of the row or of the first record.
	ID string `json:"id"`
	// What and Why are in words.
	What string `json:"what"`
	Why  string `json:"why"`

	partition int
	key       []byte
	// records is the rows of the journal table that hold its bytes. A refused row has none of its own.
	records    []table.Range
	unreadable *journal.Unreadable
}

func (i *Item) isRefusedRow() bool { return i.records == nil }

// Options is what a repair works with.
type Options struct {
	Health    *health.Monitor
	Journal   *journal.Journal
	Flusher   *flush.Flusher
	Describer *naming.Describer
	Retention *retention.Policy
	Logger    *slog.Logger
}

// Repairer is safe for concurrent use.
type Repairer struct{ options Options }

// New returns a repairer.
func New(options Options) *Repairer { return &Repairer{options: options} }

// Count is the number of items that this adapter knows of. It answers from memory.
func (r *Repairer) Count() int { return len(r.known()) }

func (r *Repairer) known() []Item {
	all := []Item{}
	for number, partition := range r.options.Journal.Partitions() {
		add := func(item Item) {
			item.partition = number
			item.ID = fmt.Sprintf("%X", item.key)
			all = append(all, item)
		}
		aside := partition.SetAside()
		for _, stretch := range aside.Unreadable {
			keys := partition.Keys(stretch)
			what := fmt.Sprintf("unreadable journal records, %d in all", stretch.Count())
			add(Item{What: what, Why: stretch.Why, key: keys.Start, records: []table.Range{keys}, unreadable: &stretch})
		}
		for _, key := range aside.Strays {
			records := []table.Range{table.Single(key)}
			add(Item{What: "a stray row in the journal", Why: "no record has such a key", key: key, records: records})
		}
		for _, row := range aside.Refused {
			add(Item{What: "samples for an unwritable row", Why: row.Why, key: row.Key})
		}
	}
	return all
}

// List returns what is set aside, and names the series of each refused row.
func (r *Repairer) List(ctx context.Context) ([]Item, error) {
	if err := r.options.Journal.Follow(ctx); err != nil {
		return nil, err
	}
	all := r.known()
	for i, item := range all {
		if !item.isRefusedRow() {
			continue
		}
		id, base, _ := r.options.Describer.Layout.ParseKey(nil, item.key)
		series, err := r.options.Describer.Labels(ctx, format.TSUID(id))
		if err != nil {
			return nil, err
		}
		all[i].What += fmt.Sprintf(", of %s from %s", series, format.TimeText(base))
	}
	return all, nil
}

// Retry tries again to write a refused row, or to read unreadable records. The
// samples that it recovers from those count as a new write.
func (r *Repairer) Retry(ctx context.Context, id string) error {
	item, err := r.find(ctx, id)
	switch {
	case err != nil:
		return err
	case item.isRefusedRow():
		return r.retryRow(ctx, item)
	case item.unreadable == nil:
		return errors.New(item.Why)
	}
	if err := r.options.Journal.Partitions()[item.partition].Recover(ctx, *item.unreadable); err != nil {
		return err
	}
	return r.Drop(ctx, id)
}

// retryRow flushes, since every flush tries a refused row again.
func (r *Repairer) retryRow(ctx context.Context, item Item) error {
	if err := r.options.Flusher.Partition(ctx, item.partition, nil); err != nil {
		return err
	}
	still, err := r.find(ctx, item.ID)
	switch {
	case errors.Is(err, ErrNotSetAside):
		return nil
	case err != nil:
		return err
	}
	return errors.New(still.Why)
}

// Drop gives up what is set aside, for good.
func (r *Repairer) Drop(ctx context.Context, id string) error {
	item, err := r.find(ctx, id)
	if err != nil {
		return err
	}
	if err := r.options.Flusher.Partition(ctx, item.partition, [][]byte{item.key}); err != nil {
		return err
	}
	partition := r.options.Journal.Partitions()[item.partition]
	if err := partition.DeleteRows(ctx, item.records); err != nil {
		return err
	}
	r.options.Logger.Warn("What was set aside is dropped", "id", id, "what", item.What)
	return partition.Refresh(ctx)
}

func (r *Repairer) find(ctx context.Context, id string) (Item, error) {
	if err := r.options.Health.Writable(ctx); err != nil {
		return Item{}, err
	}
	if err := r.options.Journal.Follow(ctx); err != nil {
		return Item{}, err
	}
	for _, item := range r.known() {
		if item.ID == id {
			return item, nil
		}
	}
	return Item{}, fmt.Errorf("%w: %q", ErrNotSetAside, id)
}

// TrustClock is an operator's word that this machine's clock is right, so that retention catches up with it.
func (r *Repairer) TrustClock(ctx context.Context) error {
	if err := r.options.Health.Writable(ctx); err != nil {
		return err
	}
	return r.options.Retention.TrustClock(ctx)
}
