//go:build integration

package replicas

import (
	"flag"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/prometheus/common/model"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/tests/cluster"
)

var (
	hbase    cluster.SharedHBase
	realTime = flag.Bool("real-time", false, "use default settings, 15 s scrapes and a cut of five minutes")
)

func TestMain(m *testing.M) { os.Exit(hbase.Run(m)) }

// pace is how fast a site lives.
type pace struct {
	// interval is between scrapes, and outage is how long the leader is cut off.
	interval, outage           time.Duration
	adapterConfig, queueConfig string
	prometheusFlags            []string
}

func chosenPace() pace {
	if *realTime {
		return pace{interval: 15 * time.Second, outage: 5 * time.Minute}
	}
	return pace{
		interval:        time.Second,
		outage:          15 * time.Second,
		adapterConfig:   "ha: {failover_timeout: 3s}",
		queueConfig:     "queue_config: {batch_send_deadline: 300ms, max_backoff: 500ms}",
		prometheusFlags: []string{"--scrape.discovery-reload-interval=300ms"},
	}
}

func TestAPairIsStoredOnceThroughFailovers(t *testing.T) {
	t.Run("embedded", func(t *testing.T) {
		t.Parallel()
		failOver(t, runSite(t, chosenPace(), 1))
	})
	t.Run("hbase", func(t *testing.T) {
		t.Parallel()
		failOver(t, runSite(t, chosenPace(), 2, hbase.Get(t).Flags(cluster.TableName())...))
	})
}

// failOver lets the lead pass to and fro, so that each version of remote write loses it and wins it.
func failOver(t *testing.T, s *site) {
	// The stretch begins with the first sample, since the first election has its own ways to go wrong.
	s.awaitScrapes(t, 0, s.replicas...)
	first := query[model.Matrix](t, s.adapters[0], "shop_workers[1h]", time.Now())
	require.Len(t, first, 1)
	began := first[0].Values[0].Timestamp.Time().Add(-time.Millisecond)
	s.awaitScrapes(t, 1, s.replicas...)
	for _, failure := range []struct {
		name  string
		cause func(t *testing.T, s *site, leader, standby *replica)
	}{
		{"kill", killLeader},
		{"clean stop", stopLeader},
		{"cut", cutLeaderOff},
		{"quick restart", restartLeader},
	} {
		passed := t.Run(failure.name, func(t *testing.T) {
			leader, standby := s.roles(t)
			failure.cause(t, s, leader, standby)
			ended := time.Now()
			s.awaitScrapes(t, 1, s.replicas...)
			for _, adapter := range s.adapters {
				checkOneCopy(t, adapter, stretch{began, ended}, s.pace.interval)
			}
			for _, r := range s.replicas {
				assert.Positive(t, r.counted(t, "samples_total"), r.name)
				assert.Zero(t, r.counted(t, "samples_failed_total"), r.name)
			}
		})
		if !passed {
			return
		}
	}
}

func killLeader(t *testing.T, s *site, leader, standby *replica) {
	leader.Kill()
	replaceAndRestart(t, s, leader, standby)
}

func stopLeader(t *testing.T, s *site, leader, standby *replica) {
	require.NoError(t, leader.Terminate())
	replaceAndRestart(t, s, leader, standby)
}

// restartLeader is usually too quick for a failover, so the standby only fills the pause.
func restartLeader(t *testing.T, s *site, leader, standby *replica) {
	leader.Kill()
	time.Sleep(s.pace.interval)
	require.NoError(t, leader.Restart())
	// A pause is filled a failover timeout after its end.
	s.awaitScrapes(t, 7, leader, standby)
}

func replaceAndRestart(t *testing.T, s *site, gone, standby *replica) {
	wentAt := time.Now()
	elected := s.awaitLeader(t, standby)
	absence := stretch{wentAt, time.Now()}
	require.NoError(t, gone.Restart())
	s.awaitScrapes(t, 1, gone, standby)
	assert.Equal(t, elected, s.election(t), "the old leader's return moved the election")

	// It scraped nothing in its absence, so all that it finds there is the other's.
	stored := absence.samples(t, s.adapters[0], "shop_workers")
	found := absence.samples(t, gone.Server, "shop_workers")
	require.Len(t, stored, 1)
	require.Len(t, found, 1, "remote read")
	assert.Equal(t, stored[0].Values, found[0].Values, "remote read")
}

func cutLeaderOff(t *testing.T, s *site, leader, standby *replica) {
	leader.balancer.Cut.Store(true)
	mendAt := time.Now().Add(s.pace.outage)
	elected := s.awaitLeader(t, standby)
	s.await(t, "the end of the cut", func() bool { return time.Now().After(mendAt) })
	require.Positive(t, leader.counted(t, "samples_retried_total"))
	leader.balancer.Cut.Store(false)
	s.awaitScrapes(t, 3, leader, standby)
	assert.Equal(t, elected, s.election(t), "the catch-up moved the election")
}

// stretch is a span of the samples' time.
type stretch struct{ from, to time.Time }

func (s stretch) length() model.Duration {
	return model.Duration(s.to.Sub(s.from).Truncate(time.Millisecond))
}

func (s stretch) samples(t *testing.T, server *cluster.Server, selector string) model.Matrix {
	return query[model.Matrix](t, server, fmt.Sprintf("%s[%s]", selector, s.length()), s.to)
}

// checkOneCopy checks that the stretch looks as if one Prometheus had scraped all through it.
func checkOneCopy(t *testing.T, adapter *cluster.Server, s stretch, interval time.Duration) {
	all := s.samples(t, adapter, `{__name__=~"shop_.*"}`)
	require.Len(t, all, counters+1)
	shortest := 2 * interval
	var longest time.Duration
	for _, series := range all {
		assert.NotContains(t, series.Metric, model.LabelName("__replica__"))
		assert.EqualValues(t, "shop", series.Metric["cluster"])
		// Each change of leader may shorten one step by a quarter.
		scrapes := int(s.to.Sub(s.from)/interval) + 2
		assert.LessOrEqual(t, len(series.Values), scrapes, "both replicas' samples in\n%s", series)
		previous := s.from
		for i, sample := range series.Values {
			gap := sample.Timestamp.Time().Sub(previous)
			longest = max(longest, gap)
			if i > 0 {
				shortest = min(shortest, gap)
			}
			previous = sample.Timestamp.Time()
		}
		longest = max(longest, s.to.Sub(previous))
	}
	t.Logf("in %s, samples are %s to %s apart", s.length(), shortest, longest)
	assert.LessOrEqual(t, longest, 2*interval, "a gap in\n%s", all)
	// A sample that stands in for one missed scrape may be half an interval from the next, less some jitter.
	assert.Greater(t, shortest, interval*9/20, "a close pair in\n%s", all)

	step := model.Duration(interval / 4)
	sums := query[model.Matrix](t, adapter, fmt.Sprintf("sum(shop_workers)[%s:%s]", s.length(), step), s.to)
	require.Len(t, sums, 1)
	assert.GreaterOrEqual(t, len(sums[0].Values), int(s.length()/step), "the sum has holes")
	for _, sum := range sums[0].Values {
		require.EqualValues(t, gaugeValue, sum.Value, "the sum at %s", sum.Timestamp)
	}

	resets := query[model.Vector](t, adapter, fmt.Sprintf("resets(shop_orders_total[%s])", s.length()), s.to)
	require.Len(t, resets, counters)
	for _, series := range resets {
		assert.Zero(t, series.Value, "resets of %s", series.Metric)
	}
}
