package simulation

import (
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/prometheus/model/labels"
	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/storage"
	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/head"
	"github.com/promtsd/promtsd/storage/table"
	"github.com/promtsd/promtsd/storage/table/memory"
)

const (
	lease         = 5 * time.Second
	flushInterval = 6 * time.Second
	day           = 24 * time.Hour
)

// form is the kind of tables that a site starts with.
type form int

const (
	ownTables form = iota
	sharedTables
	embeddedStore
)

// clock is a wall clock that can be wrong.
type clock struct {
	// right is what a right clock adds to synctest's.
	right  time.Duration
	offset atomic.Int64
}

func (c *clock) now() time.Time {
	return time.Now().Round(0).Add(c.right + time.Duration(c.offset.Load()))
}

func (c *clock) set(offset time.Duration) { c.offset.Store(int64(offset)) }

// adapter is one machine, on which the database is opened again after each death.
type adapter struct {
	*storage.DB
	name      string
	link      *link
	clock     *clock
	retention time.Duration
	series    []head.Series
}

// site is everything that one seed runs. Only the test's goroutine uses the oracle.
type site struct {
	t      *testing.T
	random *rand.Rand
	form   form
	// realClock is always right, and serverClock is the store's.
	realClock, serverClock *clock
	store                  *memory.Store
	adapters               []*adapter
	retention              time.Duration
	lease, flushInterval   time.Duration

	labels []labels.Labels
	oracle oracle
	// written lists the keys, to correct them. deleted lists the ranges ever deleted.
	written []sampleKey
	deleted []deletion
	values  uint64
	reads   int

	// shared says that the TSD may write.
	shared bool
	// lateWrites counts the calls that have failed and have yet to land.
	lateWrites sync.WaitGroup
	refusedRow atomic.Pointer[[]byte]

	logMu sync.Mutex
	log   []string
}

// newEmptySite returns a store with no tables and no adapters.
func newEmptySite(t *testing.T, seed uint64, form form) *site {
	s := &site{
		t:             t,
		form:          form,
		lease:         lease,
		flushInterval: flushInterval,
		random:        rand.New(rand.NewPCG(seed, 0)),
		oracle:        oracle{outcomes: map[sampleKey][]outcome{}},
	}
	// The run soon crosses a midnight.
	right := time.Until(time.Date(2030, 1, 1, 23, 57, 0, 0, time.UTC))
	s.realClock, s.serverClock = &clock{right: right}, &clock{right: right}
	storeOptions := memory.Options{Clock: s.serverClock.now}
	if s.form == embeddedStore {
		storeOptions.ArrivalOrder = true
		storeOptions.Traits = table.Local()
	}
	s.store = memory.New(storeOptions)
	return s
}

func newSite(t *testing.T, seed uint64, form form, retention time.Duration) *site {
	s := newEmptySite(t, seed, form)
	s.retention = retention
	for _, metric := range []string{"cpu", "disk"} {
		for _, host := range []string{"a", "b"} {
			s.labels = append(s.labels, labels.FromStrings("__name__", metric, "host", host))
		}
	}
	if s.form == sharedTables {
		s.shared = true
		require.NoError(t, s.store.Create(t.Context(), table.Spec{Name: "tsdb"}))
		require.NoError(t, s.store.Create(t.Context(), table.Spec{Name: "tsdb-uid"}))
	}
	count := 3
	if s.form == embeddedStore {
		count = 1
	}
	for i := range count {
		s.adapters = append(s.adapters, s.newAdapter(fmt.Sprint("adapter", i), s.retention))
	}
	// Adapters that have just made the tables take a moment to meet.
	time.Sleep(lease)
	return s
}

func (s *site) newAdapter(name string, retention time.Duration) *adapter {
	a := &adapter{name: name, retention: retention, clock: &clock{right: s.realClock.right}}
	s.start(a)
	return a
}

func (s *site) start(a *adapter) {
	a.link = &link{Store: s.store, refuses: s.refuses, random: rand.New(rand.NewPCG(s.random.Uint64(), 0))}
	db, err := storage.Open(s.t.Context(), a.link, storage.Options{
		Retention: a.retention, Lease: s.lease, FlushInterval: s.flushInterval,
		Clock: a.clock.now, Logger: slog.New(slog.NewTextHandler(s, nil)).With("adapter", a.name),
	})
	s.must(err)
	a.DB, a.series = db, nil
}

// kill ends an adapter with no last word to the store.
func (a *adapter) kill() {
	a.link.setDown(true)
	_ = a.Close(context.Background()) // It cannot flush, and says so.
}

func (s *site) close() {
	for _, a := range s.adapters {
		a.kill()
	}
	s.lateWrites.Wait()
	if s.t.Failed() {
		s.t.Log(strings.Join(s.log[max(0, len(s.log)-150):], "\n"))
	}
}

// refuses is the store's verdict on a row that it will not write.
func (s *site) refuses(c call) error {
	row := s.refusedRow.Load()
	if row != nil && c.write && slices.ContainsFunc(c.keys, func(key []byte) bool { return slices.Equal(key, *row) }) {
		return table.ErrRefused
	}
	return nil
}

// Write takes a line of an adapter's log.
func (s *site) Write(line []byte) (int, error) {
	_, text, _ := strings.Cut(strings.TrimSpace(string(line)), " ")
	s.note("%s", text)
	return len(line), nil
}

// note adds to the story that a failure prints.
func (s *site) note(format string, args ...any) {
	s.logMu.Lock()
	defer s.logMu.Unlock()
	s.log = append(s.log, s.realClock.now().Format("15:04:05.000 ")+fmt.Sprintf(format, args...))
}

func (s *site) must(err error) {
	s.t.Helper()
	require.NoError(s.t, err)
}

func (s *site) now() int64 { return s.realClock.now().UnixMilli() }

func (s *site) anyAdapter() *adapter { return s.adapters[s.random.IntN(len(s.adapters))] }

// pair returns two adapters, which differ if there are several.
func (s *site) pair() (*adapter, *adapter) {
	first := s.random.IntN(len(s.adapters))
	return s.adapters[first], s.adapters[(first+1)%len(s.adapters)]
}

func (s *site) sleepUpTo(maxLength time.Duration) {
	time.Sleep(time.Duration(s.random.Int64N(int64(maxLength))))
}

// requireRecovery checks that, with no fault left and no help, every adapter takes
// writes, all is flushed, and a stock TSD can read it.
func (s *site) requireRecovery() {
	s.lateWrites.Wait()
	time.Sleep(2 * lease)
	for _, a := range s.adapters {
		s.must(s.write(a, s.newPoints()))
	}
	s.requireFlushes(s.adapters...)
	for _, a := range s.adapters {
		s.must(a.Status().NotReady)
		require.Zero(s.t, a.Status().SetAside)
		s.must(s.readRange(a, 0, format.MaxTime))
	}
	s.requireReadableByTSD()
}

// requireFlushes waits for the adapters' views to empty by themselves.
func (s *site) requireFlushes(adapters ...*adapter) {
	busy := func(a *adapter) bool { return a.Status().HeadBytes > 0 }
	for waited := time.Duration(0); slices.ContainsFunc(adapters, busy); waited += time.Second {
		require.Less(s.t, waited, 10*lease, "flushing has stopped")
		time.Sleep(time.Second)
	}
}
