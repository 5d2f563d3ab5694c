package opentsdb

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"os"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/promtsd/promtsd/adapter/opentsdb/tsdhttp"
	"github.com/promtsd/promtsd/query/tsdquery"
)

// stockVersion is the release whose protocols are spoken. Clients choose features by it.
const stockVersion = "2.4.1"

func (a *API) aggregators(w http.ResponseWriter, _ *http.Request) error {
	return tsdhttp.WriteJSON(w, http.StatusOK, tsdquery.Aggregators())
}

func (a *API) filters(w http.ResponseWriter, _ *http.Request) error {
	return tsdhttp.WriteJSON(w, http.StatusOK, tsdquery.FilterTypes())
}

func (a *API) version(w http.ResponseWriter, _ *http.Request) error {
	revision := "promtsd-" + a.options.Version
	return tsdhttp.WriteJSON(w, http.StatusOK, map[string]string{
		"version": stockVersion, "short_revision": revision, "full_revision": revision, "repo": "promtsd",
		"repo_status": "UNKNOWN", "timestamp": "0", "user": "", "host": "", "branch": "",
	})
}

func (a *API) dropCaches(w http.ResponseWriter, _ *http.Request) error {
	a.options.DB.UIDs().DropCaches()
	return tsdhttp.WriteJSON(w, http.StatusOK, map[string]string{"status": "200", "message": "Caches dropped"})
}

// counts is the traffic of OpenTSDB's protocols since the start.
type counts struct {
	requests, added, refused, connections atomic.Int64
}

type stat struct {
	Metric    string            `json:"metric"`
	Timestamp int64             `json:"timestamp"`
	Value     string            `json:"value"`
	Tags      map[string]string `json:"tags"`
}

func (s stat) line() string {
	line := fmt.Appendf(nil, "%s %d %s", s.Metric, s.Timestamp, s.Value)
	for _, key := range slices.Sorted(maps.Keys(s.Tags)) {
		line = fmt.Appendf(line, " %s=%s", key, s.Tags[key])
	}
	return string(line)
}

// stats returns those of stock's statistics that mean the same here.
func (a *API) stats(ctx context.Context) (stats []stat) {
	host, _ := os.Hostname()
	add := func(metric string, value uint64, key, tag string) {
		tags := map[string]string{key: tag, "host": host}
		stats = append(stats, stat{metric, time.Now().Unix(), strconv.FormatUint(value, 10), tags})
	}
	added, refused := uint64(a.counts.added.Load()), uint64(a.counts.refused.Load())
	add("tsd.connectionmgr.connections", uint64(a.counts.connections.Load()), "type", "open")
	add("tsd.rpc.received", uint64(a.counts.requests.Load()), "type", "http")
	add("tsd.rpc.received", added+refused, "type", "put")
	add("tsd.rpc.errors", refused, "type", "illegal_arguments")
	add("tsd.datapoints.added", added, "type", "all")
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	usage, _ := a.options.DB.UIDs().Usage(ctx) // While storage is down, the rest is still worth having.
	for _, space := range usage {
		add("tsd.uid.ids-used", space.Used, "kind", space.Kind.String())
		add("tsd.uid.ids-available", space.Capacity-min(space.Used, space.Capacity), "kind", space.Kind.String())
	}
	return stats
}

func (a *API) statsJSON(w http.ResponseWriter, r *http.Request) error {
	return tsdhttp.WriteJSON(w, http.StatusOK, a.stats(r.Context()))
}
