package storagetest

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/prometheus/prometheus/model/labels"
	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/storage"
	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/journal"
	"github.com/promtsd/promtsd/storage/read"
	"github.com/promtsd/promtsd/storage/table"
)

// Model describes a seeded run of writes, resends, corrections, deletions,
// flushes, crashes and reads, checked against plain maps.
type Model struct {
	Options storage.Options
	Seed    uint64
	Steps   int
	// Adapters is how many share the store.
	Adapters int
	// Pauses holds a flusher's write back until others have moved on. It needs a
	// store that orders writes by timestamp, as HBase does.
	Pauses bool
}

type modelRun struct {
	Model
	t        *testing.T
	random   *rand.Rand
	store    table.Store
	adapters []*modelAdapter
	oracle   oracle
	series   []labels.Labels
	clock    int64
	sent     []modelWrite
}

type modelAdapter struct {
	*storage.DB
	store *Faulty
}

type modelWrite struct {
	series int
	point  format.Point
	blob   []byte
}

// modelEpoch is shortly before a midnight, so that runs cross hours and days.
const modelEpoch = 1_700_006_400_000 - 90*60_000

// Run runs the model on empty tables.
func (m Model) Run(t *testing.T, store table.Store) {
	t.Helper()
	t.Logf("seed %d", m.Seed)
	r := &modelRun{Model: m, t: t, random: rand.New(rand.NewPCG(m.Seed, 0)), store: store, oracle: oracle{}, clock: modelEpoch}
	for _, metric := range []string{"cpu", "sys.mem", "job:up"} {
		r.series = append(r.series, labels.FromStrings("__name__", metric))
		for host := range 4 {
			ls := labels.FromStrings("__name__", metric, "host", fmt.Sprintf("h%d:90", host))
			r.series = append(r.series, ls, labels.NewBuilder(ls).Set("zone", []string{"east", "wést 日\n"}[host%2]).Labels())
		}
	}
	for range max(1, m.Adapters) {
		r.adapters = append(r.adapters, r.start())
	}
	defer func() {
		for _, a := range r.adapters {
			a.kill()
		}
	}()
	for range m.Steps {
		r.step()
	}
	require.NoError(t, r.adapters[0].Flush(t.Context()))
	for _, a := range r.adapters {
		r.check(a, read.Selector{Start: math.MinInt64, End: math.MaxInt64})
		require.Zero(t, a.Status().HeadBytes, "a flush must empty every head")
	}
	r.checkStockRows()
}

func (r *modelRun) start() *modelAdapter {
	store := &Faulty{Store: r.store}
	db, err := storage.Open(r.t.Context(), store, r.Options)
	require.NoError(r.t, err)
	return &modelAdapter{db, store}
}

func (a *modelAdapter) kill() {
	a.store.Cut()
	_ = a.Close(context.Background()) // it cannot flush, and says so
}

func (r *modelRun) step() {
	which := r.random.IntN(len(r.adapters))
	a := r.adapters[which]
	ctx := r.t.Context()
	switch n := r.random.IntN(100); {
	case n < 45:
		r.write(a, r.newWrites())
	case n < 50:
		r.write(a, r.sent[r.random.IntN(len(r.sent)+1):])
	case n < 53:
		r.writeWithLostReply(a)
	case n < 56:
		selector := r.selector()
		_, err := a.Delete(ctx, selector, false)
		require.NoError(r.t, err)
		r.oracle.remove(selector)
	case n < 66:
		require.NoError(r.t, a.Flush(ctx))
	case n < 68:
		require.NoError(r.t, a.Close(ctx))
		r.adapters[which] = r.start()
	case n < 74:
		r.atWrite(a, func(call func() error) error {
			a.store.Cut()
			return call()
		})
		_ = a.Flush(ctx) // it may end before the cut
		a.kill()
		r.adapters[which] = r.start()
	case n < 78 && r.Pauses && len(r.adapters) > 1:
		r.pauseFlush(a, r.adapters[(which+1)%len(r.adapters)])
	default:
		r.check(a, r.selector())
	}
}

// atWrite gives one of the adapter's next few writes to hook.
func (r *modelRun) atWrite(a *modelAdapter, hook func(call func() error) error) {
	var left atomic.Int64
	left.Store(1 + r.random.Int64N(12))
	a.store.SetHook(func(_ string, write bool, call func() error) error {
		if write && left.Add(-1) == 0 {
			return hook(call)
		}
		return call()
	})
}

