package tsdquery

import (
	"slices"
	"strings"
	"time"
)

// Site is what a site's opentsdb.conf says of queries.
type Site struct {
	// SkipUnknownValues lets a literal_or list a value that has no UID.
	SkipUnknownValues bool
	// Zone is that of dates in requests that name none. nil is the machine's.
	Zone *time.Location
	// Rollups is nil unless the site's TSDs read rollup tables.
	Rollups *Rollups
}

// Now returns the time, in the site's zone.
func (s Site) Now() time.Time {
	if s.Zone == nil {
		return time.Now()
	}
	return time.Now().In(s.Zone)
}

// Rollups tells which queries a site's TSDs answer from other tables than the raw one.
type Rollups struct {
	// Intervals are those of the rollup tables, in milliseconds.
	Intervals []int64
	// A literal_or on AggregateKey for anything but RawValue selects pre-aggregates.
	AggregateKey, RawValue string
}

// checkRaw refuses a plan that a TSD would not answer from raw points, since
// those may have expired or never have existed.
func (s Site) checkRaw(p *plan) error {
	const noHistograms = "The field %s is not supported: promtsd does not read OpenTSDB's histograms"
	switch {
	case len(p.Percentiles) > 0:
		return invalid(noHistograms, "percentiles")
	case bool(p.HistogramBuckets):
		return invalid(noHistograms, "showHistogramBuckets")
	case bool(p.PreAggregate):
		return invalid("preAggregate (pre-agg) is not supported: promtsd reads only raw points")
	case slices.ContainsFunc(p.Filters, s.Rollups.selectsPreAggregates):
		return invalid("The filter on %s selects pre-aggregates (tsd.rollups.enable), and promtsd reads only raw points",
			s.Rollups.AggregateKey)
	}
	usage := strings.ToUpper(p.RollupUsage)
	switch {
	case p.downsampler == nil || p.downsampler.all || usage == "ROLLUP_RAW":
		return nil
	case s.Rollups.serve(p.downsampler.millis):
		return invalid("This site's TSDs answer %s from rollup tables, which promtsd does not read. If the raw points cover "+
			"the range, ask with rollupUsage ROLLUP_RAW, or turn tsd.rollups.enable off in --opentsdb.config", p.Downsample)
	case usage != "" && usage != "ROLLUP_FALLBACK_RAW":
		return invalid("rollupUsage %s is not supported: promtsd reads only raw points, so use ROLLUP_RAW", p.RollupUsage)
	}
	return nil
}

func (r *Rollups) serve(millis int64) bool {
	return r != nil && slices.ContainsFunc(r.Intervals, func(interval int64) bool { return millis%interval == 0 })
}

func (r *Rollups) selectsPreAggregates(f Filter) bool {
	literal := f.Type == "literal_or" || f.Type == "iliteral_or"
	return r != nil && literal && f.Key == r.AggregateKey && string(f.Filter) != r.RawValue
}
