package storage_test

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/prometheus/prometheus/model/labels"
	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/storage"
	"github.com/promtsd/promtsd/storage/catalog"
	"github.com/promtsd/promtsd/storage/control"
	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/stock"
	"github.com/promtsd/promtsd/storage/storagetest"
	"github.com/promtsd/promtsd/storage/table"
	"github.com/promtsd/promtsd/storage/table/memory"
	"github.com/promtsd/promtsd/storage/uid"
)

// snapshotOrder is the five tables' suffixes, in the order of the manual.
var snapshotOrder = []string{"-journal", "", "-extra", "-index", "-uid"}

// estate is a store with several sets of tables.
type estate struct {
	table.Store
	t *testing.T
}

func newEstate(t *testing.T) (estate, *memory.Store) {
	t.Helper()
	t.Parallel()
	store := memory.New(memory.Options{})
	return estate{store, t}, store
}

func cloneAll(store *memory.Store, from, to string) {
	for _, suffix := range snapshotOrder {
		store.Clone(from+suffix, to+suffix)
	}
}

func tablesNamed(name string) storage.Options { return storage.Options{DataTable: name} }

func writeMetrics(t *testing.T, db *storage.DB, metrics ...string) {
	t.Helper()
	for _, metric := range metrics {
		storagetest.Write(t, db, labels.FromStrings("__name__", metric, "host", "a"), seconds(epoch, 1))
	}
}

// serve opens the tables, writes a point to each metric, and closes. It returns the metrics that it then held.
func (e estate) serve(options storage.Options, metrics ...string) []string {
	e.t.Helper()
	db := storagetest.OpenOn(e.t, e.Store, options)
	writeMetrics(e.t, db, metrics...)
	held, err := db.LabelValues(e.t.Context(), "__name__", everything)
	require.NoError(e.t, err)
	require.Len(e.t, contentsOf(e.t, db, everything), len(held))
	require.NoError(e.t, db.Close(e.t.Context()))
	return held
}

// refuses checks that neither a writer nor a reader opens the tables.
func (e estate) refuses(options storage.Options, phrases ...string) {
	e.t.Helper()
	for _, options.ReadOnly = range []bool{false, true} {
		db, err := storage.Open(e.t.Context(), e.Store, options)
		if err == nil {
			require.NoError(e.t, db.Close(e.t.Context()))
		}
		for _, phrase := range phrases {
			require.ErrorContains(e.t, err, phrase)
		}
	}
}

// dump lists every cell of the tables.
func (e estate) dump(name string, suffixes ...string) (cells []string) {
	e.t.Helper()
	for _, suffix := range suffixes {
		err := e.Table(name+suffix).Scan(e.t.Context(), []table.Range{{}}, table.Filter{}, func(row table.Row) error {
			cells = append(cells, fmt.Sprint(suffix, row))
			return nil
		})
		require.NoError(e.t, err)
	}
	return cells
}

func (e estate) exists(name string) bool {
	e.t.Helper()
	exists, err := e.Exists(e.t.Context(), name)
	require.NoError(e.t, err)
	return exists
}

func (e estate) forgetIdentity(name string) {
	e.t.Helper()
	record := control.Record[json.RawMessage]{Rows: e.Table(name + "-journal"), Key: control.UIDRow}
	_, err := record.Update(e.t.Context(), func(value *json.RawMessage) error {
		*value = json.RawMessage("{}")
		return nil
	})
	require.NoError(e.t, err)
}

// asFormat1 takes away what that format's release neither stores nor keeps.
func (e estate) asFormat1(name string) {
	e.t.Helper()
	e.forgetIdentity(name)
	record := control.Record[map[string]json.RawMessage]{Rows: e.Table(name + "-journal"), Key: control.SchemaRow}
	_, err := record.Update(e.t.Context(), func(fields *map[string]json.RawMessage) error {
		delete(*fields, "dataTable")
		return nil
	})
	require.NoError(e.t, err)
}

