package prometheus

import (
	"context"
	"fmt"
	"sync/atomic"

	"github.com/prometheus/prometheus/model/histogram"
	"github.com/prometheus/prometheus/model/labels"
	promstorage "github.com/prometheus/prometheus/storage"
	"github.com/prometheus/prometheus/tsdb/chunkenc"

	"github.com/promtsd/promtsd/adapter/ingest"
	"github.com/promtsd/promtsd/query"
	"github.com/promtsd/promtsd/storage"
	"github.com/promtsd/promtsd/storage/format"
)

// storeSpan is longer than any script's data.
const storeSpan = 3 * 24 * format.Hour

// shiftedStores gives the scripts the hundreds of empty stores that they want,
// which would take minutes to create on HBase, as stretches of one database's time.
type shiftedStores struct {
	db       *storage.DB
	protocol *ingest.Protocol
	flush    bool
	opened   atomic.Int64
}

func (s *shiftedStores) next() promstorage.Storage {
	return &shiftedStore{stores: s, shift: (s.opened.Add(1) - 1) * storeSpan}
}

type shiftedStore struct {
	promstorage.Storage // The scripts call only the methods below.
	stores              *shiftedStores
	shift               int64
}

func (*shiftedStore) Close() error { return nil }

func (s *shiftedStore) AppenderV2(ctx context.Context) promstorage.AppenderV2 {
	return shiftedAppender{ingest.NewAppender(ctx, s.stores.protocol.Begin("test")), s, ctx}
}

func (s *shiftedStore) Querier(start, end int64) (promstorage.Querier, error) {
	inner, err := query.Source{DB: s.stores.db}.Querier(max(start, 0)+s.shift, min(end, storeSpan-1)+s.shift)
	return shiftedQuerier{inner, s.shift}, err
}

type shiftedAppender struct {
	promstorage.AppenderV2
	store *shiftedStore
	ctx   context.Context
}

func (a shiftedAppender) Append(ref promstorage.SeriesRef, series labels.Labels, start, t int64, v float64,
	h *histogram.Histogram, fh *histogram.FloatHistogram, options promstorage.AppendV2Options,
) (promstorage.SeriesRef, error) {
	if t < 0 || t >= storeSpan {
		return 0, fmt.Errorf("time %d is outside the store", t)
	}
	if start != 0 {
		start += a.store.shift
	}
	return a.AppenderV2.Append(ref, series, start, t+a.store.shift, v, h, fh, options)
}

func (a shiftedAppender) Commit() error {
	if err := a.AppenderV2.Commit(); err != nil || !a.store.stores.flush {
		return err
	}
	return a.store.stores.db.Flush(a.ctx)
}

type shiftedQuerier struct {
	promstorage.Querier
	shift int64
}

func (q shiftedQuerier) Select(
	ctx context.Context, sorted bool, hints *promstorage.SelectHints, matchers ...*labels.Matcher,
) promstorage.SeriesSet {
	shifted := *hints
	shifted.Start, shifted.End = hints.Start+q.shift, hints.End+q.shift
	return shiftedSet{q.Querier.Select(ctx, sorted, &shifted, matchers...), q.shift}
}

type shiftedSet struct {
	promstorage.SeriesSet
	shift int64
}

func (s shiftedSet) At() promstorage.Series {
	inner := s.SeriesSet.At()
	return &promstorage.SeriesEntry{Lset: inner.Labels(), SampleIteratorFn: func(reuse chunkenc.Iterator) chunkenc.Iterator {
		previous, _ := reuse.(shiftedIterator)
		return shiftedIterator{inner.Iterator(previous.Iterator), s.shift}
	}}
}

type shiftedIterator struct {
	chunkenc.Iterator
	shift int64
}

// millis keeps go vet from taking Seek for a mistyped io.Seeker's.
type millis = int64

func (it shiftedIterator) Seek(t millis) chunkenc.ValueType { return it.Iterator.Seek(t + it.shift) }

func (it shiftedIterator) AtT() int64 { return it.Iterator.AtT() - it.shift }

func (it shiftedIterator) AtST() int64 {
	if start := it.Iterator.AtST(); start != 0 {
		return start - it.shift
	}
	return 0
}

func (it shiftedIterator) At() (int64, float64) {
	t, v := it.Iterator.At()
	return t - it.shift, v
}

func (it shiftedIterator) AtHistogram(into *histogram.Histogram) (int64, *histogram.Histogram) {
	t, h := it.Iterator.AtHistogram(into)
	return t - it.shift, h
}

func (it shiftedIterator) AtFloatHistogram(into *histogram.FloatHistogram) (int64, *histogram.FloatHistogram) {
	t, h := it.Iterator.AtFloatHistogram(into)
	return t - it.shift, h
}
