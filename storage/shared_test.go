package storage_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/prometheus/model/labels"
	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/storage"
	"github.com/promtsd/promtsd/storage/catalog"
	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/health"
	"github.com/promtsd/promtsd/storage/stock"
	"github.com/promtsd/promtsd/storage/storagetest"
	"github.com/promtsd/promtsd/storage/table"
	"github.com/promtsd/promtsd/storage/uid"
	"github.com/promtsd/promtsd/translate"
)

// These tests lay out rows by hand, to reach states that a real TSD seldom does.
// The integration tests repeat the usual ones against a real TSD.

// site is tables that were there before promtsd.
type site struct {
	t      *testing.T
	store  table.Store
	layout format.Layout
	uids   *uid.Table
}

// The first bytes of two rows of the journal's table.
const (
	schemaRow = 0xf0
	watchRow  = 0xf2 // how far the watch for TSDs has come
)

var stockLayout = format.Layout{MetricWidth: 3, TagKeyWidth: 3, TagValueWidth: 3}

func newSite(t *testing.T, layout format.Layout) *site {
	t.Helper()
	store := storagetest.SharedStore(t)
	createStockTables(t, store)
	return siteOn(t, store, layout)
}

func siteOn(t *testing.T, store table.Store, layout format.Layout) *site {
	t.Helper()
	return &site{
		t, store, layout,
		uid.New(store.Table("tsdb-uid"), uid.Options{Layout: layout, Alphabet: translate.NewAlphabet("")}),
	}
}

func (s *site) key(host int, at int64) []byte {
	s.t.Helper()
	var id []byte
	for kind, name := range []string{"cpu", "host", fmt.Sprint("h", host)} {
		ids, err := s.uids.Assign(s.t.Context(), uid.Kind(kind), []string{name})
		require.NoError(s.t, err)
		id = format.AppendUID(id, ids[0], s.uids.Width(uid.Kind(kind)))
	}
	return s.layout.RowKey(nil, format.TSUID(id), at)
}

func (s *site) putCell(key []byte, cell table.Cell) {
	s.t.Helper()
	cell.Family = format.Family
	require.NoError(s.t, s.store.Table("tsdb").Mutate(s.t.Context(), []table.Mutation{{Key: key, Put: []table.Cell{cell}}}))
}

func seconds(at, value int64) format.Point {
	return format.Point{T: at, Bits: uint64(value), Kind: format.Integer, Origin: format.Seconds}
}

func (s *site) put(host int, timestamp int64, points ...format.Point) {
	s.t.Helper()
	cell, split := format.AppendStockCell(nil, points, format.Base(points[0].T))
	s.putCell(s.key(host, points[0].T), table.Cell{Qualifier: cell[:split], Value: cell[split:], Timestamp: timestamp})
}

// rawCell is a cell less its family and timestamp.
type rawCell struct{ qualifier, value []byte }

// stockCell lays out an integer by hand, as a TSD does. The qualifier is 12 bits of
// seconds into the hour, a bit that is 0 for an integer, and 3 bits of the length less one.
func stockCell(secondOfHour int, value ...byte) rawCell {
	return rawCell{binary.BigEndian.AppendUint16(nil, uint16(secondOfHour<<4|(len(value)-1))), value}
}

// compacted joins cells as a TSD does: all qualifiers, all values, and a
// last byte that is 0 if seconds and milliseconds are not mixed.
func compacted(cells ...rawCell) rawCell {
	var joined rawCell
	for _, cell := range cells {
		joined.qualifier = append(joined.qualifier, cell.qualifier...)
		joined.value = append(joined.value, cell.value...)
	}
	joined.value = append(joined.value, 0)
	return joined
}

// annotationCell is an empty annotation, whose qualifier is 1 and the seconds into the hour.
func annotationCell(secondOfHour int) rawCell {
	return rawCell{binary.BigEndian.AppendUint16([]byte{1}, uint16(secondOfHour)), []byte("{}")}
}

func (s *site) putRaw(key []byte, cell rawCell) {
	s.t.Helper()
	s.putCell(key, table.Cell{Qualifier: cell.qualifier, Value: cell.value})
}

