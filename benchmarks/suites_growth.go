package main

import (
	"bytes"
	"fmt"
	"time"

	"github.com/prometheus/common/model"

	"github.com/promtsd/promtsd/benchmarks/workload"
)

const podMetric = "container_memory_working_set_bytes"

// lastHour sums a pod metric over the workload's last hour, lookback included.
func lastHour(w workload.Workload) request {
	return rangeQuery("sum by (namespace) ("+podMetric+")", w.End.Add(-55*time.Minute), w.End, time.Minute)
}

const indexMethod = `Two servers with flushed data. One host's 8 series, an hour of 2-minute scrapes, among 20,000 hosts
and among 200. Then the last hour of 100 pods that are each replaced hourly, with 30 days before it and with nothing
before it.`

func indexSuite(b *bench, start backend) {
	growth := func(work, against string, r request, large, small workload.Workload) {
		fill := func(w workload.Workload) *server {
			return start(b).fill(newLoad(w, workload.RemoteWrite, 1, batchSamples))
		}
		entrants := []entrant{{fill(large), r}, {fill(small), r}}
		times := b.race(work, entrants...)
		b.compare(work, cost("ms", 1.5, 0), times[0], times[1].named(against))
	}

	many := b.cpus(time.Hour)
	many.Shape, many.Interval = many.Shape.Only(equal("cpu", "0")), 2*time.Minute
	few := many
	many.Targets, few.Targets = b.scaled(20_000), min(b.scaled(200), 200)
	host := fmt.Sprintf("%s{%s}", cpuMetric, equal("instance", workload.Instance(1)))
	growth("One host among 20,000", "among 200", rangeQuery(host, many.Start().Add(many.Interval), many.End, time.Minute),
		many, few)

	month := b.pods(100, 30*day, 4*time.Minute)
	month.Shape = month.Shape.Only(equal(model.MetricNameLabel, podMetric))
	hour := month
	hour.Span = time.Hour
	growth("The last hour, after a month of churn", "no history", lastHour(month), month, hour)
}

const soakMethod = `48 hours of 100 pods of 25 series, scraped each minute and each replaced hourly. After every hour
the server's gauges are read and the last hour is queried. The mean of hours 37 to 48 is compared with that of hours 13
to 24; the JSON has every hour.`

func soakSuite(b *bench, start backend) {
	const hours = 48
	whole, s := b.pods(100, hours*time.Hour, time.Minute), start(b)
	var memory, journal, goroutines, queries []float64
	s.try(func() error {
		return b.profiled(s, "two days", func() error {
			for hour := range hours {
				w := whole.First(time.Duration(hour+1) * time.Hour)
				w.Span = time.Hour
				if err := remoteWrite(w).deliver(s); err != nil {
					return err
				}
				journal = append(journal, s.gauge("promtsd_view_bytes")/1e6)
				s.rest()
				memory = append(memory, s.gauge("process_resident_memory_bytes")/1e6)
				goroutines = append(goroutines, s.gauge("go_goroutines"))
				times, err := entrant{s, lastHour(w)}.repeat(30*time.Millisecond, new(bytes.Buffer))
				if err != nil {
					return err
				}
				queries = append(queries, middle(times))
			}
			return nil
		})
	})
	s.verify(whole)

	level := func(work, unit string, hourly []float64) {
		late, early := s.figure(0), s.figure(0).named("a day before")
		for i := 0; s.err == nil && i < 12; i++ {
			late.Value += hourly[36+i] / 12
			early.Value += hourly[12+i] / 12
		}
		late.Hourly = hourly
		b.compare(work+" after two days", cost(unit, 1.25, 0), late, early)
	}
	level("Memory", "MB", memory)
	level("Unflushed journal", "MB", journal)
	level("Goroutines", "goroutines", goroutines)
	level("Query time", "ms", queries)
}
