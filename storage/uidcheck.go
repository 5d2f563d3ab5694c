package storage

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"sync/atomic"
	"time"

	"github.com/promtsd/promtsd/storage/control"
	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/index"
	"github.com/promtsd/promtsd/storage/journal"
	"github.com/promtsd/promtsd/storage/uid"
)

const (
	// liveRenames is how many names of the identity may change under a running adapter. So few are
	// the work of stock's uid rename. At open nothing tells that from a copy which went its own way.
	liveRenames = 2
	// identityLife is how long a rename may go unrecorded while there are flushes.
	identityLife = time.Minute
	// fewOrphans is how many nameless UIDs any stock site may have gathered.
	fewOrphans = 8
)

// uidWitness is what this adapter remembers of saving the UID table's identity.
type uidWitness struct {
	saved   atomic.Pointer[savedIdentity]
	alarmed atomic.Bool
}

type savedIdentity struct {
	counters [len(uid.Kinds)]uint64
	epoch    uint64
	at       time.Time
}

func (db *DB) identityRecord() control.Record[uid.Identity] {
	return control.Record[uid.Identity]{Rows: db.control, Key: control.UIDRow}
}

// adoptUIDTable refuses a UID table that is not this data's, and otherwise records that it is.
// It needs the journal's view, and must come before any other change to the schema record.
func (db *DB) adoptUIDTable(ctx context.Context) error {
	// The embedded store's tables can only be restored together.
	if db.options.Embedded {
		return nil
	}
	if err := db.checkUIDTable(ctx); err != nil {
		return db.explainMismatch(db.schema.Load(), err)
	}
	if db.options.ReadOnly {
		return nil
	}
	if err := db.recordTableNames(ctx); err != nil {
		return err
	}
	return db.witnessUIDs(ctx)
}

func (db *DB) explainMismatch(s *schema, err error) error {
	if !errors.Is(err, uid.ErrMismatch) {
		return wrap("check table "+s.UIDTable, err)
	}
	return fmt.Errorf("tables %s and %s (%s): %w; restore all five tables from one backup, or see Restoring in docs/hbase.md",
		db.options.DataTable, s.UIDTable, uidTableSetting, err)
}

func (db *DB) checkUIDTable(ctx context.Context) error {
	recorded, err := db.identityRecord().Read(ctx)
	if err != nil {
		return err
	}
	if err := db.uids.Verify(ctx, recorded, 0); err != nil {
		return err
	}
	// The record lags the journal, and the other tables' snapshots may be later than the journal's.
	if err := db.viewUIDs().checkAll(ctx, db.uids); err != nil {
		return err
	}
	indexed, err := db.indexedUIDs(ctx)
	if err != nil {
		return wrap("read the index", err)
	}
	s := db.schema.Load()
	if !s.Foreign {
		return indexed.checkAll(ctx, db.uids)
	}
	if err := indexed.checkMost(ctx, db.uids); err != nil {
		return err
	}
	// Tables without a schema record were sampled by checkLayout.
	if !recorded.Empty() || s.stored == nil {
		return nil
	}
	keys, err := db.sampleKeys(ctx, s.Layout)
	if err != nil {
		return err
	}
	return uidsOfKeys(s.Layout, keys).checkMost(ctx, db.uids)
}

// witnessUIDs brings the record up to the UID table. A flush calls it between its plan
// and its rows, so the recorded counters cover every UID that has left the journal.
func (db *DB) witnessUIDs(ctx context.Context) error {
	if db.options.Embedded {
		return nil
	}
	err := inStep(ctx, db.saveIdentity)
	if !errors.Is(err, uid.ErrMismatch) {
		return wrap("record the UID table's identity", err)
	}
	// What was acknowledged can still be flushed. The record stays, and refuses the next start.
	alarmed := db.witness.alarmed.Swap(true)
	if !alarmed {
		db.logger.Error("No more UIDs will be assigned", "err", db.explainMismatch(db.schema.Load(), err))
	}
	return nil
}

func (db *DB) saveIdentity(ctx context.Context) error {
	usage, err := db.uids.Usage(ctx)
	if err != nil {
		return err
	}
	if err := db.uids.Mismatch(); err != nil {
		return err
	}
	now := &savedIdentity{epoch: db.uids.Epoch(), at: time.Now()}
	for _, u := range usage {
		now.counters[u.Kind] = u.Used
	}
	last := db.witness.saved.Load()
	if last != nil && last.counters == now.counters && last.epoch == now.epoch && now.at.Sub(last.at) < identityLife {
		return nil
	}
	_, err = db.identityRecord().Update(ctx, func(recorded *uid.Identity) error {
		err := db.uids.Verify(ctx, *recorded, liveRenames)
		if err != nil {
			return err
		}
		*recorded, err = db.uids.Identity(ctx)
		if err != nil {
			return err
		}
		return db.uids.Mismatch()
	})
	if err == nil {
		db.witness.saved.Store(now)
	}
	return err
}

