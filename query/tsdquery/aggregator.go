package tsdquery

import (
	"maps"
	"math"
	"slices"
)

// number is the arithmetic of one instant: stock works in int64 while every
// point involved is an integer.
type number interface{ int64 | float64 }

// gapRule says what a series gives at an instant between two of its points.
type gapRule uint8

const (
	gapInterpolate gapRule = iota
	gapZero
	gapLargest
	gapSmallest
	gapPrevious
)

// aggregator reduces the values of one instant or one bucket. They are never
// empty, and may be reordered or overwritten.
type aggregator struct {
	gap      gapRule
	integers func([]int64) int64
	floats   func([]float64) float64
}

const noAggregator = "none"

// Aggregators returns the sorted names of the aggregators.
func Aggregators() []string { return slices.Sorted(maps.Keys(aggregators())) }

func aggregators() map[string]aggregator {
	all := map[string]aggregator{
		"sum":        {gapInterpolate, sum[int64], skipNaN(sum)},
		"zimsum":     {gapZero, sum[int64], skipNaN(sum)},
		"pfsum":      {gapPrevious, sum[int64], skipNaN(sum)},
		"squareSum":  {gapZero, squareSum[int64], skipNaN(squareSum)},
		"avg":        {gapInterpolate, average[int64], skipNaN(average)},
		"min":        {gapInterpolate, slices.Min[[]int64], skipNaN(slices.Min)},
		"mimmin":     {gapLargest, slices.Min[[]int64], skipNaN(slices.Min)},
		"max":        {gapInterpolate, slices.Max[[]int64], skipNaN(slices.Max)},
		"mimmax":     {gapSmallest, slices.Max[[]int64], skipNaN(slices.Max)},
		"median":     {gapInterpolate, median[int64], skipNaN(median)},
		"dev":        {gapInterpolate, truncated(deviation[int64]), skipNaN(deviation)},
		"mult":       {gapInterpolate, product[int64], product[float64]},
		"diff":       {gapInterpolate, difference[int64], difference[float64]},
		"count":      {gapZero, count[int64], count[float64]},
		"first":      {gapZero, first[int64], first[float64]},
		"last":       {gapZero, last[int64], last[float64]},
		noAggregator: {gapZero, first[int64], first[float64]},
	}
	// These are the ways to estimate a percentile: the default, and R's types 3 and 7.
	ranks := map[string]func(fraction, n float64) float64{
		"":   func(fraction, n float64) float64 { return fraction * (n + 1) },
		"r3": func(fraction, n float64) float64 { return math.RoundToEven(fraction * n) },
		"r7": func(fraction, n float64) float64 { return 1 + float64((n-1)*fraction) },
	}
	for name, percent := range map[string]float64{"p50": 50, "p75": 75, "p90": 90, "p95": 95, "p99": 99, "p999": 99.9} {
		for method, rank := range ranks {
			full := name
			if method != "" {
				full = "e" + name + method
			}
			all[full] = aggregator{
				gapInterpolate, truncated(percentile[int64](percent, rank)), skipNaN(percentile[float64](percent, rank)),
			}
		}
	}
	return all
}

// skipNaN reduces the other values, and gives NaN if there are none.
func skipNaN(reduce func([]float64) float64) func([]float64) float64 {
	return func(values []float64) float64 {
		kept := 0
		for _, value := range values {
			if !math.IsNaN(value) {
				values[kept] = value
				kept++
			}
		}
		if kept == 0 {
			return math.NaN()
		}
		return reduce(values[:kept])
	}
}

func truncated(reduce func([]int64) float64) func([]int64) int64 {
	return func(values []int64) int64 { return truncate(reduce(values)) }
}

// truncate is Java's cast, which saturates where Go's is undefined.
func truncate(value float64) int64 {
	switch {
	case value >= math.MaxInt64:
		return math.MaxInt64
	case value <= math.MinInt64:
		return math.MinInt64
	case math.IsNaN(value):
		return 0
	}
	return int64(value)
}

func sum[N number](values []N) (total N) {
	for _, value := range values {
		total += value
	}
	return total
}

// Here and below, a conversion around a product forbids a fused multiply-add,
// which would round differently from Java.
func squareSum[N number](values []N) (total N) {
	for _, value := range values {
		total += N(value * value) //nolint:unconvert // See above.
	}
	return total
}

func product[N number](values []N) N {
	total := N(1)
	for _, value := range values {
		total *= value
	}
	return total
}

func average[N number](values []N) N { return sum(values) / N(len(values)) }
func first[N number](values []N) N   { return values[0] }
func last[N number](values []N) N    { return values[len(values)-1] }

func count[N number](values []N) (n N) {
	for _, value := range values {
		if !math.IsNaN(float64(value)) {
			n++
		}
	}
	return n
}

// difference skips NaN only at the start.
func difference[N number](values []N) N {
	for len(values) > 1 && math.IsNaN(float64(values[0])) {
		values = values[1:]
	}
	return last(values) - values[0]
}

func median[N number](values []N) N {
	slices.Sort(values)
	return values[len(values)/2]
}

// deviation is the population's, by Welford's method.
func deviation[N number](values []N) float64 {
	mean := float64(values[0])
	squares := 0.0
	for i, value := range values[1:] {
		step := float64(value) - mean
		mean += step / float64(i+2)
		squares += float64(step * (float64(value) - mean))
	}
	return math.Sqrt(squares / float64(len(values)))
}

// percentile interpolates at a rank, which counts from 1.
func percentile[N number](percent float64, rankOf func(fraction, n float64) float64) func([]N) float64 {
	return func(values []N) float64 {
		rank := rankOf(percent/100, float64(len(values)))
		if rank < 1 {
			return float64(slices.Min(values))
		}
		if rank >= float64(len(values)) {
			return float64(slices.Max(values))
		}
		slices.Sort(values)
		lower, upper := float64(values[int(rank)-1]), float64(values[int(rank)])
		return lower + float64((rank-math.Floor(rank))*(upper-lower))
	}
}
