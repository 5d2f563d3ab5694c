package simulation

import (
	"strings"
	"time"

	"github.com/promtsd/promtsd/storage/format"
)

type fault struct {
	name  string
	forms []form
	// strike causes the fault, works while it lasts, and ends it.
	strike func(*site)
}

func faults() []fault {
	hbase := []form{ownTables, sharedTables}
	all := []form{ownTables, sharedTables, embeddedStore}
	return []fault{
		{"kill an adapter", all, (*site).killAdapter},
		{"restart an adapter", all, (*site).restartAdapter},
		{"pause an adapter", hbase, (*site).pauseAdapter},
		{"cut an adapter off", hbase, (*site).cutOff},
		{"fail a call", all, (*site).failCall},
		{"land a commit late", hbase, (*site).landCommitLate},
		{"hold a commit up", hbase, (*site).holdCommit},
		{"land a flush's write late", hbase, (*site).landFlushLate},
		{"compact the tables", hbase, (*site).compactTables},
		{"correct a TSD's point", []form{sharedTables}, (*site).correctTSD},
		{"compact a row during its flush", []form{sharedTables}, (*site).compactDuringFlush},
		{"step an adapter's clock", all, (*site).stepAdapterClock},
		{"boot with a wrong clock", all, (*site).bootWithWrongClock},
		{"step the server's clock", hbase, (*site).stepServerClock},
		{"stamp the tables with wrong clocks", hbase, (*site).stampWrongly},
		{"flush once with wrong clocks", hbase, (*site).flushWrongly},
		{"refuse a row", all, (*site).refuseRow},
		{"damage a record", hbase, (*site).damageRecord},
		{"take over, or undo it", hbase, (*site).changeOwner},
		{"run a canary with a short retention", hbase, (*site).runCanary},
	}
}

func (s *site) workAWhile() {
	for range 1 + s.random.IntN(6) {
		s.work()
	}
}

// workAround works on every adapter but one.
func (s *site) workAround(absent *adapter, work func()) {
	all := s.adapters
	defer func() { s.adapters = all }()
	s.adapters = nil
	for _, a := range all {
		if a != absent {
			s.adapters = append(s.adapters, a)
		}
	}
	work()
}

// nth wants the nth of the calls that wants accepts, counting from 0.
func nth(n int, wants func(call) bool) func(call) bool {
	return func(c call) bool {
		if !wants(c) {
			return false
		}
		n--
		return n < 0
	}
}

func isWrite(c call) bool { return c.write }

func isCommit(c call) bool {
	const firstControlRow = 0xf0
	return c.write && strings.HasSuffix(c.table, "-journal") && len(c.keys) > 0 && c.keys[0][0] < firstControlRow
}

// killAdapter strikes just after one of the writes of a flush.
func (s *site) killAdapter() {
	a := s.anyAdapter()
	link := a.link
	_ = s.write(a, s.newPoints())
	link.setTrap(&trap{nth(s.random.IntN(12), isWrite), func(c call) error {
		link.setDown(true)
		return c.apply()
	}})
	s.flush(a)
	a.kill()
	s.sleepUpTo(2 * lease)
	s.start(a)
}

func (s *site) restartAdapter() { s.restart(s.anyAdapter()) }

func (s *site) restart(a *adapter) {
	s.note("%s stopped: %v", a.name, a.Close(s.t.Context()))
	s.start(a)
}

// pauseAdapter freezes one in mid-flush, for so long that the others may take its partitions.
func (s *site) pauseAdapter() {
	a := s.anyAdapter()
	_ = s.write(a, s.newPoints())
	flushed := make(chan error, 1)
	go func() { flushed <- a.Flush(s.t.Context()) }()
	s.sleepUpTo(30 * time.Millisecond)
	thaw := a.link.freeze()
	defer func() {
		thaw()
		s.note("%s flushed after its pause: %v", a.name, <-flushed)
	}()
	s.workAround(a, func() {
		s.flushSeveralTimes()
		s.sleepUpTo(2 * lease)
		s.workAWhile()
	})
}

