package simulation

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/prometheus/prometheus/model/labels"
	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/storage"
	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/journal"
	"github.com/promtsd/promtsd/storage/read"
	"github.com/promtsd/promtsd/storage/storagetest"
)

// sample is a point of a series, with a value that no other has.
type sample struct {
	series int
	point  format.Point
	blob   []byte
}

func (p sample) key() sampleKey { return sampleKey{p.series, p.point.T} }

// deletion is a range of one series, within one row.
type deletion struct {
	series     int
	start, end int64
}

func (d deletion) covers(at sampleKey) bool {
	return at.series == d.series && d.start <= at.t && at.t <= d.end
}

// work does one thing that users do. It may fail, as it would for them.
func (s *site) work() {
	a := s.anyAdapter()
	switch n := s.random.IntN(20); {
	case n < 8:
		_ = s.write(a, s.newPoints())
	case n < 10:
		s.deleteAround(a, s.oldKey())
	case n < 12:
		s.flush(a)
	case n < 14:
		s.sleepUpTo(2 * time.Second)
	case n < 17 && s.shared:
		s.tsdWrites(s.newKey())
	default:
		s.read(a)
	}
}

// newKey is mostly of the present, and at times backfill or a forecast.
func (s *site) newKey() sampleKey {
	t := s.now()
	switch s.random.IntN(12) {
	case 0:
		t -= s.random.Int64N(2 * format.Hour)
	case 1:
		t -= s.random.Int64N(5) * format.Day
	case 2:
		t += s.random.Int64N(2) * 700 * format.Day
	}
	return sampleKey{s.random.IntN(len(s.labels)), t - t%1000}
}

// oldKey is one that has been written, mostly of late.
func (s *site) oldKey() sampleKey {
	if len(s.written) == 0 {
		return s.newKey()
	}
	back := s.random.IntN(min(len(s.written), 1<<s.random.IntN(8)))
	return s.written[len(s.written)-1-back]
}

func (s *site) newPoints() []sample {
	var keys []sampleKey
	for range 1 + s.random.IntN(4) {
		at := s.newKey()
		if s.random.IntN(3) == 0 {
			at = s.oldKey()
		}
		if !slices.Contains(keys, at) {
			keys = append(keys, at)
		}
	}
	return s.pointsAt(keys...)
}

// pointsAt makes points of every kind of cell, so that corrections move samples between them.
func (s *site) pointsAt(keys ...sampleKey) []sample {
	var samples []sample
	for _, at := range keys {
		s.values++
		p := sample{series: at.series, point: format.FloatPoint(at.t, float64(s.values))}
		switch s.random.IntN(6) {
		case 0:
			p.point.Bits = math.Float64bits(math.NaN()) + s.values
		case 1:
			p.point, p.blob = format.Point{T: at.t, Kind: format.Histogram}, fmt.Append(nil, s.values)
		case 2:
			p.point = secondsPoint(at.t, s.values)
		}
		samples = append(samples, p)
	}
	return samples
}

func secondsPoint(t int64, value uint64) format.Point {
	return format.Point{T: t, Bits: value, Kind: format.Integer, Origin: format.Seconds}
}

func (s *site) write(a *adapter, samples []sample) error { return s.startWrite(a, samples)() }

// startWrite sends samples, and returns the function that waits for the answer.
func (s *site) startWrite(a *adapter, samples []sample) (wait func() error) {
	if a.series == nil {
		var err error
		a.series, err = storagetest.Resolve(s.t.Context(), a.DB, s.labels...)
		if err != nil {
			return func() error { return err }
		}
	}
	// What is older than this would get a 400, and the sender would drop it.
	oldest := a.Oldest()
	require.LessOrEqual(s.t, oldest, s.retainedFrom(), "%s refuses samples that retention keeps", a.name)

	var batch journal.Batch
	request := s.oracle.begin()
	for _, p := range samples {
		if p.point.T >= oldest {
			batch.Add(a.series[p.series], p.point, p.blob)
			s.oracle.propose(request, p.key(), storagetest.EntryOf(p.point, p.blob))
			s.written = append(s.written, p.key())
		}
	}
	answer := make(chan error, 1)
	go func(db *storage.DB) { answer <- db.Append(&batch) }(a.DB)
	return func() error {
		err := <-answer
		s.oracle.end(request, err == nil)
		s.note("%s wrote %v: %v", a.name, samples, err)
		return err
	}
}

// retainedFrom is the time from which the operator has asked to keep everything.
func (s *site) retainedFrom() int64 {
	if s.retention == 0 {
		return 0
	}
	return s.now() - s.retention.Milliseconds()
}

func (s *site) deleteAround(a *adapter, at sampleKey) {
	base, reach := format.Base(at.t), 1000*s.random.Int64N(20)
	d := deletion{at.series, max(base, at.t-reach), min(base+format.Hour-1, at.t+reach)}
	s.deleted = append(s.deleted, d)
	s.updateExpiry()
	request, finds := s.oracle.begin(), false
	for at := range s.oracle.outcomes {
		if d.covers(at) {
			finds = finds || s.oracle.surelyHolds(at)
			s.oracle.propose(request, at, storagetest.Entry{})
		}
	}
	selector := read.Selector{Start: d.start, End: d.end}
	s.labels[at.series].Range(func(l labels.Label) {
		selector.Matchers = append(selector.Matchers, labels.MustNewMatcher(labels.MatchEqual, l.Name, l.Value))
	})
	_, err := a.Delete(s.t.Context(), selector, false)
	// A deletion that finds nothing writes nothing, so a failed write may still land there.
	s.oracle.end(request, err == nil && finds)
	s.note("%s deleted %v: %v", a.name, d, err)
}

func (s *site) flush(a *adapter) { s.note("%s flushed: %v", a.name, a.Flush(s.t.Context())) }

// read checks a query, unless it fails.
func (s *site) read(a *adapter) {
	start, end := int64(0), format.MaxTime
	if s.random.IntN(2) == 0 {
		start = s.oldKey().t - s.random.Int64N(format.Hour)
		end = start + s.random.Int64N(3*format.Hour)
	}
	_ = s.readRange(a, start, end)
}

func (s *site) readRange(a *adapter, start, end int64) error {
	contents, err := storagetest.Read(s.t.Context(), a.DB, read.Selector{Start: start, End: end})
	s.note("%s read %d to %d: %v", a.name, start, end, err)
	if err != nil {
		return err
	}
	s.updateExpiry()
	for series, ls := range s.labels {
		s.must(s.oracle.check(series, start, end, contents[ls.String()]))
	}
	s.reads++
	return nil
}

func (s *site) updateExpiry() {
	if !s.shared {
		s.oracle.expiredBefore = s.retainedFrom()
	}
}
