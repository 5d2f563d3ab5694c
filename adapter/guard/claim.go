package guard

import (
	"slices"

	"github.com/promtsd/promtsd/storage/head"
)

// Claim is the series that one request has been admitted with and has not yet
// stored. An hour that is read again from storage would lack them, and so let in
// more than a limit allows.
type Claim struct {
	guard *Guard
	// listed says that the guard knows of the claim. Only its owner reads it.
	listed bool
	// The guard's lock guards these. The pending have passed the checks, and wait for their UIDs.
	pending  []*Candidate
	admitted []head.SeriesHour
}

// NewClaim returns an empty claim. Release it once its series are stored, or never will be.
func (g *Guard) NewClaim() *Claim { return &Claim{guard: g} }

// Release ends the claim.
func (c *Claim) Release() {
	if !c.listed {
		return
	}
	c.guard.mu.Lock()
	defer c.guard.mu.Unlock()
	delete(c.guard.claims, c)
}

// addPending adds the candidates that passed. It needs the guard's lock.
func (c *Claim) addPending(candidates []*Candidate) {
	c.guard.claims[c] = true
	c.listed = true
	for _, candidate := range candidates {
		if candidate.Refusal == nil {
			c.pending = append(c.pending, candidate)
		}
	}
}

// resolvePending keeps the pending series by their TSUIDs, since their labels do not outlive the admission.
func (c *Claim) resolvePending() {
	c.guard.mu.Lock()
	defer c.guard.mu.Unlock()
	for _, candidate := range c.pending {
		if !candidate.Series.IsZero() {
			c.admitted = append(c.admitted, head.SeriesHour{ID: candidate.Series.ID(), Base: candidate.Base})
		}
	}
	c.pending = nil
}

// recountClaims counts the pending series of the hours, which ascend, and returns the
// admitted ones. It needs g.mu.
func (g *Guard) recountClaims(bases []int64) (admitted []head.SeriesHour) {
	wanted := func(base int64) bool {
		_, found := slices.BinarySearch(bases, base)
		return found
	}
	for claim := range g.claims {
		for _, c := range claim.pending {
			if wanted(c.Base) {
				g.ledger.add(c.Base, c.Labels)
			}
		}
		for _, a := range claim.admitted {
			if wanted(a.Base) {
				admitted = append(admitted, a)
			}
		}
	}
	return admitted
}
