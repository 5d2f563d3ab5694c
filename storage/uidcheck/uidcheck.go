// Package uidcheck makes sure that the UID table belongs with the data.
//
// HBase's tables are backed up and restored one by one. A UID table that is older
// than the data, or another site's, would give a used UID to a new name, and two
// series would merge. So the journal table records the UID table's identity, and
// each start compares the table with that record and with the data.
package uidcheck

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"slices"
	"sync/atomic"
	"time"

	"github.com/promtsd/promtsd/storage/catalog"
	"github.com/promtsd/promtsd/storage/control"
	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/head"
	"github.com/promtsd/promtsd/storage/index"
	"github.com/promtsd/promtsd/storage/rows"
	"github.com/promtsd/promtsd/storage/table"
	"github.com/promtsd/promtsd/storage/uid"
)

const (
	// liveRenames is how many names of the identity may change under a running adapter. So few are
	// the work of stock's uid rename. At open nothing tells that from a copy which went its own way.
	liveRenames = 2
	// identityLife is how long a rename may go unrecorded while there are flushes.
	identityLife = time.Minute
)

// Checker compares the UID table with the data. It is safe for concurrent use.
type Checker struct {
	Catalog *catalog.Catalog
	UIDs    *uid.Table
	Head    *head.Head
	Index   *index.Index
	Now     func() time.Time
	Logger  *slog.Logger

	lastSaved atomic.Pointer[savedIdentity]
	logged    atomic.Bool
}

// savedIdentity is the state of the UID table when its identity was last recorded.
type savedIdentity struct {
	counters [len(uid.Kinds)]uint64
	epoch    uint64
	at       time.Time
}

func (s *savedIdentity) stillDescribes(now *savedIdentity) bool {
	return s.counters == now.counters && s.epoch == now.epoch && now.at.Sub(s.at) < identityLife
}

func (c *Checker) record() control.Record[uid.Identity] {
	return control.Record[uid.Identity]{Rows: c.Catalog.Table(c.Catalog.Names().Journal), Key: control.UIDRow}
}

// Adopt refuses a UID table that is not this data's, and otherwise records that it is.
// It needs the head to be loaded, and must come before any other change to the schema.
func (c *Checker) Adopt(ctx context.Context) error {
	if c.Catalog.Traits().RestoredWhole {
		return nil
	}
	if err := c.check(ctx); err != nil {
		return c.Catalog.Names().ExplainUIDError(err)
	}
	if c.Catalog.ReadOnly() {
		return nil
	}
	if err := c.Catalog.RecordTableNames(ctx); err != nil {
		return err
	}
	return c.RecordIdentity(ctx)
}

func (c *Checker) check(ctx context.Context) error {
	recorded, err := c.record().Read(ctx)
	if err != nil {
		return err
	}
	if err := c.UIDs.Verify(ctx, recorded, 0); err != nil {
		return err
	}
	// The record lags the journal, and the other tables' snapshots may be later than the journal's.
	if err := c.usedInHead().CheckAll(ctx, c.UIDs); err != nil {
		return err
	}
	indexed, err := c.usedInIndex(ctx)
	if err != nil {
		return fmt.Errorf("read the index: %w", err)
	}
	schema := c.Catalog.Schema()
	if !schema.Foreign {
		return indexed.CheckAll(ctx, c.UIDs)
	}
	if err := indexed.CheckMost(ctx, c.UIDs); err != nil {
		return err
	}
	// The catalog has just sampled the rows of tables without a schema record.
	if !recorded.Empty() || !schema.Stored() {
		return nil
	}
	keys, err := rows.SampleKeys(ctx, c.Catalog.Table(c.Catalog.Names().Data), schema.Layout)
	if err != nil {
		return err
	}
	return uid.UsedInKeys(schema.Layout, keys).CheckMost(ctx, c.UIDs)
}

