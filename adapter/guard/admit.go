package guard

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/promtsd/promtsd/internal/labelset"
	"github.com/promtsd/promtsd/storage/head"
	"github.com/promtsd/promtsd/storage/naming"
)

// Admission is candidates that are judged together. The zero value is empty.
type Admission struct {
	// Labels holds those of the candidates.
	Labels     labelset.Table
	Candidates []Candidate

	screened []screened // by the labels' numbers
	// valid passed the screening, and series are the labels of those being judged.
	valid      []*Candidate
	series     []labelset.Set
	resolution naming.Resolution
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

	Series  head.Series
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
// storage's, and then no verdict holds. The admitted series join the claim.
func (g *Guard) Admit(ctx context.Context, a *Admission, claim *Claim) error {
	limits := g.limits.Load()
	g.screen(limits, a)
	if len(a.valid) == 0 {
		return nil
	}
	err := g.judge(ctx, limits, a, a.valid, claim)
	if !errors.Is(err, errTooManyHours) {
		return err
	}
	slices.SortStableFunc(a.valid, func(a, b *Candidate) int { return cmp.Compare(a.Base, b.Base) })
	_, hours := firstHours(a.valid, len(a.valid))
	step := (hours + 1) / 2
	for rest := a.valid; len(rest) > 0; {
		part, _ := firstHours(rest, step)
		err := g.judge(ctx, limits, a, part, claim)
		switch {
		case errors.Is(err, errTooManyHours):
			step = (step + 1) / 2
		case err != nil:
			return err
		default:
			rest = rest[len(part):]
		}
	}
	return nil
}

// firstHours returns the sorted candidates of at most so many hours, and how many hours that is.
func firstHours(candidates []*Candidate, most int) (part []*Candidate, hours int) {
	for i, c := range candidates {
		if i > 0 && c.Base == candidates[i-1].Base {
			continue
		}
		if hours == most {
			return candidates[:i], hours
		}
		hours++
	}
	return candidates, hours
}

// judge gives a verdict on some of an admission's valid candidates. After errTooManyHours nothing is changed.
func (g *Guard) judge(ctx context.Context, limits *Limits, a *Admission, part []*Candidate, claim *Claim) error {
	a.series = a.series[:0]
	for _, c := range part {
		a.series = append(a.series, c.Labels)
	}
	if err := g.db.Resolver().Resolve(ctx, &a.resolution, &a.Labels, a.series); err != nil {
		return err
	}
	defer a.resolution.Close()
	if err := g.lockLoaded(ctx, needOf(limits, part)); err != nil {
		return err
	}
	charged := newPurchase()
	g.ledger.prefetch(part)
	for i, c := range part {
		g.admit(limits, c, g.unassigned(&a.resolution, i, charged), charged)
	}
	claim.note(part)
	defer claim.settle()
	g.ledger.fit()
	g.mu.Unlock()

	var admitted []head.Series
	err := g.spend(ctx, charged, func() (err error) {
		admitted, err = a.resolution.Complete(ctx, func(i int) bool { return part[i].Refusal == nil })
		return err
	})
	if err != nil {
		return err
	}
	for i, c := range part {
		c.Series = admitted[i]
		if !c.Series.IsZero() || c.Refusal != nil {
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
