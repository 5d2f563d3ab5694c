package ingest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"
	"unsafe"

	"github.com/prometheus/prometheus/model/labels"

	"github.com/promtsd/promtsd/adapter/guard"
	"github.com/promtsd/promtsd/storage/dense"
	"github.com/promtsd/promtsd/storage/format"
)

const (
	// mostKeyBytes is ten times what the default limits let a series' labels take.
	mostKeyBytes = 4 << 20
	// admitBatch bounds the memory of a request full of new series.
	admitBatch = 16_384
)

// labelsOf parses a key.
func (r *Request) labelsOf(key string, b *labels.ScratchBuilder) (labels.Labels, *guard.Refusal) {
	b.Reset()
	var err error
	if len(key) > mostKeyBytes {
		err = fmt.Errorf("a series' labels take %d bytes, and the limit is %d", len(key), mostKeyBytes)
	} else {
		err = r.dialect.parse(unsafe.Slice(unsafe.StringData(key), len(key)), b)
	}
	if err != nil {
		var refusal *guard.Refusal
		if !errors.As(err, &refusal) {
			refusal = &guard.Refusal{Reason: guard.InvalidLabels, Message: string(guard.InvalidLabels) + ": " + err.Error()}
		}
		return labels.EmptyLabels(), refusal
	}
	b.Sort()
	return b.Labels(), nil
}

// refusal names the series of an entry that is refused for its point.
func (r *Request) refusal(reason guard.Reason, key, fault string) *guard.Refusal {
	// A series may bring millions of such points, and one message serves them.
	if last := r.lastRefusal; last.refusal != nil && last.refusal.Reason == reason && last.key == key {
		return last.refusal
	}
	ls, _ := r.labelsOf(key, new(labels.ScratchBuilder))
	r.lastRefusal = entry{key: key, refusal: guard.RefuseSeries(reason, ls, fault)}
	return r.lastRefusal.refusal
}

// admission is the memory for asking the guard about some entries.
type admission struct {
	// candidates has each series and hour once, and verdicts the same for the cache.
	candidates []guard.Candidate
	verdicts   []cached
	places     dense.Index
	// placeOf is each entry's candidate.
	placeOf []uint32
	builder labels.ScratchBuilder
}

var admissions = sync.Pool{New: func() any { return new(admission) }}

func (a *admission) reset() {
	clear(a.candidates)
	clear(a.verdicts)
	a.candidates, a.verdicts, a.placeOf = a.candidates[:0], a.verdicts[:0], a.placeOf[:0]
	a.places.Clear()
	a.builder = labels.ScratchBuilder{}
}

func (a *admission) add(r *Request, key string, t int64) {
	hour := int32(t / format.Hour)
	hash := r.dialect.ingester.cache.hash(key) + uint32(hour)*0x9e3779b1
	for place := range a.places.Find(hash) {
		if v := &a.verdicts[*place]; v.hour == hour && v.key == key {
			a.placeOf = append(a.placeOf, *place)
			return
		}
	}
	place := uint32(len(a.candidates))
	a.places.Add(hash, place)
	ls, refusal := r.labelsOf(key, &a.builder)
	a.candidates = append(a.candidates, guard.Candidate{Labels: ls, Base: format.Base(t), Refusal: refusal})
	a.verdicts, a.placeOf = append(a.verdicts, cached{key: key, hour: hour, dialect: r.dialect.id}), append(a.placeOf, place)
}

// admit resolves the entries that missed the cache. It returns the share of its
// time that went on refused series.
func (r *Request) admit(ctx context.Context, epoch uint64) (wasted time.Duration, err error) {
	in, a := r.dialect.ingester, admissions.Get().(*admission)
	for misses := range slices.Chunk(r.misses, admitBatch) {
		began := time.Now()
		for _, i := range misses {
			a.add(r, r.entries[i].key, r.run.Points[i].T)
		}
		if err := in.guard.Admit(ctx, a.candidates); err != nil {
			return 0, err
		}
		for n, i := range misses {
			c := &a.candidates[a.placeOf[n]]
			r.entries[i].series, r.entries[i].refusal = c.Series, c.Refusal
		}
		accepted := a.verdicts[:0]
		var excused []*guard.Refusal
		for i := range a.candidates {
			c := &a.candidates[i]
			if c.Refusal != nil {
				continue
			}
			a.verdicts[i].series = c.Series
			if accepted = append(accepted, a.verdicts[i]); c.Excused != nil {
				excused = append(excused, c.Excused)
			}
		}
		if len(accepted) > 0 {
			in.cache.remember(accepted, epoch, in.db.SeriesInUse())
		}
		in.guard.Report(r.sender, excused, true)
		wasted += time.Since(began) * time.Duration(len(a.candidates)-len(accepted)) / time.Duration(len(a.candidates))
		a.reset()
	}
	admissions.Put(a)
	return wasted, nil
}
