package guard

import (
	"cmp"
	"context"

	"github.com/promtsd/promtsd/storage"
	"github.com/promtsd/promtsd/storage/labelset"
)

// Admission is candidates that are judged together. The zero value is empty.
type Admission struct {
	// Labels holds those of the candidates.
	Labels     labelset.Table
	Candidates []Candidate

	screened []screened // by the labels' numbers
	// valid passed the screening, and series are their labels.
	valid      []*Candidate
	series     []labelset.Set
	resolution storage.Resolution
}

// Reset empties the admission and keeps its memory.
func (a *Admission) Reset() {
	a.Labels.Reset()
	clear(a.Candidates)
	a.Candidates, a.screened, a.valid, a.series = a.Candidates[:0], a.screened[:0], a.valid[:0], a.series[:0]
}

// Candidate is a series with a sample in one hour, and the verdict on it. If
// Admit sets neither Series nor Refusal, relabelling dropped it.
type Candidate struct {
	// Labels are relabelled by Admit.
	Labels labelset.Set
	// Base is the first instant of the hour.
	Base int64

	Series  storage.Series
	Refusal *Refusal
	// Excused is what would have refused the series, but for dry_run.
	Excused *Refusal

	limits *MetricLimits
}

// refuse reports whether a breach of the admin's limits stops the series.
func (c *Candidate) refuse(limits *Limits, refusal *Refusal) bool {
	if limits.DryRun {
		c.Excused = cmp.Or(c.Excused, refusal)
	} else {
		c.Refusal = refusal
	}
	return c.Refusal != nil
}

// Admit gives a verdict on each candidate that has no Refusal yet. An error is
// storage's, and then no verdict holds.
func (g *Guard) Admit(ctx context.Context, a *Admission) error {
	limits := g.limits.Load()
	if g.screen(limits, a); len(a.valid) == 0 {
		return nil
	}
	if err := g.db.Resolve(ctx, &a.resolution, &a.Labels, a.series); err != nil {
		return err
	}
	defer a.resolution.Close()
	if err := g.lockLoaded(ctx, needOf(limits, a.valid)); err != nil {
		return err
	}
	charged := newPurchase()
	g.ledger.touch(a.valid)
	for i, c := range a.valid {
		g.admit(limits, c, g.unassigned(&a.resolution, i, charged), charged)
	}
	g.mu.Unlock()

	var admitted []storage.Series
	err := g.spend(ctx, charged, func() (err error) {
		admitted, err = a.resolution.Complete(ctx, func(i int) bool { return a.valid[i].Refusal == nil })
		return err
	})
	if err != nil {
		return err
	}
	for i, c := range a.valid {
		if c.Series = admitted[i]; !c.Series.IsZero() || c.Refusal != nil {
			continue
		}
		// Another writer took the last UIDs first. Tag values are assigned first, and yielded last.
		for name := range a.resolution.Unassigned(i) {
			c.Refusal = g.spaceFull(name, c.Labels.Metric().Value)
		}
	}
	return nil
}

// admit checks one series against every count, and counts it if it passes.
func (g *Guard) admit(limits *Limits, c *Candidate, names []newName, charged *purchase) {
	if refusal := g.ledger.check(c); refusal != nil && c.refuse(limits, refusal) {
		return
	}
	if len(names) > 0 {
		metric := c.Labels.Metric().Value
		if refusal := checkCreation(limits, metric, names); refusal != nil && c.refuse(limits, refusal) {
			return
		}
		if refusal := g.budget.check(limits.MaxNewUIDsPerDay, c.limits.MaxNewUIDsPerMetricPerDay, metric, names); refusal != nil && c.refuse(limits, refusal) {
			return
		}
		if c.Refusal = g.checkRoom(metric, names); c.Refusal != nil {
			return
		}
		g.budget.charge(metric, names, charged)
	}
	g.ledger.add(c.Base, c.Labels)
}
