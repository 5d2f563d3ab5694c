package simulation

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/storage/catalog"
	wall "github.com/promtsd/promtsd/storage/clock"
	"github.com/promtsd/promtsd/storage/control"
	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/read"
	"github.com/promtsd/promtsd/storage/stock"
	"github.com/promtsd/promtsd/storage/table"
)

// The random runs check that nothing is lost. These cases check what must also happen.

// play runs a case on each form of tables.
func play(t *testing.T, retention time.Duration, forms []form, script func(*testing.T, *site)) {
	t.Helper()
	for _, form := range forms {
		t.Run(fmt.Sprint("form=", form), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := newSite(t, 1, form, retention)
				defer s.close()
				script(t, s)
			})
		})
	}
}

var (
	own           = []form{ownTables}
	ownOrEmbedded = []form{ownTables, embeddedStore}
)

// ago is a key of the first series.
func (s *site) ago(age time.Duration) sampleKey {
	return sampleKey{0, (s.now() - age.Milliseconds()) / 1000 * 1000}
}

// writeDays stores a stock point on each of so many days up to today.
func (s *site) writeDays(days int) {
	var samples []sample
	for n := range days {
		at := s.ago(time.Duration(n) * day)
		samples = append(samples, sample{point: secondsPoint(at.t, 1)})
	}
	s.must(s.write(s.adapters[0], samples))
	s.must(s.adapters[0].Flush(s.t.Context()))
}

func (s *site) cells(name string, within table.Range) (cells []table.Cell) {
	s.must(s.store.Table(name).Scan(s.t.Context(), []table.Range{within}, table.Filter{}, func(row table.Row) error {
		cells = append(cells, row.Cells...)
		return nil
	}))
	return cells
}

func (s *site) countCells() int { return len(s.cells("tsdb", table.Range{})) }

func (s *site) logged(text string) bool {
	s.logMu.Lock()
	defer s.logMu.Unlock()
	return slices.ContainsFunc(s.log, func(line string) bool { return strings.Contains(line, text) })
}

// reboot starts every adapter again, with every clock so far wrong.
func (s *site) reboot(offset time.Duration, retention time.Duration) {
	for _, a := range s.adapters {
		s.note("%s stopped: %v", a.name, a.Close(s.t.Context()))
	}
	s.serverClock.set(offset)
	s.retention = retention
	for _, a := range s.adapters {
		a.clock.set(offset)
		a.retention = retention
		s.start(a)
	}
	time.Sleep(3 * lease)
}

func (s *site) warnings(a *adapter) []string {
	selection, err := a.Select(s.t.Context(), read.Selector{End: format.MaxTime})
	s.must(err)
	return selection.Warnings()
}

func TestABootYearsAheadDeletesNothing(t *testing.T) {
	play(t, 40*day, ownOrEmbedded, func(t *testing.T, s *site) {
		s.writeDays(30)
		s.reboot(730*day, 40*day)
		a := s.adapters[0]
		require.Equal(t, s.form == embeddedStore, s.logged("The clock is in doubt"))
		// A sender on the same machine confirms the wrong time.
		s.must(s.write(a, []sample{{point: secondsPoint(s.ago(-730*day).t, 1)}}))
		time.Sleep(10 * time.Minute)
		require.Equal(t, 31, s.countCells())
		require.True(t, s.logged("Retention is behind the clock"))

		s.reboot(0, 10*day+time.Hour)
		s.must(s.write(a, []sample{{point: secondsPoint(s.ago(0).t, 1)}}))
		time.Sleep(3 * lease)
		require.Equal(t, 13, s.countCells())
		require.True(t, s.logged("rows=19"))
		s.requireRecovery()
	})
}

func TestTablesMadeUnderAWrongClockKeepTheirSamples(t *testing.T) {
	play(t, 0, ownOrEmbedded, func(t *testing.T, s *site) {
		s.reboot(730*day, 40*day)
		s.putInJournal([]byte(control.RetentionRow), fmt.Sprintf(`{"time":%d}`, s.serverClock.now().UnixMilli()))
		s.writeDays(30)
		time.Sleep(time.Minute)
		require.Equal(t, 30, s.countCells())
	})
}

func TestRetentionCatchesUpAfterDowntime(t *testing.T) {
	play(t, 10*day, []form{embeddedStore}, func(t *testing.T, s *site) {
		s.writeDays(10)
		a := s.adapters[0]
		s.must(a.Close(t.Context()))
		time.Sleep(5*day + 2*time.Hour)
		s.start(a)
		time.Sleep(3 * lease)
		require.Equal(t, 10, s.countCells())
		require.InDelta(t, 122, a.Status().Retention.Lag.Hours(), 0.1)
		s.must(a.Repairer().TrustClock(t.Context()))
		time.Sleep(3 * lease)
		require.Equal(t, 5, s.countCells())
		require.NoError(t, a.Status().ClockDoubt)
	})
}

