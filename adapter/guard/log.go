package guard

import (
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

// However large a flood, the log keeps this much and says this little.
const (
	maxSummaries        = 1000
	maxMetricsPerReport = 32
	maxMetricBytes      = 1024
	logInterval         = 10 * time.Second
)

// RefusalSummary is the recent refusals of one reason, metric and sender.
type RefusalSummary struct {
	Reason Reason
	// Metric is "" where it is not known, or a request had refusals in very many.
	Metric, Sender string
	// Example is the message of the last one.
	Example string
	Samples int64
	Last    time.Time
	// DryRun says that the samples were stored all the same. Only the first of
	// each series in each hour is counted then.
	DryRun bool
}

type summaryKey struct {
	reason         Reason
	metric, sender string
	dryRun         bool
}

type refusalLog struct {
	logger                 *slog.Logger
	refused, dryRunRefused *prometheus.CounterVec

	mu        sync.Mutex
	summaries map[summaryKey]*RefusalSummary
	logged    map[Reason]time.Time
}

func newRefusalLog(logger *slog.Logger, registerer prometheus.Registerer) *refusalLog {
	counter := func(name, help string) *prometheus.CounterVec {
		vec := promauto.With(registerer).NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, []string{"reason"})
		for _, reason := range reasons { // so that rate() sees the first refusal
			vec.WithLabelValues(string(reason))
		}
		return vec
	}
	return &refusalLog{
		logger:        logger,
		refused:       counter("promtsd_samples_refused_total", "Samples refused."),
		dryRunRefused: counter("promtsd_dry_run_refusals_total", "Series that dry_run let in, each counted once an hour."),
		summaries:     map[summaryKey]*RefusalSummary{},
		logged:        map[Reason]time.Time{},
	}
}

// Report counts and logs one request's refusals, one for each sample. With dryRun
// they were stored all the same.
func (g *Guard) Report(sender string, refusals []*Refusal, dryRun bool) {
	type group struct {
		example *Refusal
		samples int
	}
	groups := map[summaryKey]*group{}
	for _, refusal := range refusals {
		metric := refusal.Metric[:min(len(refusal.Metric), maxMetricBytes)]
		key := summaryKey{reason: refusal.Reason, metric: metric, sender: sender, dryRun: dryRun}
		if groups[key] == nil && len(groups) >= maxMetricsPerReport {
			key.metric = ""
		}
		if groups[key] == nil {
			groups[key] = &group{example: refusal}
		}
		groups[key].samples++
	}
	for key, group := range groups {
		g.log.record(key, group.example.Message, group.samples)
	}
}

func (l *refusalLog) record(key summaryKey, example string, samples int) {
	counter := l.refused
	if key.dryRun {
		counter = l.dryRunRefused
	}
	counter.WithLabelValues(string(key.reason)).Add(float64(samples))
	now := time.Now()
	l.mu.Lock()
	defer l.mu.Unlock()
	summary := l.summaries[key]
	if summary == nil {
		if len(l.summaries) >= maxSummaries {
			for _, old := range l.newestFirst()[maxSummaries/2:] {
				delete(l.summaries, summaryKey{old.Reason, old.Metric, old.Sender, old.DryRun})
			}
		}
		key.metric, key.sender = strings.Clone(key.metric), strings.Clone(key.sender)
		summary = &RefusalSummary{Reason: key.reason, Metric: key.metric, Sender: key.sender, DryRun: key.dryRun}
		l.summaries[key] = summary
	}
	summary.Example = strings.Clone(example)
	summary.Samples += int64(samples)
	summary.Last = now
	if now.Sub(l.logged[key.reason]) >= logInterval {
		l.logged[key.reason] = now
		l.logger.Warn("Refusing samples", "reason", key.reason, "sender", key.sender, "dry_run", key.dryRun, "example", example)
	}
}

func (l *refusalLog) newestFirst() []*RefusalSummary {
	return slices.SortedFunc(maps.Values(l.summaries), func(a, b *RefusalSummary) int { return b.Last.Compare(a.Last) })
}

// Refusals returns this adapter's recent refusals, newest first.
func (g *Guard) Refusals() []RefusalSummary {
	g.log.mu.Lock()
	defer g.log.mu.Unlock()
	summaries := make([]RefusalSummary, 0, len(g.log.summaries))
	for _, summary := range g.log.newestFirst() {
		summaries = append(summaries, *summary)
	}
	return summaries
}
