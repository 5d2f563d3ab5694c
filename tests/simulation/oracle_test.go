package simulation

import (
	"fmt"
	"slices"

	"github.com/promtsd/promtsd/storage/storagetest"
)

// sampleKey is one instant of one series.
type sampleKey struct {
	series int
	t      int64
}

// request is a write or a deletion. began and ended are ticks of the oracle.
type request struct {
	began, ended int
	keys         []sampleKey
}

// outcome is what one request would leave at a key.
type outcome struct {
	by *request
	// entry is zero for no sample.
	entry storagetest.Entry
}

// oracle knows what each key may hold. A request that failed may have taken
// effect, until another that began after its end is acknowledged.
type oracle struct {
	tick     int
	outcomes map[sampleKey][]outcome
	// expiredBefore is the time before which retention may have removed anything.
	expiredBefore int64
}

func (o *oracle) begin() *request {
	o.tick++
	return &request{began: o.tick}
}

func (o *oracle) propose(r *request, at sampleKey, entry storagetest.Entry) {
	if o.outcomes[at] == nil {
		o.outcomes[at] = []outcome{{by: &request{ended: -1}}}
	}
	o.outcomes[at] = append(o.outcomes[at], outcome{r, entry})
	r.keys = append(r.keys, at)
}

func (o *oracle) end(r *request, acknowledged bool) {
	o.tick++
	r.ended = o.tick
	if !acknowledged {
		return
	}
	for _, at := range r.keys {
		o.outcomes[at] = slices.DeleteFunc(o.outcomes[at], func(earlier outcome) bool {
			return earlier.by.ended != 0 && earlier.by.ended < r.began
		})
	}
}

func (o *oracle) allows(at sampleKey, entry storagetest.Entry) bool {
	if entry.T == 0 && (at.t < o.expiredBefore || o.outcomes[at] == nil) {
		return true
	}
	// Retention removes a row's two kinds of cell in turn, and a flush may come between.
	if at.t < o.expiredBefore {
		return o.outcomes[at] != nil
	}
	return slices.ContainsFunc(o.outcomes[at], func(c outcome) bool { return c.entry == entry })
}

// surelyHolds reports a key that must have a sample.
func (o *oracle) surelyHolds(at sampleKey) bool { return !o.allows(at, storagetest.Entry{}) }

// check compares a read of one series' instants from start to end.
func (o *oracle) check(series int, start, end int64, read []storagetest.Entry) error {
	found := map[int64]bool{}
	for _, entry := range read {
		found[entry.T] = true
		at := sampleKey{series, entry.T}
		if !o.allows(at, entry) {
			return fmt.Errorf("series %d holds %+v, and may hold %s", series, entry, o.describe(at))
		}
	}
	for at := range o.outcomes {
		if at.series == series && start <= at.t && at.t <= end && !found[at.t] && o.surelyHolds(at) {
			return fmt.Errorf("series %d has lost %s", series, o.describe(at))
		}
	}
	return nil
}

func (o *oracle) describe(at sampleKey) string {
	var entries []storagetest.Entry
	for _, c := range o.outcomes[at] {
		entries = append(entries, c.entry)
	}
	return fmt.Sprintf("%+v", entries)
}
