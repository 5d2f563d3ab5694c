package format_test

import (
	"encoding/hex"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/storage/format"
)

const base = 1_699_999_200_000

func unhex(t testing.TB, text string) []byte {
	t.Helper()
	b, err := hex.DecodeString(strings.ReplaceAll(text, " ", ""))
	require.NoError(t, err)
	return b
}

func TestSalt(t *testing.T) {
	layout := format.Layout{MetricWidth: 3, TagKeyWidth: 3, TagValueWidth: 3}
	for _, c := range []struct {
		id             string
		width, buckets int
		salt           string
	}{
		{"000001 000001000001", 1, 20, "08"},
		{"000001 000001000001", 2, 1000, "03c8"},
		{"000001 000001000001", 5, 20, "0800000008"},
		{"000001 000001000002 0000800000ff", 1, 20, "04"}, // bytes are signed
		{"000001 000001000001 000002000002", 1, 20, "04"}, // the hash is negative
		{"000000", 1, 20, "00"},
	} {
		layout.SaltWidth, layout.SaltBuckets = c.width, c.buckets
		id := unhex(t, c.id)
		key := layout.RowKey(nil, format.TSUID(id), base+5)
		require.Equal(t, slices.Concat(unhex(t, c.salt), id[:3], unhex(t, "6553ede0"), id[3:]), key)
	}
}

func TestRowKeysRoundTrip(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 2000 {
		width := func() int { return 1 + random.IntN(8) }
		layout := format.Layout{
			MetricWidth: width(), TagKeyWidth: width(), TagValueWidth: width(),
			SaltWidth: width() - 1, SaltBuckets: 1 + random.IntN(300),
		}
		id := make([]byte, layout.MetricWidth+random.IntN(5)*layout.TagWidth())
		for i := range id {
			id[i] = byte(random.Uint32())
		}
		at := random.Int64N(format.MaxTime + 1)
		key := layout.RowKey(nil, format.TSUID(id), at)
		parsed, start, ok := layout.ParseKey(nil, key)
		require.True(t, ok)
		require.Equal(t, id, parsed)
		require.Equal(t, format.Base(at), start)
		_, _, ok = layout.ParseKey(nil, append(key, 0))
		require.False(t, ok)
	}
}

func integer(at, n int64) format.Point {
	return format.Point{T: at, Bits: uint64(n), Kind: format.Integer, Origin: format.Seconds}
}

func float(at int64, v float64, kind format.Kind, origin format.Origin) format.Point {
	return format.Point{T: at, Bits: math.Float64bits(v), Kind: kind, Origin: origin}
}

func TestStockCells(t *testing.T) {
	const at = 1_700_000_000_000
	single, millis := float(at, 1.5, format.Single, format.Seconds), float(at+123, 1.5, format.Double, format.Millis)
	for _, c := range []struct {
		qualifier, value string
		points           []format.Point
		readOnly         bool
	}{
		{"3200", "2a", []format.Point{integer(at, 42)}, false},
		{"3201", "ff7f", []format.Point{integer(at, -129)}, false},
		{"3203", "000186a0", []format.Point{integer(at, 100_000)}, false},
		{"3207", "0000000100000000", []format.Point{integer(at, 1<<32)}, false},
		{"320b", "3fc00000", []format.Point{single}, false},
		{"f30d5ecf", "3ff8000000000000", []format.Point{millis}, false},
		{"3200 3210", "2a 2b 00", []format.Point{integer(at, 42), integer(at+1000, 43)}, false},
		{"3200 f30d5ecf", "2a 3ff8000000000000 01", []format.Point{integer(at, 42), millis}, false},
		{"3200 f30d5ecf", "2a 3ff8000000000000", []format.Point{integer(at, 42), millis}, true},
		{"320b", "00000000 3fc00000", []format.Point{single}, true},
		{"3207", "2a", []format.Point{integer(at, 42)}, true},
		{"050000", "f30d5ecf 3ff8000000000000 3200 2a", []format.Point{millis, integer(at, 42)}, true},
	} {
		var run format.Run
		require.NoError(t, run.DecodeCell(unhex(t, c.qualifier), unhex(t, c.value), base))
		require.Equal(t, c.points, run.Points)
		if !c.readOnly {
			cell, split := format.AppendStockCell(nil, c.points, base)
			require.Equal(t, unhex(t, c.qualifier), cell[:split])
			require.Equal(t, unhex(t, c.value), cell[split:])
		}
	}
	for _, damaged := range [][2]string{
		{"3200", ""}, {"3200 3210", "2a"}, {"3200 3210", "2a2b0000"}, {"3200 f30d", "2a00"},
		{"320b", "1200000000000000"}, {"3202", "000000"}, {"050000", "3201ff"},
	} {
		var run format.Run
		require.Error(t, run.DecodeCell(unhex(t, damaged[0]), unhex(t, damaged[1]), base), damaged)
		require.Empty(t, run.Points)
		_, err := run.CountCell(unhex(t, damaged[0]), unhex(t, damaged[1]))
		require.Error(t, err, damaged)
	}
}