func TestACloneUsesItsOwnUIDTable(t *testing.T) {
	for _, format1 := range []bool{false, true} {
		for _, asked := range []string{"", "restored-uid", "names"} {
			t.Run(fmt.Sprint("format1=", format1, ",asked=", asked), func(t *testing.T) {
				e, store := newEstate(t)
				e.serve(tablesNamed("tsdb"), "old")
				if format1 {
					e.asFormat1("tsdb")
				}
				cloneAll(store, "tsdb", "restored")
				store.Clone("tsdb-uid", "names")
				e.serve(tablesNamed("tsdb"), "later")
				production, clone := e.dump("tsdb", snapshotOrder...), e.dump("restored", snapshotOrder...)

				options := storage.Options{DataTable: "restored", UIDTable: asked, ReadOnly: true}
				require.Equal(t, []string{"old"}, e.serve(options))
				require.Equal(t, clone, e.dump("restored", snapshotOrder...), "a reader must write nothing")
				options.ReadOnly = false
				require.Equal(t, []string{"new", "old"}, e.serve(options, "new"))
				require.Equal(t, production, e.dump("tsdb", snapshotOrder...))

				e.refuses(storage.Options{DataTable: "restored", UIDTable: "tsdb-uid"}, "tsd.storage.hbase.uid_table")
				store.Drop("tsdb-uid")
				require.Equal(t, []string{"new", "old"}, e.serve(tablesNamed("restored")), "the choice is remembered")
				require.False(t, e.exists("tsdb-uid"))
			})
		}
	}
}

func TestACloneNeverFallsBackOnTheOriginalsUIDTable(t *testing.T) {
	for _, format1 := range []bool{false, true} {
		t.Run(fmt.Sprint("format1=", format1), func(t *testing.T) {
			e, store := newEstate(t)
			e.serve(tablesNamed("tsdb"), "old")
			if format1 {
				e.asFormat1("tsdb")
			}
			cloneAll(store, "tsdb", "restored")
			shared := storage.Options{DataTable: "restored", UIDTable: "tsdb-uid"}
			e.refuses(shared, "is a clone", "set it to restored-uid")
			store.Drop("restored-uid")
			e.refuses(tablesNamed("restored"), "restored-uid is missing", "tsd.storage.hbase.uid_table")
			require.False(t, e.exists("restored-uid"))
			require.Equal(t, []string{"old"}, e.serve(shared), "sharing can be asked for")
		})
	}
}

func TestDataTablesCanShareAUIDTable(t *testing.T) {
	e, _ := newEstate(t)
	second := storage.Options{DataTable: "second", UIDTable: "tsdb-uid"}
	e.serve(tablesNamed("tsdb"), "a")
	e.serve(second, "b")
	require.Equal(t, []string{"a", "c"}, e.serve(tablesNamed("tsdb"), "c"))
	require.Equal(t, []string{"b"}, e.serve(tablesNamed("second")))
	require.False(t, e.exists("second-uid"))

	// A leftover that happens to have the conventional name is not taken for a clone's.
	e.asFormat1("second")
	e.serve(storage.Options{DataTable: "third", UIDTable: "second-uid"}, "x", "y", "z")
	e.refuses(tablesNamed("second"), "which differ", "tsd.storage.hbase.uid_table")
	e.serve(tablesNamed("stranger"), "x", "y", "z")
	e.refuses(storage.Options{DataTable: "second", UIDTable: "stranger-uid"}, `uid_table = "tsdb-uid", not "stranger-uid"`)
	require.Equal(t, []string{"b", "d"}, e.serve(second, "d"))
}

func TestTheDefaultNamespaceMakesNoClone(t *testing.T) {
	e, store := newEstate(t)
	e.serve(storage.Options{UIDTable: "names"}, "a")
	for _, name := range []string{"tsdb", "tsdb-journal", "tsdb-extra", "tsdb-index"} {
		store.Clone(name, "default:"+name)
	}
	require.Equal(t, []string{"a"}, e.serve(tablesNamed("default:tsdb")))
	require.Equal(t, []string{"a"}, e.serve(storage.Options{UIDTable: "default:names"}))
}

func TestATableMissingBesideDataIsNotCreated(t *testing.T) {
	for _, suffix := range snapshotOrder[1:] {
		for _, flushed := range []bool{false, true} {
			t.Run(fmt.Sprint("tsdb", suffix, ",flushed=", flushed), func(t *testing.T) {
				e, store := newEstate(t)
				db := storagetest.OpenOn(t, store, tablesNamed("live"))
				writeMetrics(t, db, "old")
				if flushed {
					require.NoError(t, db.Flush(t.Context()))
				}
				cloneAll(store, "live", "tsdb")
				store.Drop("tsdb" + suffix)
				e.refuses(tablesNamed("tsdb"), "table tsdb"+suffix+" is missing")
				require.False(t, e.exists("tsdb"+suffix))
			})
		}
	}
}

