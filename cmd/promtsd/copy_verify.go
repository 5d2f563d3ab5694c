package main

import (
	"context"
	"encoding/binary"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/cespare/xxhash/v2"
	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/model/value"
	"github.com/prometheus/prometheus/prompb"
	promstorage "github.com/prometheus/prometheus/storage"
	"github.com/prometheus/prometheus/tsdb/chunkenc"
)

const maxFaultsShown = 10

// digest is a count and a checksum of samples, in whatever order they come.
type digest struct {
	samples  int64
	checksum uint64
}

// add counts the iterator's current sample, of the series whose hash is seed.
func (d *digest) add(seed uint64, it chunkenc.Iterator, kind chunkenc.ValueType) {
	var sample [24]byte
	binary.LittleEndian.PutUint64(sample[0:], seed)
	binary.LittleEndian.PutUint64(sample[8:], uint64(it.AtT()))
	binary.LittleEndian.PutUint64(sample[16:], valueBits(it, kind))
	d.samples++
	d.checksum += xxhash.Sum64(sample[:])
}

// valueBits leaves out what a store may change in a histogram without changing
// its meaning: empty buckets, the reset hint and the type of a stale marker.
func valueBits(it chunkenc.Iterator, kind chunkenc.ValueType) uint64 {
	if kind == chunkenc.ValFloat {
		_, v := it.At()
		return math.Float64bits(v)
	}
	_, h := it.AtFloatHistogram(nil)
	if value.IsStaleNaN(h.Sum) {
		return value.StaleNaN
	}
	plain := prompb.FromFloatHistogram(0, h.Copy().Compact(0))
	plain.ResetHint = prompb.Histogram_UNKNOWN
	encoded, _ := plain.Marshal() // It cannot fail: no field is required.
	return xxhash.Sum64(encoded)
}

// eachSample visits the samples that an endpoint has in span, starting over,
// after a call of reset, if the endpoint fails.
func (e *remoteEnd) eachSample(ctx context.Context, span timeRange, reset func(), visit func(series labels.Labels, seed uint64, it chunkenc.Iterator, kind chunkenc.ValueType)) error {
	var it chunkenc.Iterator
	return e.retry(ctx, func() error {
		reset()
		return e.read(ctx, span, "", func(series promstorage.Series) error {
			set, seed := series.Labels(), labels.StableHash(series.Labels())
			it = series.Iterator(it)
			for kind := it.Next(); kind != chunkenc.ValNone; kind = it.Next() {
				visit(set, seed, it, kind)
			}
			return it.Err()
		})
	})
}

// verifyAll reads the target back. A window that differs is forgotten, so that
// the next run copies it again.
func (c *copier) verifyAll(ctx context.Context) error {
	differing, firstWindow := 0, ""
	for i, window := range c.windows {
		c.progress.update("Verifying %s: window %d of %d", formatTime(window.span.start), i+1, len(c.windows))
		var sum digest
		err := c.readBack.eachSample(ctx, window.span, func() { sum = digest{} },
			func(_ labels.Labels, seed uint64, it chunkenc.Iterator, kind chunkenc.ValueType) {
				sum.add(seed, it, kind)
			})
		var faults []string
		if err == nil && sum != window.sum {
			faults, err = c.compareSeries(ctx, window)
		}
		if err != nil {
			return fmt.Errorf("verifying: %w", err)
		}
		if len(faults) == 0 {
			continue
		}
		if differing++; differing <= maxFaultsShown {
			c.progress.printf("%s: %d series differ, such as %s", formatTime(window.span.start), len(faults), printable(faults[0]))
		}
		if firstWindow == "" {
			firstWindow = formatTime(window.span.start)
		}
		if err := c.state.record(copiedWindow{span: window.span}); err != nil {
			return err
		}
	}
	if differing > 0 {
		return fmt.Errorf("the target differs from the source in %d of %d windows, the first at %s", differing, len(c.windows), firstWindow)
	}
	return nil
}

// compareSeries takes a closer look at a window: the target may just hold more,
// in other series or before and after the source's samples.
func (c *copier) compareSeries(ctx context.Context, window copiedWindow) (faults []string, err error) {
	type tally struct {
		labels         labels.Labels
		first, last    int64
		source, target digest
	}
	tallies := map[uint64]*tally{}
	var total digest
	err = c.source.eachSample(ctx, window.span, func() { clear(tallies); total = digest{} },
		func(series labels.Labels, seed uint64, it chunkenc.Iterator, kind chunkenc.ValueType) {
			t := tallies[seed]
			if t == nil {
				t = &tally{labels: series, first: it.AtT()}
				tallies[seed] = t
			}
			t.last = it.AtT()
			t.source.add(seed, it, kind)
			total.samples++
		})
	if err != nil {
		return nil, err
	}
	if total.samples < window.sum.samples {
		return []string{fmt.Sprintf("one that the source has lost: it had %d samples, and now has %d", window.sum.samples, total.samples)}, nil
	}
	err = c.readBack.eachSample(ctx, window.span,
		func() {
			for t := range maps.Values(tallies) {
				t.target = digest{}
			}
		},
		func(_ labels.Labels, seed uint64, it chunkenc.Iterator, kind chunkenc.ValueType) {
			if t := tallies[seed]; t != nil && t.first <= it.AtT() && it.AtT() <= t.last {
				t.target.add(seed, it, kind)
			}
		})
	for t := range maps.Values(tallies) {
		if t.source != t.target {
			faults = append(faults, fmt.Sprintf("%s, with %d samples (checksum %016x) in the source and %d (%016x) in the target",
				t.labels, t.source.samples, t.source.checksum, t.target.samples, t.target.checksum))
		}
	}
	slices.Sort(faults)
	return faults, err
}
