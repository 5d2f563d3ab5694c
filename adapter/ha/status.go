package ha

import (
	"slices"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

// Status is one cluster. Its leader is the same on every adapter, and its counts are this adapter's.
type Status struct {
	Cluster string `json:"cluster"`
	Leader  string `json:"leader"`
	// Since is the time of the leader's first samples, and Newest about that of its latest.
	Since  time.Time `json:"since"`
	Newest time.Time `json:"newest"`
	// Held counts the standbys' samples in memory, and Deduplicated those that were dropped as copies.
	Held         int   `json:"held"`
	Deduplicated int64 `json:"deduplicated"`
	// Overflowed counts those that were dropped early, for lack of memory.
	Overflowed int64 `json:"overflowed"`
}

func (c *cluster) status() Status {
	c.mu.Lock()
	defer c.mu.Unlock()
	status := Status{
		Cluster:      c.name,
		Leader:       c.term.Leader,
		Since:        time.UnixMilli(c.term.Elected).UTC(),
		Newest:       time.UnixMilli(c.term.Newest).UTC(),
		Deduplicated: c.deduplicated.Load(),
		Overflowed:   c.overflowed.Load(),
	}
	for _, s := range c.held {
		status.Held += len(s.entries)
	}
	return status
}

// Clusters lists those that have a leader, by name. It answers from memory.
func (t *Tracker) Clusters() []Status {
	all := []Status{}
	for _, c := range t.allClusters() {
		if status := c.status(); status.Leader != "" {
			all = append(all, status)
		}
	}
	slices.SortFunc(all, func(a, b Status) int { return strings.Compare(a.Cluster, b.Cluster) })
	return all
}

var (
	electedDesc = prometheus.NewDesc("promtsd_ha_elected_timestamp_seconds",
		"The sample time since which a replica has led its HA cluster.", []string{"ha_cluster", "replica"}, nil)
	heldDesc = prometheus.NewDesc("promtsd_ha_held_samples",
		"Samples of standby replicas that wait in memory, in case of a failover.", []string{"ha_cluster"}, nil)
	deduplicatedDesc = prometheus.NewDesc("promtsd_ha_deduplicated_samples_total",
		"Samples that were not stored, since another replica's were.", []string{"ha_cluster"}, nil)
	overflowedDesc = prometheus.NewDesc("promtsd_ha_overflowed_samples_total",
		"Samples of standby replicas that were dropped early for lack of memory.", []string{"ha_cluster"}, nil)
)

// Describe implements prometheus.Collector.
func (t *Tracker) Describe(descs chan<- *prometheus.Desc) {
	descs <- electedDesc
	descs <- heldDesc
	descs <- deduplicatedDesc
	descs <- overflowedDesc
}

// Collect implements prometheus.Collector. The label is ha_cluster, since a Prometheus
// that scraped one named cluster would send it on in place of its own.
func (t *Tracker) Collect(metrics chan<- prometheus.Metric) {
	for _, s := range t.Clusters() {
		metrics <- prometheus.MustNewConstMetric(electedDesc, prometheus.GaugeValue, float64(s.Since.Unix()), s.Cluster, s.Leader)
		metrics <- prometheus.MustNewConstMetric(heldDesc, prometheus.GaugeValue, float64(s.Held), s.Cluster)
		metrics <- prometheus.MustNewConstMetric(deduplicatedDesc, prometheus.CounterValue, float64(s.Deduplicated), s.Cluster)
		metrics <- prometheus.MustNewConstMetric(overflowedDesc, prometheus.CounterValue, float64(s.Overflowed), s.Cluster)
	}
}