// usedUIDs is distinct UIDs that the data refers to, by kind.
type usedUIDs [len(uid.Kinds)][]uint64

// uidSets gathers usedUIDs from series, leaving out the tags' UIDs up to a floor.
type uidSets struct {
	layout format.Layout
	floors [len(uid.Kinds)]uint64
	sets   [len(uid.Kinds)]map[uint64]bool
}

func newUIDSets(layout format.Layout) *uidSets {
	return &uidSets{layout: layout, sets: [...]map[uint64]bool{{}, {}, {}}}
}

func (u *uidSets) addSeries(id format.TSUID) {
	u.add(uid.Metric, u.layout.Metric(id))
	for key, value := range u.layout.Tags(id) {
		u.add(uid.TagKey, key)
		u.add(uid.TagValue, value)
	}
}

func (u *uidSets) add(kind uid.Kind, id uint64) {
	if id > u.floors[kind] {
		u.sets[kind][id] = true
	}
}

func (u *uidSets) used() (used usedUIDs) {
	for kind, set := range u.sets {
		used[kind] = slices.Collect(maps.Keys(set))
	}
	return used
}

func uidsOfKeys(layout format.Layout, keys [][]byte) usedUIDs {
	sets := newUIDSets(layout)
	for _, key := range keys {
		id, _, ok := layout.ParseKey(nil, key)
		if ok {
			sets.addSeries(format.TSUID(id))
		}
	}
	return sets.used()
}

// viewUIDs leaves out the millions of tags that the counters are known to cover.
func (db *DB) viewUIDs() usedUIDs {
	sets := newUIDSets(db.layout)
	sets.floors[uid.TagKey] = db.uids.LastUsage(uid.TagKey).Used
	sets.floors[uid.TagValue] = db.uids.LastUsage(uid.TagValue).Used
	for _, metric := range db.journal.Metrics() {
		db.journal.Search(nil, metric, journal.Everything, func(id format.TSUID) bool {
			sets.addSeries(id)
			return false
		})
	}
	return sets.used()
}

// indexedUIDs returns the UIDs of the index's newest day.
func (db *DB) indexedUIDs(ctx context.Context) (used usedUIDs, err error) {
	days, err := db.index.Days(ctx, 0, math.MaxInt64)
	if err != nil || len(days) == 0 {
		return used, err
	}
	// One stray sample from the future must not stand in for the last day of real ones.
	begun, _ := slices.BinarySearch(days, db.options.Clock().UnixMilli())
	days = slices.Compact([]int64{days[max(begun-1, 0)], days[len(days)-1]})
	read := func(kind uid.Kind, rowsOf func(day int64) []index.Row) (err error) {
		var rows []index.Row
		for _, day := range days {
			rows = append(rows, rowsOf(day)...)
		}
		used[kind], err = db.index.UIDs(ctx, rows)
		return err
	}
	err = read(uid.Metric, func(day int64) []index.Row { return []index.Row{index.Metrics(day)} })
	if err != nil {
		return used, err
	}
	err = read(uid.TagKey, func(day int64) []index.Row { return []index.Row{index.TagKeys(day, index.AnyMetric)} })
	if err != nil {
		return used, err
	}
	err = read(uid.TagValue, func(day int64) (rows []index.Row) {
		for _, key := range used[uid.TagKey] {
			rows = append(rows, index.TagValues(day, index.AnyMetric, key))
		}
		return rows
	})
	return used, err
}

// checkAll refuses a table whose counters would give out any of the UIDs again.
func (used usedUIDs) checkAll(ctx context.Context, uids *uid.Table) error {
	for _, kind := range uid.Kinds {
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
				uid.ErrMismatch, kind, uids.LastUsage(kind).Used, slices.Max(lost))
		}
	}
	return nil
}

// checkMost allows for the orphans that a stock site gathers.
func (used usedUIDs) checkMost(ctx context.Context, uids *uid.Table) error {
	orphans, total := 0, 0
	for _, kind := range uid.Kinds {
		lost, err := uids.Lost(ctx, kind, used[kind])
		if err != nil {
			return err
		}
		orphans += len(lost)
		total += len(used[kind])
	}
	if orphans > total/2 || orphans > max(fewOrphans, total/10) {
		return fmt.Errorf("%w: it never gave out %d of %d UIDs found in the data, so it is an older copy or another site's",
			uid.ErrMismatch, orphans, total)
	}
	return nil
}
