package guard

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/storagetest"
	"github.com/promtsd/promtsd/storage/uid"
)

func TestOnlyALaterDayBeginsTheCountAgain(t *testing.T) {
	for name, counted := range map[string]int64{
		"the clock stepped back": today() + format.Day,
		"midnight passed":        today() - format.Day,
	} {
		g := New(storagetest.Open(t), Limits{MaxNewUIDsPerDay: 1}, nil, nil)
		require.NoError(t, g.withLoaded(t.Context(), need{}, func() {
			g.budget.day = counted
			g.budget.own.add("m", 1)
		}))
		assigned, err := g.Assign(t.Context(), uid.Metric, []string{"new"})
		g.Close()
		require.NoError(t, err)
		require.Equal(t, counted > today(), assigned[0].Refusal != nil, name)
	}
}