func (r *modelRun) pauseFlush(paused, other *modelAdapter) {
	stopped, resume, done := make(chan struct{}), make(chan struct{}), make(chan error, 1)
	wake := sync.OnceFunc(func() { close(resume) })
	defer wake()
	r.atWrite(paused, func(call func() error) error {
		close(stopped)
		<-resume
		return call()
	})
	go func() { done <- paused.Flush(r.t.Context()) }()
	select {
	case <-stopped:
		for range 3 {
			r.write(other, r.newWrites())
			require.NoError(r.t, other.Flush(r.t.Context()))
		}
		wake()
		require.NoError(r.t, <-done)
	case err := <-done:
		require.NoError(r.t, err)
	}
	paused.store.SetHook(nil)
}

// writeWithLostReply stores a record, tells the adapter that it failed, and resends.
func (r *modelRun) writeWithLostReply(a *modelAdapter) {
	writes := r.newWrites()
	batch := r.batch(a, writes)
	a.store.LoseCommitReplies()
	require.ErrorIs(r.t, a.Append(batch), ErrInjected)
	a.store.SetHook(nil)
	r.write(a, writes)
}

func (r *modelRun) newWrites() []modelWrite {
	var writes []modelWrite
	r.clock += 1000 * r.random.Int64N(400)
	for range 1 + r.random.IntN(30) {
		w := modelWrite{series: r.random.IntN(len(r.series))}
		t := r.clock + 1000*r.random.Int64N(3)
		switch n := r.random.IntN(40); {
		case n < 4 && len(r.sent) > 0: // a correction
			old := r.sent[r.random.IntN(len(r.sent))]
			w.series, t = old.series, old.point.T
		case n < 6:
			t = modelEpoch + 1000*r.random.Int64N(1+(r.clock-modelEpoch)/1000)
		case n == 6 && r.Seed%2 == 0: // times that stock cannot read; the last defeats all shortcuts
			t = []int64{0, 5000, format.MaxTime}[r.random.IntN(3)]
		}
		w.point, w.blob = r.point(t)
		writes = append(writes, w)
	}
	return writes
}

func (r *modelRun) point(t int64) (format.Point, []byte) {
	origin := format.Millis
	if t%1000 == 0 && r.random.IntN(2) == 0 {
		origin = format.Seconds
	}
	blob := []byte{byte(r.random.IntN(3))}
	switch r.random.IntN(12) {
	case 0:
		const staleNaN = 0x7ff0000000000002
		return format.Point{T: t, Bits: []uint64{staleNaN, math.Float64bits(math.Inf(-1)), 1 << 63}[r.random.IntN(3)]}, nil
	case 1:
		return format.Point{T: t, Kind: format.Histogram}, blob
	case 2:
		return format.Point{T: t, Kind: format.Exemplar}, blob
	case 3, 4:
		return format.Point{
			T: t, Kind: format.Integer, Origin: origin, Bits: uint64(int64(r.random.Uint64()) >> r.random.IntN(64)),
		}, nil
	case 5:
		return format.Point{T: t, Kind: format.Single, Origin: origin, Bits: math.Float64bits(float64(r.random.Float32()))}, nil
	case 7, 8:
		// No other point has this value, which would inherit the start.
		p := format.FloatPoint(t, r.random.NormFloat64())
		p.Start = format.Start(r.random.Uint32())
		return p, nil
	case 6:
		return format.FloatPoint(min(t+r.random.Int64N(999), format.MaxTime), r.random.NormFloat64()), nil
	}
	return format.FloatPoint(t, float64(r.random.IntN(1000))/100), nil
}

func (r *modelRun) batch(a *modelAdapter, writes []modelWrite) *journal.Batch {
	wanted := make([]labels.Labels, len(writes))
	for i, w := range writes {
		wanted[i] = r.series[w.series]
	}
	series, err := Resolve(r.t.Context(), a.DB, wanted...)
	require.NoError(r.t, err)
	var batch journal.Batch
	for i, w := range writes {
		batch.Add(series[i], w.point, w.blob)
	}
	return &batch
}

func (r *modelRun) write(a *modelAdapter, writes []modelWrite) {
	require.NoError(r.t, a.Append(r.batch(a, writes)))
	for _, w := range writes {
		r.oracle.write(r.series[w.series], w.point, w.blob)
	}
	r.sent = slices.Concat(r.sent, writes)
	r.sent = r.sent[max(0, len(r.sent)-200):]
}

