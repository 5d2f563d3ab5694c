package ingest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
	"unsafe"

	"github.com/prometheus/prometheus/model/labels"

	"github.com/promtsd/promtsd/adapter/guard"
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

// admit resolves the entries that missed the cache. It returns the share of its
// time that went on refused series.
func (r *Request) admit(ctx context.Context, epoch uint64) (wasted time.Duration, err error) {
	in := r.dialect.ingester
	type seriesHour struct {
		key  string
		base int64
	}
	var builder labels.ScratchBuilder
	for misses := range slices.Chunk(r.misses, admitBatch) {
		began := time.Now()
		candidates := make([]guard.Candidate, 0, len(misses))
		keys := make([]string, 0, len(misses))
		places, placeOf := make(map[seriesHour]int, len(misses)), make([]int, len(misses))
		for n, i := range misses {
			of := seriesHour{r.entries[i].key, format.Base(r.run.Points[i].T)}
			place, known := places[of]
			if !known {
				place, places[of] = len(candidates), len(candidates)
				ls, refusal := r.labelsOf(of.key, &builder)
				candidates, keys = append(candidates, guard.Candidate{Labels: ls, Base: of.base, Refusal: refusal}), append(keys, of.key)
			}
			placeOf[n] = place
		}
		if err := in.guard.Admit(ctx, candidates); err != nil {
			return 0, err
		}
		for n, i := range misses {
			c := &candidates[placeOf[n]]
			r.entries[i].series, r.entries[i].refusal = c.Series, c.Refusal
		}
		verdicts := make([]cached, 0, len(candidates))
		var excused []*guard.Refusal
		for i, c := range candidates {
			if c.Refusal != nil {
				continue
			}
			verdicts = append(verdicts, cached{key: keys[i], series: c.Series, hour: int32(c.Base / format.Hour), dialect: r.dialect.id})
			if c.Excused != nil {
				excused = append(excused, c.Excused)
			}
		}
		if len(verdicts) > 0 {
			in.cache.remember(verdicts, epoch, in.db.SeriesInUse())
		}
		in.guard.Report(r.sender, excused, true)
		wasted += time.Since(began) * time.Duration(len(candidates)-len(verdicts)) / time.Duration(len(candidates))
	}
	return wasted, nil
}
