package simulation

import (
	"time"

	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/storage/control"
	"github.com/promtsd/promtsd/storage/stock"
	"github.com/promtsd/promtsd/storage/table"
)

// These faults are an operator's doing, or need one to mend them.

// refuseRow has the store refuse one row for a while. Reads stay exact, and the row mends by itself.
func (s *site) refuseRow() {
	a, at := s.anyAdapter(), s.oldKey()
	_ = s.write(a, s.pointsAt(at, s.newKey()))
	s.refusedRow.Store(new(s.rowKey(at)))
	defer s.refusedRow.Store(nil)
	_ = s.write(a, s.pointsAt(at))
	s.flush(a)
	s.workAWhile()
	s.supersede(s.anyAdapter(), at)
	if s.random.IntN(2) == 0 {
		s.killAdapter()
	}
	s.read(s.anyAdapter())
}

// damageRecord adds a record that cannot be read, and drops it after a while.
func (s *site) damageRecord() {
	time.Sleep(lease) // An adapter whose clock was wrong until just now has to learn that it is right.
	key := s.putDamagedRecord()
	s.workAWhile()
	s.flushSeveralTimes()
	a := s.anyAdapter()
	items, err := a.Repairer().List(s.t.Context())
	s.must(err)
	for _, item := range items {
		if item.Why == "the record is damaged" {
			s.must(a.Repairer().Drop(s.t.Context(), item.ID))
			key = nil
		}
	}
	require.Nil(s.t, key, "the damaged record is not listed")
}

// putDamagedRecord puts it in the partition of the first metric.
func (s *site) putDamagedRecord() (key []byte) {
	key = make([]byte, 17)
	key[0], key[1], key[8], key[7], key[16] = 1, 0x80, byte(s.random.Uint32()), byte(s.random.Uint32()), 1
	s.putInJournal(key, "not a record")
	return key
}

func (s *site) putInJournal(key []byte, value string) {
	stored, err := control.Read(s.t.Context(), s.store.Table("tsdb-journal"), string(key))
	s.must(err)
	_, err = s.store.Table("tsdb-journal").CompareAndSet(s.t.Context(), []table.Swap{
		{Key: key, Family: control.Family, Old: stored, New: []byte(value)},
	})
	s.must(err)
}

// changeOwner takes shared tables over, or shares our own.
func (s *site) changeOwner() {
	a := s.anyAdapter()
	if !s.shared {
		err := a.Ownership().UndoTakeOver(s.t.Context())
		s.note("%s shared the tables: %v", a.name, err)
		time.Sleep(lease) // The operator starts the TSD.
		s.updateExpiry()
		s.shared = err == nil
		return
	}
	time.Sleep(time.Minute) // The operator has stopped the TSD.
	expire := s.random.IntN(2) == 0
	err := a.Ownership().TakeOver(s.t.Context(), stock.TakeOverOptions{Expire: expire})
	s.note("%s took over, with expire=%v: %v", a.name, expire, err)
	if expire {
		require.NotErrorIs(s.t, err, stock.ErrWouldExpire)
	}
	s.shared = err != nil
}

// runCanary adds an adapter that asks to keep almost nothing, and may leave it alone for a while.
func (s *site) runCanary() {
	canary := s.newAdapter("canary", time.Minute)
	all := s.adapters
	s.adapters = append([]*adapter{canary}, all...)
	time.Sleep(2 * lease)
	s.workAWhile()
	if s.random.IntN(2) == 0 {
		for _, a := range all {
			s.note("%s stopped: %v", a.name, a.Close(s.t.Context()))
		}
		time.Sleep(3 * lease)
		s.read(canary)
		for _, a := range all {
			s.start(a)
		}
	}
	s.adapters = all
	s.note("the canary stopped: %v", canary.Close(s.t.Context()))
}
