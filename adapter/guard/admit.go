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

// Admission is candidates that are checked together. The zero value is empty.
type Admission struct {
	// Labels holds those of the candidates.
	Labels     labelset.Table
	Candidates []Candidate

	screened []screened // by the labels' numbers
	// valid passed the screening, and series are the labels of those being checked.
	valid      []*Candidate
	series     []labelset.Set
	resolution naming.Resolution
}

// Reset empties the admission and keeps its memory.
func (a *Admission) Reset() {
	a.Labels.Reset()
	clear(a.Candidates)
	a.Candidates = a.Candidates[:0]
	a.screened = a.screened[:0]
	a.valid = a.valid[:0]
	a.series = a.series[:0]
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
	// DryRunRefusal is what would have refused the series, but for dry_run.
	DryRunRefusal *Refusal

	limits *MetricLimits
}

// noteBreach records a breach of the admin's limits, which may be nil. Under dry_run
// it refuses nothing, and only the first is kept.
func (c *Candidate) noteBreach(limits *Limits, breach *Refusal) {
	switch {
	case breach == nil:
	case !limits.DryRun:
		c.Refusal = breach
	case c.DryRunRefusal == nil:
		c.DryRunRefusal = breach
	}
}

// Admit gives a verdict on each candidate that has no Refusal yet. An error is
// storage's, and then no verdict holds. The admitted series join the claim.
func (g *Guard) Admit(ctx context.Context, a *Admission, claim *Claim) error {
	limits := g.limits.Load()
	g.screen(limits, a)
	if len(a.valid) == 0 {
		return nil
	}
	err := g.admitPart(ctx, limits, a, a.valid, claim)
	if !errors.Is(err, errTooManyHours) {
		return err
	}
	return g.admitInParts(ctx, limits, a, claim)
}

// admitInParts takes a few hours at a time, and halves their number until their counts fit in memory.
func (g *Guard) admitInParts(ctx context.Context, limits *Limits, a *Admission, claim *Claim) error {
	slices.SortStableFunc(a.valid, func(a, b *Candidate) int { return cmp.Compare(a.Base, b.Base) })
	_, hours := firstHours(a.valid, len(a.valid))
	step := (hours + 1) / 2
	for rest := a.valid; len(rest) > 0; {
		part, _ := firstHours(rest, step)
		err := g.admitPart(ctx, limits, a, part, claim)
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
func firstHours(candidates []*Candidate, maxHours int) (part []*Candidate, hours int) {
	for i, c := range candidates {
		if i > 0 && c.Base == candidates[i-1].Base {
			continue
		}
		if hours == maxHours {
			return candidates[:i], hours
		}
		hours++
	}
	return candidates, hours
}

// admitPart gives a verdict on some of an admission's valid candidates.
// After errTooManyHours nothing is changed.
func (g *Guard) admitPart(ctx context.Context, limits *Limits, a *Admission, part []*Candidate, claim *Claim) error {
	a.series = a.series[:0]
	for _, c := range part {
		a.series = append(a.series, c.Labels)
	}
	if err := g.db.Resolver().Resolve(ctx, &a.resolution, &a.Labels, a.series); err != nil {
		return err
	}
	defer a.resolution.Close()

	reserved := newReservation()
	err := g.withLoaded(ctx, needOf(limits, part), func() {
		g.ledger.prefetch(part)
		for i, c := range part {
			newNames := g.unassigned(&a.resolution, i, reserved)
			g.admitSeries(limits, c, newNames, reserved)
		}
		claim.addPending(part)
		g.ledger.fit()
	})
	if err != nil {
		return err
	}
	defer claim.resolvePending()

	var admitted []head.Series
	err = g.spend(ctx, reserved, func() (err error) {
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

// admitSeries checks one series against every count, and counts it if it passes. It needs g.mu.
func (g *Guard) admitSeries(limits *Limits, c *Candidate, names []newName, reserved *reservation) {
	c.noteBreach(limits, g.ledger.check(c))
	if c.Refusal == nil && len(names) > 0 {
		g.admitNewNames(limits, c, names, reserved)
	}
	if c.Refusal == nil {
		g.ledger.add(c.Base, c.Labels)
	}
}

// admitNewNames reserves UIDs for all of a series' new names, or refuses the series. It needs g.mu.
func (g *Guard) admitNewNames(limits *Limits, c *Candidate, names []newName, reserved *reservation) {
	metric := c.Labels.Metric().Value
	c.noteBreach(limits, checkCreation(limits, metric, names))
	if c.Refusal != nil {
		return
	}
	c.noteBreach(limits, g.budget.check(limits.MaxNewUIDsPerDay, c.limits.MaxNewUIDsPerMetricPerDay, metric, names))
	if c.Refusal != nil {
		return
	}
	// Not even dry_run lets in a name for which no UID is left.
	c.Refusal = g.checkUIDSpace(metric, names)
	if c.Refusal != nil {
		return
	}
	g.budget.reserve(metric, names, reserved)
}