func (s *site) cells(key []byte) (cells []rawCell) {
	s.t.Helper()
	collect := func(_ int, row table.Row) error {
		for _, cell := range row.Cells {
			cells = append(cells, rawCell{bytes.Clone(cell.Qualifier), bytes.Clone(cell.Value)})
		}
		return nil
	}
	require.NoError(s.t, s.store.Table("tsdb").Get(s.t.Context(), [][]byte{key}, table.Filter{}, collect))
	return cells
}

// epochSecond is how far epoch lies into its hour.
const epochSecond = epoch / 1000 % 3600

func host(n int) labels.Labels {
	return labels.FromStrings("__name__", "cpu", "host", fmt.Sprint("h", n))
}

func TestAttachRefusesAWrongLayout(t *testing.T) {
	s := newSite(t, format.Layout{MetricWidth: 3, TagKeyWidth: 3, TagValueWidth: 4, SaltWidth: 1, SaltBuckets: 12})
	for n := range 100 {
		s.put(n, 1, seconds(epoch, 1))
	}
	open := func(f catalog.Settings) error {
		db, err := storage.Open(t.Context(), s.store, storage.Options{Settings: f})
		if err != nil {
			return err
		}
		return db.Close(t.Context())
	}
	require.ErrorContains(t, open(catalog.Settings{}), "set tsd.storage.uid.width.tagv = 4")
	const likely = "likely tsd.storage.salt.width = 1 and tsd.storage.salt.buckets = 12"
	require.ErrorContains(t, open(catalog.Settings{TagValueWidth: new(4)}), likely)
	require.ErrorContains(t, open(catalog.Settings{TagValueWidth: new(4), SaltWidth: new(1), SaltBuckets: new(6)}), likely)
	exists, err := s.store.Exists(t.Context(), "tsdb-journal")
	require.NoError(t, err)
	require.False(t, exists, "a refused start must leave nothing behind")

	require.NoError(t, open(catalog.Settings{TagValueWidth: new(4), SaltWidth: new(1), SaltBuckets: new(12)}))
	require.NoError(t, open(catalog.Settings{}), "the schema record remembers")
	require.ErrorContains(t, open(catalog.Settings{SaltWidth: new(0)}), `the tables have tsd.storage.salt.width = "1"`)
}

func TestNewerFormatIsRefused(t *testing.T) {
	store := storagetest.SharedStore(t)
	require.NoError(t, storagetest.OpenOn(t, store, storage.Options{}).Close(t.Context()))
	schema := table.Mutation{
		Key: []byte{schemaRow}, Put: []table.Cell{{Family: "j", Value: []byte(`{"version":3,"partitions":"changed"}`)}},
	}
	require.NoError(t, store.Table("tsdb-journal").Mutate(t.Context(), []table.Mutation{schema}))
	_, err := storage.Open(t.Context(), store, storage.Options{})
	require.ErrorContains(t, err, "format version 3")
}

func TestReadOnlyWritesNothingAndSeesALaterWriter(t *testing.T) {
	s := newSite(t, stockLayout)
	s.put(1, 1, seconds(epoch, 1))
	watched := &storagetest.Faulty{Store: s.store}
	watched.SetHook(func(name string, write bool, call func() error) error {
		if write {
			t.Errorf("wrote to %s", name)
		}
		return call()
	})
	reader := storagetest.OpenOn(t, watched, storage.Options{ReadOnly: true, Lease: 50 * time.Millisecond})
	require.Len(t, contentsOf(t, reader, everything), 1)
	_, err := storagetest.Resolve(t.Context(), reader, host(2))
	require.ErrorIs(t, err, health.ErrReadOnly)

	storagetest.Write(t, storagetest.OpenOn(t, s.store, storage.Options{}), host(2), seconds(epoch, 2))
	require.Eventually(t, func() bool { return len(contentsOf(t, reader, everything)) == 2 }, time.Minute, 10*time.Millisecond)
}

