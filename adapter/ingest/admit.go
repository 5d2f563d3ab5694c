package ingest

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/promtsd/promtsd/adapter/guard"
	"github.com/promtsd/promtsd/adapter/ha"
	"github.com/promtsd/promtsd/internal/dense"
	"github.com/promtsd/promtsd/internal/labelset"
	"github.com/promtsd/promtsd/storage/format"
)

const (
	// maxKeyBytes is ten times what the default limits let a series' labels take.
	maxKeyBytes = 4 << 20
	// These bound the memory of a request full of new series.
	admitSeries    = 1 << 14
	admitLabels    = 1 << 18
	admitTextBytes = 2 << 20
)

// labelsOf parses a key.
func (r *Request) labelsOf(key string, table *labelset.Table) (labelset.Set, *guard.Refusal) {
	var err error
	if len(key) > maxKeyBytes {
		err = fmt.Errorf("a series' labels take %d bytes, and the limit is %d", len(key), maxKeyBytes)
	} else {
		err = r.protocol.parse(bytesOf(key), table)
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
	// byHash finds the position of a series and hour among the candidates.
	byHash dense.Index
	// candidateOf is each entry's candidate.
	candidateOf []uint32
}

var admissions = sync.Pool{New: func() any { return new(admission) }}

func (a *admission) release() {
	if a.Labels.Size() > 2*admitLabels {
		return
	}
	a.Reset()
	clear(a.verdicts)
	a.verdicts = a.verdicts[:0]
	a.candidateOf = a.candidateOf[:0]
	a.byHash.Clear()
	admissions.Put(a)
}

func (a *admission) full() bool {
	return len(a.candidateOf) >= admitSeries || a.Labels.Size() >= admitLabels || a.Labels.TextBytes() >= admitTextBytes
}

// bytes estimates what checking the candidates takes. A new name is copied on its way to its UID.
func (a *admission) bytes() int {
	const (
		candidateBytes = 256
		memberBytes    = 24
		labelBytes     = 256
		textCopies     = 4
	)
	labels := memberBytes*a.Labels.Size() + labelBytes*a.Labels.Len() + textCopies*a.Labels.TextBytes()
	return candidateBytes*len(a.Candidates) + labels
}

func (a *admission) add(r *Request, m miss) {
	key := r.entries[m.entry].key
	t := r.run.Points[m.entry].T
	hour := int32(t / format.Hour)
	hash := m.hash + uint32(hour)*0x9e3779b1
	for position := range a.byHash.Find(hash) {
		if v := &a.verdicts[*position]; v.hour == hour && v.key == key {
			a.candidateOf = append(a.candidateOf, *position)
			return
		}
	}
	position := uint32(len(a.Candidates))
	a.byHash.Add(hash, position)
	a.candidateOf = append(a.candidateOf, position)
	set, refusal := r.labelsOf(key, &a.Labels)
	var replica ha.Replica
	if refusal == nil && r.protocol.replicas != nil {
		set, replica, refusal = r.protocol.replicas.Identify(set)
	}
	a.Candidates = append(a.Candidates, guard.Candidate{Labels: set, Base: format.Base(t), Refusal: refusal})
	a.verdicts = append(a.verdicts, verdict{key: key, replica: replica, hour: hour, hash: m.hash})
}

// admit resolves the entries that missed the cache. It returns the share of its
// time that went on refused series.
func (r *Request) admit(ctx context.Context, epoch uint64, claim *guard.Claim) (wasted time.Duration, err error) {
	largest := 0
	for misses := r.misses; len(misses) > 0; {
		began := time.Now()
		a := admissions.Get().(*admission)
		for len(a.candidateOf) < len(misses) && !a.full() {
			a.add(r, misses[len(a.candidateOf)])
		}
		// Each admission reuses the memory of the one before, so only the largest is charged.
		r.meter.hold(max(0, a.bytes()-largest))
		largest = max(largest, a.bytes())
		if r.meter.err != nil {
			return 0, r.meter.err
		}
		if err := r.protocol.ingester.guard.Admit(ctx, &a.Admission, claim); err != nil {
			return 0, err
		}
		refused := r.takeVerdicts(a, misses, epoch)
		wasted += time.Since(began) * time.Duration(refused) / time.Duration(len(a.Candidates))
		misses = misses[len(a.candidateOf):]
		a.release()
	}
	return wasted, nil
}

// takeVerdicts gives the guard's verdicts to the entries that missed, and caches those that
// refuse nothing. It returns the number of refused candidates.
func (r *Request) takeVerdicts(a *admission, misses []miss, epoch uint64) (refused int) {
	for n, position := range a.candidateOf {
		c := &a.Candidates[position]
		e := &r.entries[misses[n].entry]
		e.series = c.Series
		e.refusal = c.Refusal
		e.replica = a.verdicts[position].replica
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
		accepted = append(accepted, a.verdicts[i])
		if c.DryRunRefusal != nil {
			dryRunRefusals = append(dryRunRefusals, c.DryRunRefusal)
		}
	}
	in := r.protocol.ingester
	if len(accepted) > 0 {
		in.cache.remember(accepted, r.protocol.id, epoch, in.db.Activity().SeriesInUse())
	}
	in.guard.Report(r.sender, dryRunRefusals, true)
	return len(a.Candidates) - len(accepted)
}
