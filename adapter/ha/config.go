package ha

import (
	"regexp"
	"slices"
	"time"

	"github.com/prometheus/prometheus/model/labels"
)

// maxNameBytes bounds the name of a cluster or a replica, which each term stores.
const maxNameBytes = 1024

// Config is the ha block of the configuration file.
type Config struct {
	// A series with both labels is a replica's. An empty ReplicaLabel turns that off.
	ClusterLabel, ReplicaLabel string
	// FailoverTimeout is how far a standby's samples must be ahead of the leader's for it to take over.
	FailoverTimeout time.Duration
	MaxClusters     int
}

// DefaultConfig has the labels that Mimir and Cortex use.
func DefaultConfig() Config {
	return Config{ClusterLabel: "cluster", ReplicaLabel: "__replica__", FailoverTimeout: 30 * time.Second, MaxClusters: 1000}
}

// ReadMatchers adapts the matchers of a remote read.
//
// A Prometheus adds its external labels to each remote read, the replica label among them.
// That is not stored, so the replica would find nothing. So where both labels are asked
// for, a series without the replica label matches too. That label is then returned.
func (c Config) ReadMatchers(matchers []*labels.Matcher) (adapted []*labels.Matcher, replicaLabel string) {
	requires := func(label string) int {
		return slices.IndexFunc(matchers, func(m *labels.Matcher) bool {
			return m.Name == label && m.Type == labels.MatchEqual && m.Value != ""
		})
	}
	replica := requires(c.ReplicaLabel)
	if c.ReplicaLabel == "" || replica < 0 || requires(c.ClusterLabel) < 0 {
		return matchers, ""
	}
	orAbsent, err := labels.NewMatcher(labels.MatchRegexp, c.ReplicaLabel, regexp.QuoteMeta(matchers[replica].Value)+"|")
	if err != nil { // The value is not UTF-8, so no replica has it.
		return matchers, ""
	}
	adapted = slices.Clone(matchers)
	adapted[replica] = orAbsent
	return adapted, c.ReplicaLabel
}