// failingCreate is a store that cannot create one table.
type failingCreate struct {
	table.Store
	name string
}

func (f failingCreate) Create(ctx context.Context, spec table.Spec) error {
	if spec.Name == f.name {
		return storagetest.ErrInjected
	}
	return f.Store.Create(ctx, spec)
}

func TestAFirstStartThatWasCutShortCompletes(t *testing.T) {
	for _, name := range slices.Sorted(maps.Keys(tableFamilies)) {
		t.Run(name, func(t *testing.T) {
			e, store := newEstate(t)
			_, err := storage.Open(t.Context(), failingCreate{store, name}, storage.Options{})
			require.ErrorIs(t, err, storagetest.ErrInjected)
			require.Equal(t, []string{"a"}, e.serve(storage.Options{}, "a"))
		})
	}
	t.Run("beside stock's data", func(t *testing.T) {
		e, store := newEstate(t)
		createStockTables(t, store)
		siteOn(t, store, stockLayout).put(1, 1, seconds(epoch, 1))
		_, err := storage.Open(t.Context(), failingCreate{store, "tsdb-index"}, storage.Options{})
		require.ErrorIs(t, err, storagetest.ErrInjected)
		require.Equal(t, []string{"a", "cpu"}, e.serve(storage.Options{}, "a"))
	})
}

func TestAnOlderUIDTableIsRefused(t *testing.T) {
	// Each case leaves one witness of the newer UID.
	cases := map[string]func(e estate, store *memory.Store, db *storage.DB){
		"the journal": func(estate, *memory.Store, *storage.DB) {},
		"the record": func(e estate, store *memory.Store, db *storage.DB) {
			require.NoError(e.t, db.Flush(e.t.Context()))
			store.Clone("live-journal", "tsdb-journal")
		},
		"the index": func(e estate, store *memory.Store, db *storage.DB) {
			require.NoError(e.t, db.Flush(e.t.Context()))
			store.Clone("live-index", "tsdb-index")
			store.Clone("early-journal", "tsdb-journal")
		},
	}
	for name, arrange := range cases {
		for kind, series := range [][]string{{"new", "host", "a"}, {"old", "new", "a"}, {"old", "host", "new"}} {
			t.Run(fmt.Sprint(name, ",", uid.Kind(kind)), func(t *testing.T) {
				e, store := newEstate(t)
				db := storagetest.OpenOn(t, store, tablesNamed("live"))
				writeMetrics(t, db, "old")
				future := time.Now().UnixMilli()/1000*1000 + 30*format.Day
				storagetest.Write(t, db, labels.FromStrings("__name__", "old", "host", "a"), seconds(future, 1))
				require.NoError(t, db.Flush(t.Context()))
				cloneAll(store, "live", "early")
				storagetest.Write(t, db, labels.FromStrings("__name__", series[0], series[1], series[2]), seconds(epoch, 1))
				cloneAll(store, "live", "tsdb")
				arrange(e, store, db)
				store.Clone("early-uid", "tsdb-uid")

				before := e.dump("tsdb", snapshotOrder...)
				e.refuses(tablesNamed("tsdb"), fmt.Sprintf("its %s counter is at 1", uid.Kind(kind)), "tsdb-uid")
				require.Equal(t, before, e.dump("tsdb", snapshotOrder...), "a refused start must bind nothing")
				store.Clone("live-uid", "right")
				db = storagetest.OpenOn(t, store, storage.Options{UIDTable: "right"})
				require.NotEmpty(t, contentsOf(t, db, everything))
			})
		}
	}
}

func TestRaisingTheCounterLetsAnOlderUIDTableServe(t *testing.T) {
	e, store := newEstate(t)
	e.serve(storage.Options{}, "old")
	store.Clone("tsdb-uid", "backup")
	e.serve(storage.Options{}, "lost")
	store.Clone("backup", "tsdb-uid")
	e.refuses(storage.Options{}, "its metrics counter is at 1 but had reached 2")
	_, err := store.Table("tsdb-uid").Increment(t.Context(), []byte{0}, uid.ForwardFamily, []byte("metrics"), 1)
	require.NoError(t, err)
	require.Equal(t, []string{"new", "old"}, e.serve(storage.Options{}, "new"))
}

