package tsdquery

import "github.com/promtsd/promtsd/storage/format"

// apply replaces points by their changes per second, in place. The first point yields none.
func (o *RateOptions) apply(points []format.Point) []format.Point {
	out := points[:0]
	for i := 1; i < len(points); i++ {
		from, to := points[i-1], points[i]
		seconds := float64(to.T-from.T) / 1000
		integers := from.Kind == format.Integer && to.Kind == format.Integer
		change := to.Float() - from.Float()
		if integers {
			change = float64(int64(to.Bits - from.Bits))
		}
		if o.Counter && change < 0 {
			if o.DropResets {
				continue
			}
			change = float64(o.CounterMax) - from.Float() + to.Float()
			if integers {
				change = float64(int64(o.CounterMax) + int64(to.Bits-from.Bits))
			}
			if o.ResetValue > 0 && change/seconds > float64(o.ResetValue) {
				change = 0
			}
		}
		out = append(out, format.FloatPoint(to.T, change/seconds))
	}
	return out
}
