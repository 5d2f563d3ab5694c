package guard

import (
	"context"
	"unicode/utf8"

	"github.com/promtsd/promtsd/storage/naming"
	"github.com/promtsd/promtsd/storage/uid"
)

// Assigned is the outcome for one name.
type Assigned struct {
	ID      uint64
	Existed bool
	Refusal *Refusal
}

// Assign gives UIDs to names on an admin's word. The limits on lengths and on
// the day's new UIDs apply; those on creation do not, as this is their way in.
func (g *Guard) Assign(ctx context.Context, kind uid.Kind, names []string) ([]Assigned, error) {
	ids, err := g.uids.Lookup(ctx, kind, names)
	if err != nil {
		return nil, err
	}
	reserved := newReservation()
	var wanted []string
	outcomes := map[string]*Assigned{}
	err = g.withLoaded(ctx, need{}, func() {
		for i, text := range names {
			if outcomes[text] != nil {
				continue
			}
			outcome := &Assigned{ID: ids[i], Existed: ids[i] != 0}
			outcomes[text] = outcome
			if outcome.Existed {
				continue
			}
			outcome.Refusal = g.admitName(naming.Name{Kind: kind, Text: text}, reserved)
			if outcome.Refusal == nil {
				wanted = append(wanted, text)
			}
		}
	})
	if err != nil {
		return nil, err
	}
	err = g.spend(ctx, reserved, func() (err error) {
		ids, err = g.db.Resolver().Assign(ctx, kind, wanted)
		return err
	})
	if err != nil {
		return nil, err
	}
	for i, text := range wanted {
		outcomes[text].ID = ids[i]
		if ids[i] == 0 {
			outcomes[text].Refusal = g.spaceFull(naming.Name{Kind: kind, Text: text}, "")
		}
	}
	assigned := make([]Assigned, len(names))
	for i, text := range names {
		assigned[i] = *outcomes[text]
	}
	return assigned, nil
}

// admitName reserves a UID for one name, or refuses it. It needs g.mu.
func (g *Guard) admitName(name naming.Name, reserved *reservation) *Refusal {
	limits := g.limits.Load()
	reason, limit := MaxNameBytes, limits.MaxNameBytes
	if name.Kind == uid.TagValue {
		reason, limit = MaxValueBytes, limits.MaxValueBytes
	}
	names := g.appendIfNew(nil, name, "")
	switch {
	case name.Text == "" || !utf8.ValidString(name.Text) || !g.uids.Fits(name.Text):
		return refuseName(InvalidLabels, "", newName{Name: name}, "it is empty, too long for a table, or not valid UTF-8")
	case limits.DryRun:
	case exceeds(len(name.Text), limit):
		return refuseName(reason, "", newName{Name: name}, "it "+hasBytesOver(name.Text, limit))
	default:
		if refusal := g.budget.check(limits.MaxNewUIDsPerDay, 0, "", names); refusal != nil {
			return refusal
		}
	}
	if refusal := g.checkUIDSpace("", names); refusal != nil {
		return refusal
	}
	g.budget.reserve("", names, reserved)
	return nil
}
