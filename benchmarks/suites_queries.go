package main

import (
	"fmt"
	"strings"
	"time"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/prompb"

	"github.com/promtsd/promtsd/benchmarks/workload"
)

const cpuMetric = "node_cpu_seconds_total"

// panel is a dashboard's sum of CPU rates, in either query language.
type panel struct {
	name, by string
	matchers []*labels.Matcher
}

func equal(name, value string) *labels.Matcher {
	return labels.MustNewMatcher(labels.MatchEqual, name, value)
}

func matching(name, pattern string) *labels.Matcher {
	return labels.MustNewMatcher(labels.MatchRegexp, name, pattern)
}

func panels() []panel {
	host := equal("instance", workload.Instance(1))
	return []panel{
		{"One series", "job", []*labels.Matcher{host, equal("cpu", "0"), equal("mode", "user")}},
		{"One host", "mode", []*labels.Matcher{host}},
		{"Regular expression", "cpu", []*labels.Matcher{matching("instance", "host-0000[0-9].*"), equal("mode", "user")}},
		{"Fleet-wide", "mode", nil},
	}
}

// speed returns the target for a selective panel, or for the fleet-wide one.
func (p panel) speed(selective, fleetWide target) target {
	if len(p.matchers) > 0 {
		return selective
	}
	return fleetWide
}

// promQL starts at the second step, since OpenTSDB has no rate for the first.
func (p panel) promQL(w workload.Workload, step time.Duration) request {
	var matchers []string
	for _, m := range p.matchers {
		matchers = append(matchers, m.String())
	}
	expression := fmt.Sprintf("sum by (%s) (rate(%s{%s}[%s]))",
		p.by, cpuMetric, strings.Join(matchers, ","), model.Duration(2*step))
	return rangeQuery(expression, w.Start().Add(2*step), w.End, step)
}

func (p panel) openTSDB(w workload.Workload) request {
	filters := []tsdFilter{{"wildcard", p.by, "*", true}}
	for _, m := range p.matchers {
		if m.Type == labels.MatchRegexp {
			filters = append(filters, tsdFilter{"regexp", m.Name, "^" + m.Value + "$", false})
		} else {
			filters = append(filters, tsdFilter{"literal_or", m.Name, m.Value, false})
		}
	}
	return tsdQuery(w, tsdSubQuery{Metric: cpuMetric, Aggregator: "sum", Downsample: "1m-avg", Rate: true, Filters: filters})
}

const queriesMethod = `An hour of the hosts' CPU, filesystem and memory series, flushed in promtsd and still in memory
in Prometheus. The four panels are sum by (rate()) at 1-minute steps, over 1, 40, 50 and 10,000 series. remote_read
fetches 960,000 samples.`

func queriesSuite(b *bench) {
	w := b.nodes(time.Hour)
	w.Shape = w.Shape.Only(matching(model.MetricNameLabel, cpuMetric+"|node_(filesystem|memory)_.*"))
	l := remoteWrite(w)
	ours, prometheus, victoria := b.embedded().fill(l), b.prometheus().fill(l), b.victoria().fill(l)
	ask := func(work string, r request, must, goal target) {
		times := b.race(work, entrant{ours, r}, entrant{prometheus, r}, entrant{victoria, r})
		b.compare(work+", embedded", must, times[0], times[1])
		b.compare(work+", embedded", goal, times[0], times[2])
	}
	for _, p := range panels() {
		ask(p.name+" PromQL", p.promQL(w, time.Minute), p.speed(speed(1, 0), speed(1.5, 0)), p.speed(speed(0, 2), speed(0, 1)))
	}
	ask("Label names", listing(w, "labels"), speed(1, 0), speed(0, 2))
	ask("Label values", listing(w, "label/instance/values"), speed(1, 0), speed(0, 2))
	ask("Label values of a metric", listing(w, "label/instance/values", "match[]", "node_memory_MemTotal_bytes"),
		speed(1, 0), speed(0, 2))
	ask("One host's series", listing(w, "series", "match[]", "{"+equal("instance", workload.Instance(1)).String()+"}"),
		speed(1, 0), speed(0, 2))

	for form, name := range []string{prompb.ReadRequest_SAMPLES: "sampled", prompb.ReadRequest_STREAMED_XOR_CHUNKS: "streamed"} {
		r := remoteRead(w, prompb.ReadRequest_ResponseType(form),
			&prompb.LabelMatcher{Name: model.MetricNameLabel, Value: cpuMetric},
			&prompb.LabelMatcher{Type: prompb.LabelMatcher_RE, Name: "cpu", Value: "0|1"})
		times := b.race("remote_read "+name, entrant{ours, r}, entrant{prometheus, r})
		b.compare("remote_read, "+name, speed(1, 2), times[0], times[1])
	}
}

const historyMethod = `30 days of 5 hosts' CPU series, a sample a minute from one sender. The panels span the month at
1-hour steps.`

func historySuite(b *bench) {
	w := b.cpus(30 * day)
	w.Targets, w.Interval = b.scaled(5), time.Minute
	l := newLoad(w, workload.RemoteWrite, 1, batchSamples)
	ours, victoria := b.embedded().fill(l), b.victoria().fill(l)
	for _, p := range panels() {
		r := p.promQL(w, time.Hour)
		times := b.race(p.name, entrant{ours, r}, entrant{victoria, r})
		b.compare(p.name+" over a month", speed(0, 1), times[0], times[1])
	}
}

// cpus returns the CPU series of the main workload.
func (b *bench) cpus(span time.Duration) workload.Workload {
	w := b.nodes(span)
	w.Shape = w.Shape.Only(equal(model.MetricNameLabel, cpuMetric))
	return w
}

const hbaseQueriesMethod = `An hour of 10,000 CPU series, in major-compacted files. A stock TSD wrote its own table and
compacted each row to one cell; promtsd reads that table too, with no index and then after take-over. The panels are
sums of rates by the minute, over 1, 40, 50 and 10,000 series, and the TSD always answers them by /api/query.`

func hbaseQueriesSuite(b *bench) {
	w := b.cpus(time.Hour)
	own := b.ownTables().fill(remoteWrite(w))
	own.compactFiles()

	stock := b.stock().fillCompacted(w)
	attached := b.sharedTables(func(s *server) error {
		s.hbase, s.table = stock.hbase, stock.table
		return stock.err
	})
	attached.verify(w)

	for _, p := range panels() {
		r, want := p.openTSDB(w), p.speed(speed(5, 20), speed(1.5, 3))
		times := b.race(p.name, entrant{own, p.promQL(w, time.Minute)}, entrant{own, r}, entrant{attached, r}, entrant{stock, r})
		b.compare(p.name+" PromQL, own tables", want, times[0], times[3])
		b.compare(p.name+" /api/query, own tables", want, times[1], times[3])
		b.compare(p.name+" /api/query, stock's tables", speed(1, 0), times[2], times[3])
	}

	attached.try(func() error { return attached.subcommand("take-over") })
	attached.expectShared(0)
	for _, p := range panels() {
		r := p.openTSDB(w)
		times := b.race(p.name+" taken over", entrant{attached, r}, entrant{stock, r})
		b.compare(p.name+" /api/query, after take-over", p.speed(speed(5, 0), speed(1, 0)), times[0], times[1])
	}
}
