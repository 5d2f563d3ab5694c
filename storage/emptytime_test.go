package storage_test

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/prometheus/prometheus/model/labels"
	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/storage"
	"github.com/promtsd/promtsd/storage/catalog"
	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/read"
	"github.com/promtsd/promtsd/storage/storagetest"
	"github.com/promtsd/promtsd/storage/table"
	"github.com/promtsd/promtsd/translate"
)

func TestSkipEmptyTimeStopsAtTheNextPoint(t *testing.T) {
	type written struct {
		series labels.Labels
		t      int64
	}
	selectors := [][]*labels.Matcher{
		nil,
		{labels.MustNewMatcher(labels.MatchEqual, "__name__", "m1")},
		{labels.MustNewMatcher(labels.MatchEqual, "host", "h1")},
	}
	for seed := range uint64(9) {
		random := rand.New(rand.NewPCG(seed, 0))
		var store table.Store = storagetest.Store(t)
		var options storage.Options
		if seed%3 > 0 {
			store = storagetest.LikeHBase(store)
			options = storage.Options{Settings: catalog.Settings{SaltWidth: new(1), SaltBuckets: new(3)}}
		}
		db := storagetest.OpenOn(t, store, options)
		if seed%3 == 2 {
			require.NoError(t, db.Ownership().UndoTakeOver(t.Context()))
		}
		var all []written
		for i := range 40 {
			series := labels.FromStrings("__name__", fmt.Sprint("m", random.IntN(4)), "host", fmt.Sprint("h", random.IntN(3)))
			at := []int64{0, format.MaxTime, random.Int64N(format.MaxTime)}[min(random.IntN(20), 2)]
			storagetest.Write(t, db, series, format.FloatPoint(at, 1))
			all = append(all, written{series, at})
			if i == 25 {
				require.NoError(t, db.Flush(t.Context()))
			}
		}
		for range 30 {
			selector := read.Selector{End: format.MaxTime, Matchers: selectors[random.IntN(len(selectors))]}
			selector.Start = format.Base(random.Int64N(format.MaxTime))
			want := format.MaxTime + 1
			for _, w := range all {
				if w.t >= selector.Start && translate.Matches(selector.Matchers, w.series) {
					want = min(want, format.Base(w.t))
				}
			}
			for selector.Start <= selector.End {
				next, err := db.SkipEmptyTime(t.Context(), selector)
				require.NoError(t, err)
				if next == selector.Start {
					break
				}
				selector.Start = next
			}
			require.Equal(t, want, selector.Start, "seed %d, %v", seed, selector.Matchers)
		}
	}
}