func (s *site) flushSeveralTimes() {
	for range 1 + s.random.IntN(4) {
		_ = s.write(s.anyAdapter(), s.pointsAt(s.oldKey(), sampleKey{0, s.now() / 1000 * 1000}))
		s.flush(s.anyAdapter())
	}
}

// cutOff has an adapter miss flushes, and then write before it has caught up.
func (s *site) cutOff() {
	a := s.anyAdapter()
	a.link.setDown(true)
	s.workAround(a, s.flushSeveralTimes)
	a.link.setDown(false)
	_ = s.write(a, s.pointsAt(s.oldKey(), sampleKey{1, s.now() / 1000 * 1000}))
	s.read(a)
}

// failCall fails a call before it applies, after that, or half way.
func (s *site) failCall() {
	a, how := s.anyAdapter(), s.random.IntN(3)
	a.link.setTrap(&trap{nth(s.random.IntN(10), isWrite), func(c call) error {
		// The embedded store applies a call whole or not at all.
		if how == 1 && c.applyPart != nil && s.form != embeddedStore {
			_ = c.applyPart()
		} else if how == 2 {
			_ = c.apply()
		}
		return errLink
	}})
	_ = s.write(a, s.newPoints())
	s.flush(a)
	a.link.setTrap(nil)
}

// delayCall fails the next wanted call, and applies it once land is called.
func (s *site) delayCall(a *adapter, wants func(call) bool) (land func()) {
	link, landing := a.link, make(chan struct{})
	link.setTrap(&trap{wants, func(c call) error {
		s.lateWrites.Go(func() {
			<-landing
			s.note("a late write to %s landed: %v", c.table, c.apply())
		})
		return errLink
	}})
	return func() {
		link.setTrap(nil)
		close(landing)
		s.lateWrites.Wait()
	}
}

// supersede has a newer write, and perhaps a deletion, acknowledged and perhaps flushed.
func (s *site) supersede(a *adapter, at sampleKey) {
	_ = s.write(a, s.pointsAt(at))
	if s.random.IntN(3) == 0 {
		s.deleteAround(a, at)
	}
	if s.random.IntN(4) > 0 {
		s.flush(a)
	}
}

func (s *site) landCommitLate() {
	a, at := s.anyAdapter(), s.oldKey()
	defer s.delayCall(a, isCommit)()
	_ = s.write(a, s.pointsAt(at, s.newKey()))
	s.supersede(s.anyAdapter(), at)
}

// holdCommit lets a flush overtake a commit that is then acknowledged.
func (s *site) holdCommit() {
	a, other := s.pair()
	at := s.oldKey()
	a.link.setTrap(&trap{isCommit, func(c call) error {
		time.Sleep(time.Second)
		return c.apply()
	}})
	wait := s.startWrite(a, s.pointsAt(at, sampleKey{at.series, at.t + 1000}))
	time.Sleep(20 * time.Millisecond)
	s.supersede(other, at)
	_ = wait()
	a.link.setTrap(nil)
}

func (s *site) landFlushLate() {
	a, at := s.anyAdapter(), s.oldKey()
	_ = s.write(a, s.pointsAt(at, s.newKey()))
	defer s.delayCall(a, nth(s.random.IntN(6), isWrite))()
	s.flush(a)
	s.supersede(s.anyAdapter(), at)
}

func (s *site) compactTables() {
	for _, suffix := range []string{"", "-extra", "-index", "-journal", "-uid"} {
		s.store.MajorCompact("tsdb" + suffix)
	}
}

// correctTSD corrects a point that a TSD has added to a row since its last flush.
func (s *site) correctTSD() {
	if !s.shared {
		return
	}
	a, at := s.anyAdapter(), s.newKey()
	_ = s.write(a, s.pointsAt(at))
	s.flush(a)
	at.t += 1000
	s.tsdWrites(at)
	_ = s.write(a, s.pointsAt(at))
	s.flush(a)
}

