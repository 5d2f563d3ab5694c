package ingest

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/promtsd/promtsd/adapter/guard"
	"github.com/promtsd/promtsd/internal/dense"
	"github.com/promtsd/promtsd/internal/labelset"
	"github.com/promtsd/promtsd/storage/format"
)

const (
	// mostKeyBytes is ten times what the default limits let a series' labels take.
	mostKeyBytes = 4 << 20
	// These bound the memory of a request full of new series.
	admitSeries, admitLabels, admitTextBytes = 1 << 14, 1 << 18, 2 << 20
)

// labelsOf parses a key.
func (r *Request) labelsOf(key string, table *labelset.Table) (labelset.Set, *guard.Refusal) {
	var err error
	if len(key) > mostKeyBytes {
		err = fmt.Errorf("a series' labels take %d bytes, and the limit is %d", len(key), mostKeyBytes)
	} else {
		err = r.dialect.parse(bytesOf(key), table)
	}
	set := table.End()
	if err == nil {
		return set, nil
	}
	if refusal, ok := errors.AsType[*guard.Refusal](err); ok {
		return nil, refusal
	}
	return nil, &guard.Refusal{Reason: guard.InvalidLabels, Message: string(guard.InvalidLabels) + ": " + err.Error()}
}

// refusal names the series of an entry that is refused for its point.
func (r *Request) refusal(reason guard.Reason, key, fault string) *guard.Refusal {
	// A series may bring millions of such points, and one message serves them.
	if last := r.lastRefusal; last.refusal != nil && last.refusal.Reason == reason && last.key == key {
		return last.refusal
	}
	// A request that has run out of memory fails whole, and its messages are never read.
	if r.meter.err != nil && r.lastRefusal.refusal != nil {
		return r.lastRefusal.refusal
	}
	a := admissions.Get().(*admission)
	set, _ := r.labelsOf(key, &a.Labels)
	r.lastRefusal = entry{key: key, refusal: guard.RefuseSeries(reason, set, fault)}
	a.release()
	r.meter.hold(refusalBytes(r.lastRefusal.refusal))
	return r.lastRefusal.refusal
}

// admission is the memory for asking the guard about some entries.
type admission struct {
	// The candidates have each series and hour once, and verdicts the same for the cache.
	guard.Admission
	verdicts []verdict
	places   dense.Index
	// placeOf is each entry's candidate.
	placeOf []uint32
}

var admissions = sync.Pool{New: func() any { return new(admission) }}

func (a *admission) release() {
	if a.Labels.Size() > 2*admitLabels {
		return
	}
	a.Reset()
	clear(a.verdicts)
	a.verdicts, a.placeOf = a.verdicts[:0], a.placeOf[:0]
	a.places.Clear()
	admissions.Put(a)
}

func (a *admission) full() bool {
	return len(a.placeOf) >= admitSeries || a.Labels.Size() >= admitLabels || a.Labels.TextBytes() >= admitTextBytes
}

// bytes estimates what judging the candidates takes. A new name is copied on its way to its UID.
func (a *admission) bytes() int {
	const candidateBytes, memberBytes, labelBytes, textCopies = 256, 24, 256, 4
	labels := memberBytes*a.Labels.Size() + labelBytes*a.Labels.Len() + textCopies*a.Labels.TextBytes()
	return candidateBytes*len(a.Candidates) + labels
}

func (a *admission) add(r *Request, m miss) {
	key, t := r.entries[m.entry].key, r.run.Points[m.entry].T
	hour := int32(t / format.Hour)
	hash := m.hash + uint32(hour)*0x9e3779b1
	for place := range a.places.Find(hash) {
		if v := &a.verdicts[*place]; v.hour == hour && v.key == key {
			a.placeOf = append(a.placeOf, *place)
			return
		}
	}
	place := uint32(len(a.Candidates))
	a.places.Add(hash, place)
	a.Candidates, a.verdicts, a.placeOf = append(a.Candidates, guard.Candidate{}), append(a.verdicts, verdict{}), append(a.placeOf, place)
	c, v := &a.Candidates[place], &a.verdicts[place]
	c.Labels, c.Refusal = r.labelsOf(key, &a.Labels)
	c.Base, v.key, v.hour, v.hash = format.Base(t), key, hour, m.hash
}

// admit resolves the entries that missed the cache. It returns the share of its
// time that went on refused series.
func (r *Request) admit(ctx context.Context, epoch uint64, claim *guard.Claim) (wasted time.Duration, err error) {
	in := r.dialect.ingester
	largest := 0
	for misses := r.misses; len(misses) > 0; {
		began, a := time.Now(), admissions.Get().(*admission)
		for len(a.placeOf) < len(misses) && !a.full() {
			a.add(r, misses[len(a.placeOf)])
		}
		// Each admission takes the place of the one before.
		r.meter.hold(max(0, a.bytes()-largest))
		largest = max(largest, a.bytes())
		if r.meter.err != nil {
			return 0, r.meter.err
		}
		if err := in.guard.Admit(ctx, &a.Admission, claim); err != nil {
			return 0, err
		}
		for n, place := range a.placeOf {
			c, e := &a.Candidates[place], &r.entries[misses[n].entry]
			e.series, e.refusal = c.Series, c.Refusal
		}
		accepted := a.verdicts[:0]
		var dryRunRefusals []*guard.Refusal
		for i := range a.Candidates {
			c := &a.Candidates[i]
			if c.Refusal != nil {
				r.meter.hold(refusalBytes(c.Refusal))
				continue
			}
			a.verdicts[i].series = c.Series
			if accepted = append(accepted, a.verdicts[i]); c.DryRunRefusal != nil {
				dryRunRefusals = append(dryRunRefusals, c.DryRunRefusal)
			}
		}
		if len(accepted) > 0 {
			in.cache.remember(accepted, r.dialect.id, epoch, in.db.Activity().SeriesInUse())
		}
		in.guard.Report(r.sender, dryRunRefusals, true)
		wasted += time.Since(began) * time.Duration(len(a.Candidates)-len(accepted)) / time.Duration(len(a.Candidates))
		misses = misses[len(a.placeOf):]
		a.release()
	}
	return wasted, nil
}