// RecordIdentity brings the record up to the UID table. A flush calls it between its plan
// and its rows, so the recorded counters cover every UID that has left the journal.
func (c *Checker) RecordIdentity(ctx context.Context) error {
	if c.Catalog.Traits().RestoredWhole {
		return nil
	}
	err := table.InStep(ctx, c.saveIdentity)
	if err == nil {
		return nil
	}
	if !errors.Is(err, uid.ErrMismatch) {
		return fmt.Errorf("record the UID table's identity: %w", err)
	}
	// What was acknowledged can still be flushed. The record stays, and refuses the next start.
	logged := c.logged.Swap(true)
	if !logged {
		c.Logger.Error("No more UIDs will be assigned", "err", c.Catalog.Names().ExplainUIDError(err))
	}
	return nil
}

func (c *Checker) saveIdentity(ctx context.Context) error {
	usage, err := c.UIDs.Usage(ctx)
	if err != nil {
		return err
	}
	if err := c.UIDs.Mismatch(); err != nil {
		return err
	}
	now := &savedIdentity{epoch: c.UIDs.Epoch(), at: time.Now()}
	for _, u := range usage {
		now.counters[u.Kind] = u.Used
	}
	last := c.lastSaved.Load()
	if last != nil && last.stillDescribes(now) {
		return nil
	}
	_, err = c.record().Update(ctx, func(recorded *uid.Identity) error {
		if err := c.UIDs.Verify(ctx, *recorded, liveRenames); err != nil {
			return err
		}
		current, err := c.UIDs.Identity(ctx)
		if err != nil {
			return err
		}
		*recorded = current
		return c.UIDs.Mismatch()
	})
	if err != nil {
		return err
	}
	c.lastSaved.Store(now)
	return nil
}

// usedInHead leaves out the millions of tags that the counters are known to cover.
func (c *Checker) usedInHead() uid.Used {
	collector := uid.NewCollector(c.Catalog.Schema().Layout)
	collector.Floors[uid.TagKey] = c.UIDs.LastUsage(uid.TagKey).Used
	collector.Floors[uid.TagValue] = c.UIDs.LastUsage(uid.TagValue).Used
	for _, metric := range c.Head.Metrics() {
		c.Head.Search(nil, metric, head.AllSeries, func(id format.TSUID) bool {
			collector.AddSeries(id)
			return false
		})
	}
	return collector.Used()
}

// usedInIndex returns the UIDs of the index's newest days.
func (c *Checker) usedInIndex(ctx context.Context) (uid.Used, error) {
	var used uid.Used
	days, err := c.newestDays(ctx)
	if err != nil || len(days) == 0 {
		return used, err
	}
	var metricRows, keyRows, valueRows []index.Row
	for _, day := range days {
		metricRows = append(metricRows, index.Metrics(day))
		keyRows = append(keyRows, index.TagKeys(day, index.AnyMetric))
	}
	used[uid.Metric], err = c.Index.UIDs(ctx, metricRows)
	if err != nil {
		return used, err
	}
	used[uid.TagKey], err = c.Index.UIDs(ctx, keyRows)
	if err != nil {
		return used, err
	}
	for _, day := range days {
		for _, key := range used[uid.TagKey] {
			valueRows = append(valueRows, index.TagValues(day, index.AnyMetric, key))
		}
	}
	used[uid.TagValue], err = c.Index.UIDs(ctx, valueRows)
	return used, err
}

// newestDays returns the index's last day, and its last that has begun. One stray
// sample from the future must not stand in for the last day of real ones.
func (c *Checker) newestDays(ctx context.Context) ([]int64, error) {
	days, err := c.Index.Days(ctx, 0, math.MaxInt64)
	if err != nil || len(days) == 0 {
		return nil, err
	}
	begun, _ := slices.BinarySearch(days, c.Now().UnixMilli())
	return slices.Compact([]int64{days[max(begun-1, 0)], days[len(days)-1]}), nil
}
