//go:build integration

package opentsdb

import (
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/query/tsdquery"
	"github.com/promtsd/promtsd/tests/cluster"
)

var (
	queryCount = flag.Int("queries", 2000, "how many random queries to compare")
	querySeed  = flag.Uint64("seed", 1, "the seed of the random data and queries")
)

// TestRandomQueries compares statuses, order, tags and every bit of every
// value: first on shared tables, then after a take-over.
func TestRandomQueries(t *testing.T) {
	// With its fuzzy filter stock loses series.
	s := newSite(t, map[string]string{"tsd.query.enable_fuzzy_filter": "false"})
	stock := s.RunTSD(t)
	g := generator{rand.New(rand.NewPCG(*querySeed, 0)), map[string][]string{}}
	for _, metric := range metrics() {
		put(t, stock, g.lines(metric)...)
		for _, series := range raw(t, stock, metric) {
			g.tsuids[metric] = append(g.tsuids[metric], series.TSUIDs...)
		}
	}
	first := raw(t, stock, "integers")[0]
	for tsuid, at := range map[string]int64{"": epoch + 7001, first.TSUIDs[0]: first.Points[5].Time / 1000} {
		got := do(t, stock, http.MethodPost, "/api/annotation",
			fmt.Sprintf(`{"tsuid":%q,"startTime":%d,"description":"deploy"}`, tsuid, at))
		require.Equal(t, http.StatusOK, got.status, got.body)
	}
	ours := s.attach(t)

	compared, answered, failures := 0, 0, 0
	for i := range *queryCount {
		if i == *queryCount/2 {
			mustRun(t, ours, "take-over")
		}
		request := g.request()
		c := pick(g, asPost, asGet)(request)
		about := fmt.Sprintf("seed %d, query %d: %v", *querySeed, i, c)
		theirs, mine := do(t, stock, c.method, c.path, c.body), do(t, ours, c.method, c.path, c.body)
		if strings.Contains(theirs.body, "Got Infinity") {
			require.Contains(t, mine.body, `Infinity"`, about)
			continue
		}
		require.Equal(t, theirs.status, mine.status, "%s\nstock: %.600s\nours: %.600s", about, theirs.body, mine.body)
		if theirs.status != http.StatusOK {
			continue
		}
		want, got := parseAnswer(t, theirs.body), parseAnswer(t, mine.body)
		q := request.Queries[0]
		dropsResets := q.RateOptions != nil && bool(q.RateOptions.DropResets)
		if bool(q.Rate) && (q.Aggregator != "none" || dropsResets) {
			from := allRatesBegun(t, ours, request)
			dropBefore(want, from)
			dropBefore(got, from)
		}
		if difference := firstDifference(want, got); !assert.Empty(t, difference, about) {
			failures++
			require.Less(t, failures, 10)
		}
		compared, answered = compared+countPoints(want), answered+min(1, countPoints(want))
	}
	t.Logf("%d queries, %d of them with points, %d points", *queryCount, answered, compared)
	require.Greater(t, answered, *queryCount/2)
}

// allRatesBegun returns the time from which every series has a rate. Before its
// first, stock makes one up, or under dropResets uses the first in its place.
func allRatesBegun(t *testing.T, ours *cluster.Server, request tsdquery.Request) (from int64) {
	request.Queries = slices.Clone(request.Queries)
	request.Queries[0].Aggregator = "none"
	c := asPost(request)
	for _, series := range parseAnswer(t, do(t, ours, c.method, c.path, c.body).body) {
		if len(series.Points) == 0 {
			return math.MaxInt64
		}
		from = max(from, series.Points[0].Time+1)
	}
	return from
}

func dropBefore(elements []element, from int64) {
	for i := range elements {
		elements[i].Points = slices.DeleteFunc(elements[i].Points, func(p point) bool { return p.Time < from })
	}
}

func firstDifference(want, got []element) string {
	if len(want) != len(got) {
		return fmt.Sprintf("stock has %d results, and we have %d", len(want), len(got))
	}
	for i := range want {
		a, b := want[i], got[i]
		for j := range max(len(a.Points), len(b.Points)) {
			if j >= len(a.Points) || j >= len(b.Points) || a.Points[j] != b.Points[j] {
				return fmt.Sprintf("result %d, from point %d: stock has %v of %d, and we have %v of %d", i, j,
					a.Points[j:min(j+3, len(a.Points))], len(a.Points), b.Points[j:min(j+3, len(b.Points))], len(b.Points))
			}
		}
		a.Points, b.Points = nil, nil
		if !assert.ObjectsAreEqual(a, b) {
			return fmt.Sprintf("result %d: stock has %+v, and we have %+v", i, a, b)
		}
	}
	return ""
}
