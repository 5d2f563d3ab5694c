//go:build integration

package otel

import (
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"testing"
	"time"

	"github.com/prometheus/common/model"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/promtsd/promtsd/tests/cluster"
)

var (
	hbase cluster.SharedHBase
	seed  = flag.Uint64("seed", rand.Uint64(), "the seed of the pods' counts")
)

func TestMain(m *testing.M) { os.Exit(hbase.Run(m)) }

func TestDeltasAddUpEmbedded(t *testing.T) {
	t.Parallel()
	runSite(t, 1).countThroughFaults(t)
}

func TestDeltasAddUpOnHBase(t *testing.T) {
	t.Parallel()
	stock := hbase.Stock(t, nil)
	// A short lease lets the adapters flush what their killed forerunners held.
	s := runSite(t, 2, append(stock.HBase.Flags(stock.Table), "--storage.lease=2s")...)
	s.countThroughFaults(t)

	tsd := stock.RunTSD(t)
	for _, p := range s.pods {
		assert.Equal(t, p.made.orders+p.made.refunds, stockSum(t, tsd, "shop_orders_total", p))
		assert.Equal(t, p.made.baskets, stockSum(t, tsd, "shop_basket_count", p))
		assert.Equal(t, p.made.items, stockSum(t, tsd, "shop_basket_sum", p))
	}
}

// site is two pods that export to some adapters. The SDK sends again after
// a 502 but not after a refused connection, so they go through a balancer.
type site struct {
	adapters []*cluster.Server
	balancer *cluster.Balancer
	pods     []*pod
	random   *rand.Rand
}

func runSite(t *testing.T, adapters int, flags ...string) *site {
	t.Logf("-seed %d", *seed)
	s := &site{random: rand.New(rand.NewPCG(*seed, 0))}
	for range adapters {
		s.adapters = append(s.adapters, cluster.RunPromtsd(t, flags...))
	}
	s.balancer = cluster.RunBalancer(t, s.adapters...)
	s.pods = []*pod{runPod(t, "pod-a", s.balancer.URL), runPod(t, "pod-b", s.balancer.URL)}
	return s
}

// countThroughFaults leaves every sample flushed.
func (s *site) countThroughFaults(t *testing.T) {
	// The refunds' series has one sample for a long while, and two in the end.
	s.pods[0].refund(t.Context(), 3)
	s.trade(t)
	s.checkCounts(t, "at first")

	s.killAdapters()
	s.exportDespite(t, func() { s.restartAdapters(t) })
	s.checkCounts(t, "after an export to dead adapters")

	s.trade(t)
	s.balancer.LoseReplies.Store(true)
	s.exportDespite(t, func() {
		s.killAdapters()
		s.balancer.LoseReplies.Store(false)
		s.restartAdapters(t)
	})
	s.checkCounts(t, "after an export that was stored and sent again")

	s.pods[0].refund(t.Context(), 1)
	s.trade(t)
	s.checkCounts(t, "at last")
	for _, adapter := range s.adapters {
		require.NoError(t, adapter.Terminate())
	}
	s.restartAdapters(t)
	s.checkCounts(t, "after a flush")
}

func (s *site) killAdapters() {
	for _, adapter := range s.adapters {
		adapter.Kill()
	}
}

func (s *site) restartAdapters(t *testing.T) {
	for _, adapter := range s.adapters {
		require.NoError(t, adapter.Restart())
	}
}

// awaitNextPeriod keeps a pod's exports in different milliseconds. Otherwise one would pass for a repeat of the other.
func (s *site) awaitNextPeriod() {
	time.Sleep(time.Duration(5+s.random.IntN(100)) * time.Millisecond)
}

// trade runs some periods of export. A pod sells nothing in about half of them, but always in the first.
func (s *site) trade(t *testing.T) {
	for period := range 8 {
		s.awaitNextPeriod()
		for _, p := range s.pods {
			if period == 0 || s.random.IntN(2) == 0 {
				p.sell(t.Context(), s.random, 1+s.random.IntN(1<<s.random.IntN(9)))
			}
			require.NoError(t, p.provider.ForceFlush(t.Context()))
		}
	}
}

// exportDespite has the pods export during a fault, which is mended once they have had to send again.
func (s *site) exportDespite(t *testing.T, mend func()) {
	s.awaitNextPeriod()
	const failures = 6
	enough := s.balancer.BadGateways.Load() + failures
	var exports errgroup.Group
	for _, p := range s.pods {
		p.sell(t.Context(), s.random, 1+s.random.IntN(50))
		exports.Go(func() error { return p.provider.ForceFlush(t.Context()) })
	}
	require.Eventually(t, func() bool { return s.balancer.BadGateways.Load() >= enough }, patience, 10*time.Millisecond)
	mend()
	require.NoError(t, exports.Wait())
}

func (s *site) checkCounts(t *testing.T, when string) {
	for _, adapter := range s.adapters {
		for _, p := range s.pods {
			value := func(pattern string) (sum float64) {
				expression := fmt.Sprintf(pattern, fmt.Sprintf(`job="shop",instance=%q`, p.name))
				result, err := cluster.Query[model.Vector](t.Context(), adapter, expression, time.Now())
				require.NoError(t, err)
				for _, sample := range result {
					sum += float64(sample.Value)
				}
				return sum
			}
			stored := counts{
				orders:       value(`increase(shop_orders_total{%s,kind="sale"}[1h])`),
				refunds:      value(`increase(shop_orders_total{%s,kind="refund"}[1h])`),
				baskets:      value(`increase(shop_basket_count{%s}[1h])`),
				smallBaskets: value(`increase(shop_basket_bucket{%s,le="10"}[1h])`),
				items:        value(`increase(shop_basket_sum{%s}[1h])`),
				parcels:      value(`histogram_count(increase(shop_parcel{%s}[1h]))`),
				grams:        value(`histogram_sum(increase(shop_parcel{%s}[1h]))`),
			}
			require.Equal(t, p.made, stored, "%s %s", p.name, when)
		}
	}
}

// stockSum adds up a pod's points of one metric, as a TSD reads them.
func stockSum(t *testing.T, tsd *cluster.Server, metric string, p *pod) (sum float64) {
	url := fmt.Sprintf("%s/api/query?start=1h-ago&ms=true&m=none:%s%%7Binstance=%s%%7D", tsd.URL, metric, p.name)
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)
	require.NoError(t, err)
	client := http.Client{Timeout: patience}
	response, err := client.Do(request)
	require.NoError(t, err)
	defer response.Body.Close()
	require.Equal(t, http.StatusOK, response.StatusCode, metric)
	var answer []struct {
		Points map[int64]float64 `json:"dps"`
	}
	require.NoError(t, json.NewDecoder(response.Body).Decode(&answer))
	for _, series := range answer {
		for _, value := range series.Points {
			sum += value
		}
	}
	return sum
}
