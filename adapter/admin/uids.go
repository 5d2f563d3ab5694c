package admin

import (
	"net/http"

	"github.com/promtsd/promtsd/storage/spending"
	"github.com/promtsd/promtsd/storage/uid"
)

// UIDSpace says how full one kind of UID is, and how fast it fills.
type UIDSpace struct {
	Kind     string `json:"kind"`
	Width    int    `json:"width_bytes"`
	Used     uint64 `json:"used"`
	Capacity uint64 `json:"capacity"`
	// Random UIDs have no counter, so Used leaves them out.
	Random bool `json:"random"`
	// PerDay is the larger of today's and yesterday's spending (UTC). Unlike a
	// rate by the hour, it does not take a first scrape for a trend.
	PerDay int64 `json:"per_day"`
	// DaysLeft is null if nothing was spent.
	DaysLeft *float64 `json:"days_left"`
}

// spendingDays is today and yesterday, so that midnight hides no culprit.
const spendingDays = 2

func (a *API) uids(r *http.Request) ([]UIDSpace, error) {
	ctx, cancel := withReadTimeout(r)
	defer cancel()
	usage, err := a.options.DB.UIDs().Usage(ctx)
	if err != nil {
		return nil, err
	}
	spending, err := a.options.Guard.Spending(ctx, spendingDays)
	if err != nil {
		return nil, err
	}
	spaces := make([]UIDSpace, len(usage))
	for i, u := range usage {
		spaces[i] = forecast(u, spending)
	}
	return spaces, nil
}

func forecast(u uid.Usage, spending []spending.Total) UIDSpace {
	space := UIDSpace{
		Kind: u.Kind.String(), Width: u.Width, Used: min(u.Used, u.Capacity), Capacity: u.Capacity, Random: u.Random,
	}
	byDay := map[int64]int64{}
	for _, spend := range spending {
		if spend.Kind == u.Kind {
			byDay[spend.Day] += spend.Count
			space.PerDay = max(space.PerDay, byDay[spend.Day])
		}
	}
	runsOut := space.PerDay > 0 || space.Used == space.Capacity
	if runsOut && !u.Random {
		space.DaysLeft = new(float64(space.Capacity-space.Used) / float64(max(space.PerDay, 1)))
	}
	return space
}