func TestDuplicatesResolveToTheLatestWriteAndDamageIsNamed(t *testing.T) {
	s := newSite(t, stockLayout)
	s.put(1, 20, seconds(epoch, 1))
	s.put(1, 10, format.FloatPoint(epoch, 2))
	damaged := compacted(stockCell(epochSecond+16, 1), stockCell(epochSecond+17, 2))
	damaged.value = damaged.value[:1]
	s.putRaw(s.key(1, epoch), damaged)
	orphan := s.key(1, epoch)
	orphan[len(orphan)-1] = 0x63 // a tag value that was never assigned
	s.putRaw(orphan, stockCell(epochSecond, 1))
	db := storagetest.OpenOn(t, s.store, storage.Options{})
	require.Equal(t, storagetest.Contents{host(1).String(): {{T: epoch, Bits: 1, Kind: format.Integer, Seconds: true}}},
		contentsOf(t, db, everything))
	selection, err := db.Select(t.Context(), everything)
	require.NoError(t, err)
	warnings := fmt.Sprint(selection.Warnings())
	require.Contains(t, warnings, fmt.Sprintf("cell %x of row", damaged.qualifier))
	require.Contains(t, warnings, "tagv UID 000063 has no name")
}

func TestSharedTablesGetATSDsOwnCells(t *testing.T) {
	s := newSite(t, stockLayout)
	row := s.key(1, epoch)
	note := annotationCell(epochSecond)
	s.put(1, 1, seconds(epoch, 42))
	s.putRaw(row, note)
	db := storagetest.OpenOn(t, s.store, storage.Options{})

	// Each new point gets a cell, and one that is there already is left alone.
	storagetest.Write(t, db, host(1), seconds(epoch, 42), seconds(epoch+1000, 43), seconds(epoch+2000, 44))
	require.NoError(t, db.Flush(t.Context()))
	first := stockCell(epochSecond, 42)
	third := stockCell(epochSecond+2, 44)
	require.Equal(t, []rawCell{note, first, stockCell(epochSecond+1, 43), third}, s.cells(row))

	// A longer value has another qualifier. Beside the old cell it would be a duplicate, so the row is compacted.
	storagetest.Write(t, db, host(1), seconds(epoch+1000, 300))
	require.NoError(t, db.Flush(t.Context()))
	corrected := stockCell(epochSecond+1, 300>>8, 300&0xff)
	require.Equal(t, []rawCell{note, compacted(first, corrected, third)}, s.cells(row))
}

func TestTakeOver(t *testing.T) {
	s := newSite(t, stockLayout)
	for n := range 40 {
		for hour := range int64(3) {
			s.put(n, 1, seconds(epoch+hour*20*format.Hour, hour))
		}
	}
	db := storagetest.OpenOn(t, s.store, storage.Options{Lease: 50 * time.Millisecond})
	storagetest.Write(t, db, host(100), seconds(epoch, 1))
	want := contentsOf(t, db, everything)
	require.Len(t, want, 41)

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var stopped, resumed stock.TakeOverProgress
	err := db.Ownership().TakeOver(ctx, stock.TakeOverOptions{RowsPerSecond: 20, Progress: func(p stock.TakeOverProgress) {
		stopped = p
		cancel()
	}})
	require.ErrorIs(t, err, context.Canceled)
	require.True(t, db.Status().Shared)
	require.Equal(t, want, contentsOf(t, db, everything))
	require.NoError(t, db.Ownership().TakeOver(t.Context(), stock.TakeOverOptions{
		Progress: func(p stock.TakeOverProgress) { resumed = p },
	}))
	require.Positive(t, stopped.Rows)
	require.Equal(t, stock.TakeOverProgress{Rows: 120, Fraction: 1}, resumed, "no row is read twice")
	require.False(t, db.Status().Shared)
	require.Equal(t, want, contentsOf(t, db, everything))

	require.NoError(t, db.Ownership().UndoTakeOver(t.Context()))
	require.True(t, db.Status().Shared)
	require.Equal(t, want, contentsOf(t, db, everything))
}