func (r *modelRun) selector() read.Selector {
	pool := [][3]string{
		{"__name__", "=", "cpu"}, {"__name__", "=", "job:up"}, {"__name__", "=~", "cpu|sys.mem"},
		{"__name__", "!=", "cpu"}, {"__name__", "=", "absent"},
		{"host", "=", "h1:90"}, {"host", "=~", "h[02]:90"}, {"host", "=~", "h.*"}, {"host", "!~", "h3.*"}, {"host", "=", ""},
		{"zone", "=", "wést 日\n"}, {"zone", "!=", ""}, {"zone", "=~", "east|"}, {"rack", "=", ""},
	}
	types := map[string]labels.MatchType{
		"=": labels.MatchEqual, "!=": labels.MatchNotEqual, "=~": labels.MatchRegexp, "!~": labels.MatchNotRegexp,
	}
	selector := read.Selector{Start: math.MinInt64, End: math.MaxInt64, Exemplars: r.random.IntN(8) == 0}
	for range 1 + r.random.IntN(3) {
		m := pool[r.random.IntN(len(pool))]
		selector.Matchers = append(selector.Matchers, labels.MustNewMatcher(types[m[1]], m[0], m[2]))
	}
	if r.random.IntN(4) > 0 {
		selector.End = r.clock + 2000 - 1000*r.random.Int64N(1+(r.clock-modelEpoch)/1000)*r.random.Int64N(2)
		selector.Start = selector.End - 1000*r.random.Int64N(1<<r.random.IntN(17))
	}
	return selector
}

func (r *modelRun) check(a *modelAdapter, selector read.Selector) {
	ctx := r.t.Context()
	want := r.oracle.read(selector)
	got, err := Read(ctx, a.DB, selector)
	require.NoError(r.t, err)
	require.Equal(r.t, want, got, "%+v", selector)

	selection, err := a.Select(ctx, selector)
	require.NoError(r.t, err)
	streamed := Contents{}
	require.NoError(r.t, selection.Each(ctx, func(m read.Match, run *format.Run) error {
		streamed.add(m.Labels, run)
		return nil
	}))
	require.Equal(r.t, want, streamed, "%+v", selector)
	require.Empty(r.t, selection.Warnings())
	require.True(r.t, slices.IsSortedFunc(selection.Series, func(a, b read.Match) int {
		return labels.Compare(a.Labels, b.Labels)
	}))

	// Label calls may name series with no point in range, but may miss none that has one.
	names, err := a.LabelNames(ctx, selector)
	require.NoError(r.t, err)
	label := []string{"__name__", "host", "zone"}[r.random.IntN(3)]
	values, err := a.LabelValues(ctx, label, selector)
	require.NoError(r.t, err)
	for name := range want {
		r.oracle[name].labels.Range(func(l labels.Label) {
			require.Contains(r.t, names, l.Name, "%+v", selector)
			if l.Name == label {
				require.Contains(r.t, values, l.Value, "%+v", selector)
			}
		})
	}
}

// checkStockRows checks what a stock TSD needs: points that it can read, and no instant twice.
func (r *modelRun) checkStockRows() {
	if r.store.Traits().SingleProcess {
		return
	}
	name := cmp.Or(r.Options.DataTable, "tsdb")
	layout := r.adapters[0].Layout()
	points := 0
	require.NoError(r.t, r.store.Table(name).Scan(r.t.Context(), []table.Range{{}}, table.Filter{}, func(row table.Row) error {
		_, base, ok := layout.ParseKey(nil, row.Key)
		require.True(r.t, ok)
		var run format.Run
		for _, cell := range row.Cells {
			require.Zero(r.t, len(cell.Qualifier)%2)
			require.NoError(r.t, run.DecodeCell(cell.Qualifier, cell.Value, base))
		}
		count := len(run.Points)
		require.Len(r.t, run.Settle(run.Points), count, "row %x holds an instant twice", row.Key)
		require.False(r.t, slices.ContainsFunc(run.Points, func(p format.Point) bool { return !format.FitsStock(p) }))
		points += count
		return nil
	}))
	want := 0
	for _, s := range r.oracle {
		for _, e := range s.entries {
			if format.FitsStock(format.Point{T: e.T, Bits: e.Bits, Kind: e.Kind}) {
				want++
			}
		}
	}
	require.Equal(r.t, want, points)
}
