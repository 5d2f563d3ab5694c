package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/promtsd/promtsd/benchmarks/workload"
)

const guardsMethod = `The median of 9 loads of 20 minutes, taken in turns, and of 3 for the flood. On is every limit, an
override and three relabelling rules; off is every limit at 0. The flood is 2 more senders that offer a million new
series, over and over, as fast as they are refused.`

const (
	guardsOff = `{max_tags: 0, max_name_bytes: 0, max_value_bytes: 0, max_series: 0, max_series_per_metric: 0,
  max_new_uids_per_day: 0, max_new_uids_per_metric_per_day: 0}`
	guardsOn = `
max_values_per_tag: 100000
overrides:
  - {metric: http_.*, max_series_per_metric: 1000}
relabel:
  - {action: drop, source_labels: [__name__], regex: debug_.*}
  - {action: labeldrop, regex: pod_template_hash|controller_revision_hash}
  - {source_labels: [instance], regex: '(.*):\d+', target_label: instance}
`
)

func guardsSuite(b *bench, start func(limits string) *server) {
	l := remoteWrite(b.nodes(20 * time.Minute))
	ids := workload.Workload{
		Shape:    workload.Request(),
		Targets:  max(b.scaled(1_000_000), 10_000),
		End:      b.end,
		Span:     l.Interval,
		Interval: l.Interval,
	}
	flood := newLoad(ids, workload.RemoteWrite, 2, batchSamples)
	flood.bodies()
	var on, off, flooded []figure
	// Single loads differ by more than the floor allows, so it takes many to tell.
	for round := range 9 {
		if round%2 == 0 {
			off = append(off, b.ingest(start(guardsOff), "off", l).rate)
		}
		on = append(on, b.ingest(start(guardsOn), "on", l).rate)
		if round%2 == 1 {
			off = append(off, b.ingest(start(guardsOff), "off", l).rate)
		}
		if round%3 == 1 {
			flooded = append(flooded, b.ingestBy(start(guardsOn), "flood", l, func(s *server) error {
				return deliverInFlood(s, l, flood)
			}).rate)
		}
	}
	b.compare("Guards and relabelling on", throughput(0.95, 0), median(on), median(off).named("off"))
	b.compare("Well-behaved senders in a flood", throughput(0.8, 0), median(flooded), median(on).named("no flood"))
}

// deliverInFlood delivers a load while other senders repeat one that is refused.
func deliverInFlood(s *server, l, flood *load) error {
	ctx, stop := context.WithCancel(context.Background())
	var refused atomic.Int64
	ended := make(chan error, 1)
	go func() {
		ended <- flood.eachSender(ctx, s, func(to *sender, bodies [][]byte) error {
			for i := 0; ; i++ {
				switch err := to.postPatiently(bodies[i%len(bodies)]); {
				case statusOf(err) == http.StatusBadRequest:
					refused.Add(1)
				case ctx.Err() != nil:
					return nil
				default:
					return errors.Join(fmt.Errorf("request %d of the flood was not refused", i), err)
				}
			}
		})
	}()
	err := l.deliver(s)
	stop()
	err = errors.Join(err, <-ended)
	if err == nil && refused.Load() == 0 {
		return errors.New("the load ended before any request of the flood was refused")
	}
	log.Printf("%d requests of the flood were refused", refused.Load())
	return err
}
