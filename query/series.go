package query

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/prometheus/prometheus/model/histogram"
	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/prompb"
	"github.com/prometheus/prometheus/promql"
	promstorage "github.com/prometheus/prometheus/storage"
	"github.com/prometheus/prometheus/tsdb/chunkenc"

	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/read"
)

// storedSeries is decoded each time that it is iterated, so that a query holds
// the samples of one series at a time.
type storedSeries struct {
	labels labels.Labels
	stored *read.Stored // nil if only labels were asked for
	source *Source
}

func (s *storedSeries) Labels() labels.Labels { return s.labels }

// Iterator decodes into the memory of reuse, if that is one of ours.
func (s *storedSeries) Iterator(reuse chunkenc.Iterator) chunkenc.Iterator {
	it, ok := reuse.(*iterator)
	if !ok {
		it = new(iterator)
	}
	it.own.Reset()
	it.reset(&it.own)
	it.tellsStarts = true
	if s.stored == nil {
		return it
	}
	if err := s.stored.Decode(&it.own); err != nil {
		it.fail(err)
		return it
	}
	spreadStarts(it.own.Points)
	if s.source.engineLookback > 0 {
		it.own.Points = s.source.Lookback.markStale(s.labels, it.own.Points, s.source.engineLookback)
	}
	it.points = it.own.Points
	return it
}

// RunSeries presents a settled run as a series, for as long as it is unchanged.
func RunSeries(set labels.Labels, run *format.Run) promstorage.Series {
	return &promstorage.SeriesEntry{Lset: set, SampleIteratorFn: func(chunkenc.Iterator) chunkenc.Iterator {
		it := new(iterator)
		it.reset(run)
		return it
	}}
}

// iterator walks the samples of a run.
type iterator struct {
	own    format.Run
	run    *format.Run
	points []format.Point
	at     int
	// tellsStarts is set for the engine. Chunks with start times would have an encoding that few clients read.
	tellsStarts bool
	// decoded is the histogram at the current position, if there is one.
	decoded prompb.Histogram
	err     error
}

func (it *iterator) reset(run *format.Run) {
	it.run = run
	it.points = run.Points
	it.at = -1
	it.err = nil
}

func (it *iterator) fail(err error) {
	it.points = nil
	it.err = promql.ErrStorage{Err: fmt.Errorf("decoding stored samples: %w", err)}
}

func (it *iterator) Next() chunkenc.ValueType {
	it.at++
	return it.valueType()
}

// millis keeps go vet from taking Seek for a mistyped io.Seeker's.
type millis = int64

func (it *iterator) Seek(t millis) chunkenc.ValueType {
	it.at = max(it.at, 0)
	if it.at < len(it.points) && it.points[it.at].T < t {
		ahead, _ := slices.BinarySearchFunc(it.points[it.at:], t, compareTime)
		it.at += ahead
	}
	return it.valueType()
}

func compareTime(p format.Point, t int64) int { return cmp.Compare(p.T, t) }

// valueType says what is at the current position, and decodes it if it is a histogram.
func (it *iterator) valueType() chunkenc.ValueType {
	if it.at >= len(it.points) {
		return chunkenc.ValNone
	}
	if it.points[it.at].Kind != format.Histogram {
		return chunkenc.ValFloat
	}
	return it.decodeHistogram()
}

func (it *iterator) decodeHistogram() chunkenc.ValueType {
	it.decoded = prompb.Histogram{}
	if err := it.decoded.Unmarshal(it.run.Blob(it.points[it.at])); err != nil {
		it.fail(err)
		return chunkenc.ValNone
	}
	// A sender's "no counter reset" is about a neighbour that may be deleted, or
	// not here yet. Without it, the engine compares the samples themselves.
	if it.decoded.ResetHint == prompb.Histogram_NO {
		it.decoded.ResetHint = prompb.Histogram_UNKNOWN
	}
	if it.decoded.IsFloatHistogram() {
		return chunkenc.ValFloatHistogram
	}
	return chunkenc.ValHistogram
}

func (it *iterator) At() (int64, float64) {
	p := it.points[it.at]
	return p.T, p.Float()
}

// AtHistogram returns a copy: the engine changes the histograms that it is given.
func (it *iterator) AtHistogram(into *histogram.Histogram) (int64, *histogram.Histogram) {
	if into == nil {
		into = new(histogram.Histogram)
	}
	it.decoded.ToIntHistogram().CopyTo(into)
	return it.AtT(), into
}

func (it *iterator) AtFloatHistogram(into *histogram.FloatHistogram) (int64, *histogram.FloatHistogram) {
	if into == nil {
		into = new(histogram.FloatHistogram)
	}
	it.decoded.ToFloatHistogram().CopyTo(into)
	return it.AtT(), into
}

func (it *iterator) AtT() int64 { return it.points[it.at].T }

func (it *iterator) AtST() int64 {
	if !it.tellsStarts {
		return 0
	}
	return engineStart(it.points[it.at])
}

func (it *iterator) Err() error { return it.err }