// randomRun returns settled points of one row, mostly of one of the shapes that metrics have.
func randomRun(random *rand.Rand) *format.Run {
	run, shape, oddities := new(format.Run), random.IntN(7), random.IntN(3)*random.IntN(20)
	counter, jitter := random.Int64N(1<<40), 1+random.Int64N(2)*random.Int64N(5000)
	startPercent := []int{0, 0, 10, 100}[random.IntN(4)]
	for i := range int64(random.IntN(1 << random.IntN(9))) {
		counter += random.Int64N(1 << random.IntN(20))
		at, kind := base+i*14_000+random.Int64N(jitter), shape
		if random.IntN(100) < oddities {
			kind = random.IntN(10)
		}
		run.Add([...]format.Point{
			format.FloatPoint(at, 7),
			format.FloatPoint(at, float64(counter)/100),
			format.FloatPoint(at, float64(random.Int64N(1000)*4096)),
			format.FloatPoint(at, random.NormFloat64()),
			{T: at, Bits: random.Uint64()},
			{T: at, Bits: uint64(int64(random.Uint64()) >> random.IntN(64)), Kind: format.Integer, Origin: format.Millis},
			integer(at-at%1000, []int64{math.MinInt64, math.MaxInt64, 0}[random.IntN(3)]),
			float(at, float64(random.Float32()), format.Single, format.Millis),
			{T: at, Bits: []uint64{1 << 63, 0x7ff0000000000002, 0x7ff << 52}[random.IntN(3)]},
			{T: at, Kind: format.Histogram + format.Kind(random.IntN(2))},
		}[kind], make([]byte, random.IntN(4)))
		if random.IntN(100) < startPercent {
			run.Points[i].Start = format.Start(random.Uint32() >> random.IntN(32))
		}
	}
	return run
}

func requireSameRun(t *testing.T, want, got *format.Run) {
	t.Helper()
	require.Len(t, got.Points, len(want.Points))
	for i, p := range want.Points {
		q := got.Points[i]
		if p.HasBlob() && string(want.Blob(p)) == string(got.BlobOf(q)) {
			q.Bits = p.Bits
		}
		if p != q {
			require.Equal(t, p, q, "point %d", i)
		}
	}
}

func TestCodecsRoundTrip(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 2))
	var packer format.Packer
	for range 5000 {
		run := randomRun(random)
		var got format.Run
		qualifier := format.AppendPackedQualifier(nil, 1, [][]byte{nil, {1}}[random.IntN(2)])
		value := packer.Append(nil, run, run.Points, base)
		require.NoError(t, got.DecodeCell(qualifier, value, base))
		requireSameRun(t, run, &got)
		require.Error(t, got.DecodeCell(qualifier, value[:random.IntN(len(value))], base), "a cut cell must not pass")

		var writer, reader format.Stream
		var stream []byte
		shuffled := *run
		shuffled.Points = slices.Clone(run.Points)
		random.Shuffle(len(run.Points)/2, func(i, j int) {
			shuffled.Points[i], shuffled.Points[j] = shuffled.Points[j], shuffled.Points[i]
		})
		for _, p := range shuffled.Points {
			stream = writer.Append(stream, run, p)
		}
		got.Reset()
		for len(stream) > 0 {
			var ok bool
			stream, ok = reader.Read(&got, stream)
			require.True(t, ok)
		}
		requireSameRun(t, &shuffled, &got)

		run.Points = slices.DeleteFunc(run.Points, func(p format.Point) bool { return !format.FitsStock(p) })
		if len(run.Points) > 0 {
			cell, split := format.AppendStockCell(nil, run.Points, base)
			got.Reset()
			require.NoError(t, got.DecodeCell(cell[:split], cell[split:], base))
			for i := range run.Points {
				run.Points[i].Origin = max(run.Points[i].Origin, format.Millis)
				run.Points[i].Start = 0
			}
			requireSameRun(t, run, &got)
		}
	}
}

