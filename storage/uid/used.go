package uid

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/promtsd/promtsd/storage/format"
)

// fewOrphans is how many nameless UIDs any stock site may have gathered.
const fewOrphans = 8

// Used is distinct UIDs that the data refers to, by kind.
type Used [len(Kinds)][]uint64

// Collector gathers the UIDs that series use.
type Collector struct {
	// Floors leaves out the UIDs of each kind up to its floor.
	Floors [len(Kinds)]uint64

	layout format.Layout
	sets   [len(Kinds)]map[uint64]bool
}

// NewCollector returns one that has seen no series.
func NewCollector(layout format.Layout) *Collector {
	return &Collector{layout: layout, sets: [...]map[uint64]bool{{}, {}, {}}}
}

// AddSeries adds the UIDs of one series.
func (c *Collector) AddSeries(id format.TSUID) {
	c.add(Metric, c.layout.Metric(id))
	for key, value := range c.layout.Tags(id) {
		c.add(TagKey, key)
		c.add(TagValue, value)
	}
}

func (c *Collector) add(kind Kind, id uint64) {
	if id > c.Floors[kind] {
		c.sets[kind][id] = true
	}
}

// Used returns what was gathered.
func (c *Collector) Used() Used {
	var used Used
	for kind, set := range c.sets {
		used[kind] = slices.Collect(maps.Keys(set))
	}
	return used
}

// UsedInKeys returns the UIDs of some row keys.
func UsedInKeys(layout format.Layout, keys [][]byte) Used {
	collector := NewCollector(layout)
	for _, key := range keys {
		if id, _, ok := layout.ParseKey(nil, key); ok {
			collector.AddSeries(format.TSUID(id))
		}
	}
	return collector.Used()
}

// CheckAll refuses a table whose counters would give out any of the UIDs again.
func (used Used) CheckAll(ctx context.Context, uids *Table) error {
	for _, kind := range Kinds {
		// A random UID without a name is most likely one that stock deleted, and is hardly ever drawn again.
		if uids.LastUsage(kind).Random {
			continue
		}
		lost, err := uids.Lost(ctx, kind, used[kind])
		if err != nil {
			return err
		}
		if len(lost) > 0 {
			return fmt.Errorf("%w: its %s counter is at %d but the data uses UID %d, so it is an older copy or another site's",
				ErrMismatch, kind, uids.LastUsage(kind).Used, slices.Max(lost))
		}
	}
	return nil
}

// CheckMost is CheckAll, but allows for the orphans that a stock site gathers.
func (used Used) CheckMost(ctx context.Context, uids *Table) error {
	orphans, total := 0, 0
	for _, kind := range Kinds {
		lost, err := uids.Lost(ctx, kind, used[kind])
		if err != nil {
			return err
		}
		orphans += len(lost)
		total += len(used[kind])
	}
	if orphans > total/2 || orphans > max(fewOrphans, total/10) {
		return fmt.Errorf("%w: it never gave out %d of %d UIDs found in the data, so it is an older copy or another site's",
			ErrMismatch, orphans, total)
	}
	return nil
}