func TestAnAdapterInDoubtRefusesWritesUntilItsClockIsRight(t *testing.T) {
	play(t, 3*day, own, func(t *testing.T, s *site) {
		a := s.adapters[0]
		for _, offset := range []time.Duration{730 * day, -time.Minute} {
			a.clock.set(offset)
			require.ErrorIs(t, s.write(a, s.newPoints()), wall.ErrInDoubt)
			require.Zero(t, a.Oldest(), "a sample must get 503, and not 400")
			require.ErrorIs(t, a.Status().NotReady, wall.ErrInDoubt)
			time.Sleep(lease)
			require.Equal(t, 2, s.adapters[1].Status().Adapters, "the others take its partitions")
			a.clock.set(0)
			s.requireRecovery()
		}
		require.True(t, s.logged("it has stepped 730 days ahead"))
	})
}

func TestNewRowsGoBackToTheClockAfterAWrongOne(t *testing.T) {
	play(t, 0, []form{ownTables, sharedTables}, func(t *testing.T, s *site) {
		s.reboot(45*day, 0)
		old := s.ago(0)
		s.must(s.write(s.adapters[0], s.pointsAt(old, s.ago(-45*day))))
		s.reboot(0, 0)
		later := s.ago(-2 * day)
		s.must(s.write(s.adapters[0], append(s.pointsAt(old), sample{point: secondsPoint(later.t, 1)})))
		s.requireRecovery()
		cells := s.cells("tsdb", table.Prefix(s.rowKey(later)))
		require.Len(t, cells, 1)
		require.InDelta(t, s.now(), cells[0].Timestamp, float64(time.Minute.Milliseconds()))
	})
}

func TestTheLongestRetentionApplies(t *testing.T) {
	play(t, 40*day, own, func(t *testing.T, s *site) {
		s.writeDays(30)
		canary := s.newAdapter("canary", 7*day)
		time.Sleep(lease)
		for _, a := range s.adapters {
			s.must(a.Close(t.Context()))
		}
		s.adapters = []*adapter{canary}
		time.Sleep(time.Minute)
		require.Equal(t, 30, s.countCells())
		require.True(t, s.logged("The adapters disagree on --retention"))
	})
}

func TestTakeOverSaysWhatRetentionWouldDelete(t *testing.T) {
	play(t, 20*day+time.Hour, []form{sharedTables}, func(t *testing.T, s *site) {
		s.writeDays(35)
		a := s.adapters[0]
		err := a.Ownership().TakeOver(t.Context(), stock.TakeOverOptions{})
		require.ErrorIs(t, err, stock.ErrWouldExpire)
		require.ErrorContains(t, err, "about 14 rows")
		time.Sleep(3 * lease)
		require.Equal(t, 35, s.countCells())
		s.must(a.Ownership().TakeOver(t.Context(), stock.TakeOverOptions{Expire: true}))
		time.Sleep(3 * lease)
		require.Equal(t, 21, s.countCells())
	})
}

func TestTheWatchFindsATSD(t *testing.T) {
	t.Run("that writes only what is indexed", func(t *testing.T) {
		play(t, 0, own, func(t *testing.T, s *site) {
			s.writeDays(1)
			for range 3 {
				time.Sleep(1001 * time.Millisecond)
				s.tsdWrites(s.ago(0))
			}
			time.Sleep(10 * lease)
			require.True(t, s.adapters[0].Status().Shared)
		})
	})
	t.Run("whose region server is behind", func(t *testing.T) {
		play(t, 0, own, func(t *testing.T, s *site) {
			time.Sleep(10 * lease)
			s.serverClock.set(-time.Hour)
			s.tsdWrites(s.ago(0))
			s.serverClock.set(0)
			time.Sleep(400 * lease)
			require.True(t, s.adapters[0].Status().Shared)
		})
	})
}

func TestARefusedRowHoldsUpNothingElse(t *testing.T) {
	play(t, 0, ownOrEmbedded, func(t *testing.T, s *site) {
		a, at := s.adapters[0], s.ago(0)
		s.refusedRow.Store(new(s.rowKey(at)))
		s.writeDays(3)
		require.Equal(t, 2, s.countCells())
		s.reboot(0, 0)
		s.must(s.readRange(a, 0, format.MaxTime))
		require.Contains(t, s.warnings(a)[0], "cannot be written")
		items, err := a.Repairer().List(t.Context())
		require.NoError(t, err)
		require.Len(t, items, 1)
		require.Contains(t, items[0].What, `host="a"`)
		require.ErrorContains(t, a.Repairer().Retry(t.Context(), items[0].ID), table.ErrRefused.Error())

		s.refusedRow.Store(nil)
		s.must(a.Repairer().Retry(t.Context(), items[0].ID))
		require.Equal(t, 3, s.countCells())
		require.Empty(t, s.warnings(a))

		s.refusedRow.Store(new(s.rowKey(at)))
		s.must(s.write(a, s.pointsAt(sampleKey{0, at.t + 1000})))
		s.must(a.Flush(t.Context()))
		s.must(a.Repairer().Drop(t.Context(), items[0].ID))
		require.Zero(t, a.Status().HeadBytes)
		require.Empty(t, s.warnings(a))
	})
}