func TestListsRoundTrip(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 3))
	for range 2000 {
		items := make([]string, random.IntN(20))
		for i := range items {
			for range random.IntN(6) {
				items[i] += []string{"\x00", "a", "more than a word"}[random.IntN(3)]
			}
		}
		slices.Sort(items)
		got := []string{}
		require.NoError(t, format.ReadList(format.AppendList(nil, items), []byte("p"), func(item []byte) error {
			got = append(got, strings.TrimPrefix(string(item), "p"))
			return nil
		}))
		require.Equal(t, items, got)
	}
}

func TestSettle(t *testing.T) {
	var run format.Run
	for _, p := range []format.Point{
		format.FloatPoint(3, 1), format.FloatPoint(1, 1), format.FloatPoint(2, 1), format.FloatPoint(5, 1),
		{T: 2, Bits: 3, Kind: format.Deletion}, format.FloatPoint(3, 2), format.FloatPoint(1, 2),
	} {
		run.Add(p, nil)
	}
	settled := run.Settle(run.Points)
	require.Equal(t, []format.Point{format.FloatPoint(1, 2), format.FloatPoint(3, 2), format.FloatPoint(5, 1)}, settled)
	require.Equal(t, settled[1:], format.Clip(settled, 3, 5))
}

// FuzzDecoders feeds stored bytes of any kind to every decoder. None may panic,
// and a cell that decodes must survive being packed.
func FuzzDecoders(f *testing.F) {
	run := randomRun(rand.New(rand.NewPCG(9, 4)))
	f.Add(format.AppendPackedQualifier(nil, 1, nil), new(format.Packer).Append(nil, run, run.Points, base))
	f.Add(unhex(f, "3200 f30d5ecf"), unhex(f, "2a 3ff8000000000000 01"))
	f.Add(unhex(f, "050000"), unhex(f, "3200 2a"))
	f.Fuzz(func(t *testing.T, qualifier, value []byte) {
		var run, again format.Run
		_, _ = new(format.Stream).Read(&again, value)
		_ = format.ReadList(value, nil, func([]byte) error { return nil })
		if !format.HoldsPoints(qualifier) {
			return
		}
		err := run.DecodeCell(qualifier, value, base)
		count, countErr := again.CountCell(qualifier, value)
		if len(qualifier)%2 == 0 {
			require.Equal(t, err, countErr)
			require.Len(t, run.Points, count)
		}
		if err != nil || len(run.Points) > format.MaxCellPoints {
			return
		}
		again.Reset()
		packed := new(format.Packer).Append(nil, &run, run.Points, base)
		require.NoError(t, again.DecodeCell(format.AppendPackedQualifier(nil, 1, nil), packed, base))
		requireSameRun(t, &run, &again)
	})
}

// A flush deletes one instant for each point that leaves the stock cells, so
// this must not take time in proportion to points times deletions.
func TestSettleManyDeletionsOfOneInstant(t *testing.T) {
	const count = 300_000
	var run format.Run
	for n := range int64(2 * count) {
		run.Add(format.FloatPoint(base+n, 1), nil)
	}
	for n := range int64(count) {
		run.Add(format.Point{T: base + 2*n, Bits: uint64(base + 2*n), Kind: format.Deletion}, nil)
	}
	run.Add(format.FloatPoint(base, 2), nil)
	points := run.Settle(run.Points)
	require.Len(t, points, count+1)
	want := []format.Point{format.FloatPoint(base, 2), format.FloatPoint(base+1, 1), format.FloatPoint(base+3, 1)}
	require.Equal(t, want, points[:3])
}

func TestAStartIsKeptOnlyWhereItTellsSomething(t *testing.T) {
	const at = base + 60_000
	require.Equal(t, int64(base), format.Point{T: at, Start: format.CumulativeStart(base, at)}.StartTime())
	require.Equal(t, int64(at+1), format.Point{T: at, Start: format.CumulativeStart(at+1, at)}.StartTime())
	for _, start := range []int64{0, -1, at, at + 13*format.Day, at - 13*format.Day} {
		require.Zero(t, format.CumulativeStart(start, at), start)
		delta := format.DeltaStart(start, at)
		require.True(t, delta.IsDelta(), start)
		require.Zero(t, delta.Age(), start)
	}
}

func TestOnlyAnEqualValueInheritsAStart(t *testing.T) {
	delta := format.FloatPoint(base, 5)
	delta.Start = format.DeltaStart(base-1000, base)
	var run format.Run
	require.Equal(t, []format.Point{delta}, run.Settle([]format.Point{delta, format.FloatPoint(base, 5)}))
	correction := format.FloatPoint(base, 6)
	require.Equal(t, []format.Point{correction}, run.Settle([]format.Point{delta, correction}))
}