func TestATSDsWriteMakesTablesShared(t *testing.T) {
	store := &storagetest.Faulty{Store: storagetest.SharedStore(t)}
	db := storagetest.OpenOn(t, store, storage.Options{Lease: 20 * time.Millisecond})
	s := siteOn(t, store, stockLayout)
	storagetest.Write(t, db, host(1), seconds(epoch, 1))
	require.NoError(t, db.Flush(t.Context()))
	s.put(1, time.Now().UnixMilli()+5, seconds(epoch, 1), seconds(epoch+1000, 1)) // as a TSD's compaction would
	scans := make(chan struct{})
	store.SetHook(func(name string, _ bool, call func() error) error {
		if name == "tsdb" {
			select {
			case scans <- struct{}{}:
			default:
			}
		}
		return call()
	})
	for range 2 {
		select {
		case <-scans:
		case <-time.After(time.Minute):
			t.Fatal("the tables are no longer watched")
		}
	}
	require.False(t, db.Status().Shared)

	s.put(2, 0, seconds(epoch, 1))
	require.Eventually(t, func() bool { return db.Status().Shared }, time.Minute, 10*time.Millisecond)
	require.Len(t, contentsOf(t, db, everything), 2)
}

func TestRowsThatExpireDuringAWatchAreNotTakenForATSDs(t *testing.T) {
	raw := storagetest.SharedStore(t)
	first := storagetest.OpenOn(t, raw, storage.Options{})
	storagetest.Write(t, first, host(1), seconds(epoch, 1))
	require.NoError(t, first.Close(t.Context()))
	// This writes as a TSD's compaction would.
	siteOn(t, raw, stockLayout).put(1, time.Now().UnixMilli()+5, seconds(epoch, 1), seconds(epoch+1000, 1))

	// Retention deletes the row and then its index, after the watch has seen the row.
	store := &storagetest.Faulty{Store: raw}
	var expired atomic.Bool
	store.SetHook(func(name string, write bool, call func() error) error {
		if name == "tsdb-index" && !write && expired.CompareAndSwap(false, true) {
			for _, name := range []string{"tsdb", "tsdb-index"} {
				if err := raw.Table(name).DeleteRanges(t.Context(), []table.Range{{}}); err != nil {
					t.Error(err)
				}
			}
		}
		return call()
	})
	db := storagetest.OpenOn(t, store, storage.Options{Lease: 20 * time.Millisecond})
	watched := func() bool { return countRows(t, raw, "tsdb-journal", table.Prefix([]byte{watchRow})) > 0 }
	require.Eventually(t, func() bool { return db.Status().Shared || watched() }, time.Minute, 10*time.Millisecond)
	require.True(t, expired.Load())
	require.False(t, db.Status().Shared)
}

func TestATSDsBackfillOfALiveSeriesMakesTablesShared(t *testing.T) {
	store := storagetest.SharedStore(t)
	db := storagetest.OpenOn(t, store, storage.Options{Lease: 20 * time.Millisecond})
	storagetest.Write(t, db, host(1), seconds(epoch, 1))
	siteOn(t, store, stockLayout).put(1, 0, seconds(epoch-2*format.Day, 2))
	require.Eventually(t, func() bool { return db.Status().Shared }, 20*time.Second, 10*time.Millisecond)
}

func TestCellsStampedWithTheirPointsTimesAreOnlyRead(t *testing.T) {
	s := newSite(t, stockLayout)
	s.put(1, epoch, seconds(epoch, 1))
	_, err := storage.Open(t.Context(), s.store, storage.Options{})
	require.ErrorContains(t, err, "tsd.storage.use_otsdb_timestamp")
	require.Len(t, contentsOf(t, storagetest.OpenOn(t, s.store, storage.Options{ReadOnly: true}), everything), 1)

	turnedOff := storage.Options{Settings: catalog.Settings{PointTimestamps: new(false)}}
	require.NoError(t, storagetest.OpenOn(t, s.store, turnedOff).Close(t.Context()))
	now := time.Now().Unix() * 1000
	s.put(1, now, seconds(now, 1))
	_, err = storage.Open(t.Context(), s.store, turnedOff)
	require.ErrorContains(t, err, "tsd.storage.use_otsdb_timestamp", "a TSD has just written so")
}