func TestADamagedRecordIsKeptAndCanBeRecovered(t *testing.T) {
	play(t, 0, ownOrEmbedded, func(t *testing.T, s *site) {
		a := s.adapters[0]
		s.must(s.write(a, []sample{{point: secondsPoint(s.ago(0).t, 1)}}))
		var key []byte
		var sound string
		s.must(s.store.Table("tsdb-journal").Scan(t.Context(), []table.Range{{Stop: []byte(control.SchemaRow)}},
			table.Filter{}, func(row table.Row) error {
				key, sound = row.Key, string(row.Cells[0].Value)
				return nil
			}))
		for _, a := range s.adapters {
			a.kill()
		}
		s.putInJournal(key, sound[:len(sound)-1])
		s.reboot(0, 0)
		s.must(s.write(a, []sample{{point: secondsPoint(s.ago(day).t, 1)}}))
		s.requireFlushes(s.adapters...)
		s.reboot(0, 0)
		require.Equal(t, 1, s.countCells())
		require.Contains(t, s.warnings(a)[0], "samples may be missing")
		require.True(t, s.logged("set aside"))
		id := fmt.Sprintf("%X", key)
		require.ErrorContains(t, a.Repairer().Retry(t.Context(), id), "damaged")

		s.putInJournal(key, sound)
		s.must(a.Repairer().Retry(t.Context(), id))
		require.Empty(t, s.warnings(a))
		require.Empty(t, s.cells("tsdb-journal", table.Prefix(key)))
		s.requireRecovery()
	})
}

func TestADamagedCheckpointAndAStrayRowStopNothing(t *testing.T) {
	play(t, 0, ownOrEmbedded, func(t *testing.T, s *site) {
		a := s.adapters[0]
		s.writeDays(2)
		s.putInJournal([]byte{1, 0xff}, "{")
		s.putInJournal([]byte{1, 7}, "stray")
		s.must(s.write(a, s.pointsAt(s.written[0])))
		s.reboot(0, 0)
		require.Equal(t, 1, a.Status().SetAside)
		s.must(a.Repairer().Drop(t.Context(), "0107"))
		s.requireRecovery()
	})
}

func TestANewerFormatStopsWritesAndFlushes(t *testing.T) {
	play(t, 0, own, func(t *testing.T, s *site) {
		a, paused := s.adapters[0], s.adapters[1]
		s.must(s.write(a, s.newPoints()))
		s.must(s.write(paused, s.newPoints()))
		paused.link.setDown(true)
		s.putInJournal([]byte(control.SchemaRow), `{"version":3}`)
		time.Sleep(lease)
		cells := s.countCells()
		paused.link.setDown(false)
		for _, a := range []*adapter{paused, a} {
			require.ErrorIs(t, s.write(a, s.newPoints()), catalog.ErrNewerFormat)
			require.ErrorIs(t, a.Flush(t.Context()), catalog.ErrNewerFormat)
			require.ErrorIs(t, s.readRange(a, 0, format.MaxTime), catalog.ErrNewerFormat)
			require.ErrorIs(t, a.Status().NotReady, catalog.ErrNewerFormat)
		}
		time.Sleep(3 * flushInterval)
		require.Equal(t, cells, s.countCells())
	})
}

func TestTheFormatIsRaisedOnlyOnceOlderAdaptersAreGone(t *testing.T) {
	play(t, 0, own, func(t *testing.T, s *site) {
		schema := func() string {
			return string(s.cells("tsdb-journal", table.Prefix([]byte(control.SchemaRow)))[0].Value)
		}
		for _, a := range s.adapters {
			a.kill()
		}
		s.putInJournal([]byte(control.SchemaRow), strings.Replace(schema(), `"version":2`, `"version":1`, 1))
		for _, a := range s.adapters {
			s.start(a)
		}
		oldRow := []byte(control.PeerPrefix + "released")
		for beat := range 60 {
			s.putInJournal(oldRow, fmt.Sprintf("%08d", beat))
			s.work()
			time.Sleep(time.Second)
		}
		require.Contains(t, schema(), `"version":1`)
		require.Equal(t, byte('{'), s.cells("tsdb-journal", table.Prefix([]byte{1, 0xff}))[0].Value[0],
			"format 1 must read the checkpoint")

		s.must(s.store.Table("tsdb-journal").DeleteRanges(t.Context(), []table.Range{table.Prefix(oldRow)}))
		for range 60 {
			s.work()
			time.Sleep(lease / 20)
		}
		require.Contains(t, schema(), `"version":2`)
		s.requireRecovery()
	})
}