func TestAnotherSitesUIDTableIsRefused(t *testing.T) {
	e, store := newEstate(t)
	e.serve(tablesNamed("tsdb"), "a", "b")
	cloneAll(store, "tsdb", "sibling")
	e.serve(tablesNamed("tsdb"), "c")
	e.serve(tablesNamed("sibling"), "x", "y")
	store.Clone("sibling-uid", "tsdb-uid")
	e.refuses(tablesNamed("tsdb"), "metrics UID 3 has another name", "tsd.storage.hbase.uid_table")
}

func TestRandomMetricUIDsNeedNoCounter(t *testing.T) {
	e, store := newEstate(t)
	db := storagetest.OpenOn(t, store, storage.Options{Settings: catalog.Settings{RandomMetrics: new(true)}})
	writeMetrics(t, db, "a")
	require.NoError(t, db.Flush(t.Context()))
	writeMetrics(t, db, "b")
	cloneAll(store, "tsdb", "restored")
	counted := storage.Options{DataTable: "restored", Settings: catalog.Settings{RandomMetrics: new(false)}}
	require.Equal(t, []string{"a", "b"}, e.serve(counted))
	require.Equal(t, []string{"a", "b", "c"}, e.serve(tablesNamed("restored"), "c"))
}

func TestAStockSiteNeedsItsUIDTableButMayHaveOrphans(t *testing.T) {
	e, store := newEstate(t)
	createStockTables(t, store)
	store.Clone("tsdb-uid", "empty")
	s := siteOn(t, store, stockLayout)
	for n := range 10 {
		s.put(n, 1, seconds(epoch, 1))
	}
	for n := range byte(3) {
		orphan := s.key(0, epoch-format.Hour)
		orphan[len(orphan)-1] = 200 + n
		s.putCell(orphan, table.Cell{Qualifier: []byte{0x32, 0x00}, Value: []byte{1}})
	}
	e.refuses(storage.Options{UIDTable: "empty"}, "never gave out", "tsd.storage.hbase.uid_table")
	require.False(t, e.exists("tsdb-journal"))

	db := storagetest.OpenOn(t, store, storage.Options{Lease: 50 * time.Millisecond})
	require.NoError(t, db.Ownership().TakeOver(t.Context(), stock.TakeOverOptions{}))
	require.NoError(t, db.Close(t.Context()))
	require.Len(t, contentsOf(t, storagetest.OpenOn(t, store, storage.Options{ReadOnly: true}), everything), 10)
}

func TestStocksRenameIsFollowedByARunningAdapter(t *testing.T) {
	e, store := newEstate(t)
	rename := func(to string) {
		id, kind := []byte{0, 0, 1}, []byte("metrics")
		require.NoError(t, store.Table("tsdb-uid").Mutate(t.Context(), []table.Mutation{
			{Key: id, Put: []table.Cell{{Family: uid.ReverseFamily, Qualifier: kind, Value: []byte(to)}}},
			{Key: []byte(to), Put: []table.Cell{{Family: uid.ForwardFamily, Qualifier: kind, Value: id}}},
		}))
	}
	db := storagetest.OpenOn(t, store, storage.Options{})
	writeMetrics(t, db, "typo")
	require.NoError(t, db.Flush(t.Context()))
	rename("right")
	db.UIDs().DropCaches()
	writeMetrics(t, db, "right")
	require.NoError(t, db.Close(t.Context()))
	require.Equal(t, []string{"right"}, e.serve(storage.Options{}))

	rename("unseen")
	e.refuses(storage.Options{}, "metrics UID 1 has another name")
	e.forgetIdentity("tsdb")
	require.Equal(t, []string{"unseen"}, e.serve(storage.Options{}))
}

func TestAUIDTableRestoredUnderARunningAdapterAssignsNothing(t *testing.T) {
	e, store := newEstate(t)
	db := storagetest.OpenOn(t, store, storage.Options{})
	writeMetrics(t, db, "old")
	store.Clone("tsdb-uid", "backup")
	writeMetrics(t, db, "later")
	store.Clone("backup", "tsdb-uid")
	for _, series := range []labels.Labels{labels.FromStrings("__name__", "new"), host(1)} {
		_, err := storagetest.Resolve(t.Context(), db, series)
		require.ErrorContains(t, err, "its metrics counter is at 1 but had reached 2")
	}
	require.Equal(t, e.dump("backup", ""), e.dump("tsdb-uid", ""))
	writeMetrics(t, db, "old")
	require.NoError(t, db.Close(t.Context()))
	e.refuses(storage.Options{}, "its metrics counter is at 1")
}