// compactDuringFlush has a TSD compact a row just before a flush reads it, or writes it.
func (s *site) compactDuringFlush() {
	a, at := s.anyAdapter(), s.oldKey()
	key, beforeWrite := s.rowKey(at), s.random.IntN(2) == 0
	if s.shared {
		s.tsdWrites(sampleKey{at.series, format.Base(at.t) + 1000*s.random.Int64N(3600)})
	}
	if s.random.IntN(2) == 0 {
		s.deleteAround(a, at)
	} else {
		_ = s.write(a, s.pointsAt(at))
	}
	wants := func(c call) bool { return c.table == "tsdb" && c.write == beforeWrite }
	a.link.setTrap(&trap{wants, func(c call) error {
		if s.shared {
			s.tsdCompacts(key)
		}
		return c.apply()
	}})
	s.flush(a)
	a.link.setTrap(nil)
}

// wrongOffset is from seconds to years, in either direction.
func (s *site) wrongOffset() time.Duration {
	offsets := []time.Duration{3 * time.Second, 20 * time.Second, time.Minute, 5 * time.Hour, 45 * day, 730 * day}
	offset := offsets[s.random.IntN(len(offsets))]
	if s.random.IntN(2) == 0 {
		offset = -offset
	}
	s.note("the clock is wrong by %v", offset)
	return offset
}

// workUnderWrongClock has an adapter's writes corrected by another, and the other way round.
func (s *site) workUnderWrongClock(a *adapter) {
	at := s.oldKey()
	for _, writer := range []*adapter{a, s.anyAdapter(), a}[s.random.IntN(2):] {
		_ = s.write(writer, s.pointsAt(at))
	}
	s.flush(a)
	s.sleepUpTo(3 * lease)
	s.workAWhile()
}

func (s *site) stepAdapterClock() {
	a := s.anyAdapter()
	a.clock.set(s.wrongOffset())
	s.workUnderWrongClock(a)
	a.clock.set(0)
}

func (s *site) bootWithWrongClock() {
	a := s.anyAdapter()
	a.kill()
	a.clock.set(s.wrongOffset())
	s.start(a)
	s.workUnderWrongClock(a)
	a.clock.set(0)
	if s.random.IntN(2) == 0 {
		s.restart(a)
	}
}

// stepServerClock also requires that adapters whose clocks are right go on writing and flushing.
func (s *site) stepServerClock() {
	time.Sleep(lease) // An adapter whose clock was wrong until just now has to learn that it is right.
	s.serverClock.set(s.wrongOffset())
	s.workAWhile()
	time.Sleep(2 * lease)
	s.must(s.write(s.anyAdapter(), s.newPoints()))
	s.requireFlushes(s.adapters...)
	s.serverClock.set(0)
}

// stampWrongly gives an adapter and the server one wrong time, so that nothing tells them.
func (s *site) stampWrongly() {
	a, offset := s.anyAdapter(), s.wrongOffset()
	a.clock.set(offset)
	s.serverClock.set(offset)
	time.Sleep(time.Second)
	s.workUnderWrongClock(a)
	a.clock.set(0)
	s.serverClock.set(0)
	s.restart(a)
	s.cutOff()
}

// flushWrongly leaves cells and a checkpoint from another time than the records'.
func (s *site) flushWrongly() {
	a, writer := s.pair()
	_ = s.write(writer, s.pointsAt(sampleKey{0, s.now() / 1000 * 1000}))
	offset := s.wrongOffset()
	a.clock.set(offset)
	s.serverClock.set(offset)
	time.Sleep(lease / 5)
	s.flush(a)
	a.clock.set(0)
	s.serverClock.set(0)
	s.restart(a)
	s.cutOff()
}
