package tsdquery

import "time"

// buckets cuts time into downsampling intervals.
type buckets struct {
	duration
	// zone is nil for buckets that align to the epoch, and else the calendar's.
	zone *time.Location
}

// even reports whether all buckets have the same length.
func (b buckets) even() bool {
	return b.zone == nil || b.unit == "ms" || b.unit == "s" || b.unit == "m" || b.unit == "h"
}

// next returns the start of the bucket after the one that starts at start.
func (b buckets) next(start int64) int64 {
	if b.even() {
		return start + b.millis
	}
	year, month, date := time.UnixMilli(start).In(b.zone).Date()
	n := int(b.count)
	switch b.unit {
	case "d":
		return b.midnight(year, month, date+n)
	case "w":
		return b.midnight(year, month, date+7*n)
	case "n":
		return b.midnight(year, month+time.Month(n), 1)
	default:
		return b.midnight(year+n, time.January, 1)
	}
}

// midnight returns the first instant of a day, which is later than 00:00 where
// the clocks skip that hour or that day.
func (b buckets) midnight(year int, month time.Month, date int) int64 {
	t := time.Date(year, month, date, 0, 0, 0, 0, b.zone)
	_, offset := t.Zone()
	skipped := time.Date(year, month, date, 0, 0, 0, 0, time.UTC).Unix() - (t.Unix() + int64(offset))
	return t.UnixMilli() + max(0, skipped)*second
}

// advance returns the start of the bucket that holds t, counting on from an earlier one.
func (b buckets) advance(start, t int64) int64 {
	if b.even() {
		return t - (t-start)%b.millis
	}
	for next := b.next(start); next <= t; next = b.next(start) {
		start = next
	}
	return start
}

// floor returns the start of the bucket that holds t. Calendar buckets count
// from the start of the next larger unit if they divide it, and else from the
// one above that.
func (b buckets) floor(t int64) int64 {
	if b.zone == nil {
		return b.advance(0, t)
	}
	local := time.UnixMilli(t).In(b.zone)
	year, month, date := local.Date()
	_, offset := local.Zone()
	startOf := func(unit int64) int64 { return t - (t+int64(offset)*second+day)%unit }
	divides := func(unit int64) bool { return unit%b.millis == 0 }
	var origin int64
	switch {
	case b.unit == "ms", b.unit == "s" && divides(minute):
		origin = startOf(minute)
	case b.unit == "s", b.unit == "m" && divides(hour):
		origin = startOf(hour)
	case b.unit == "m", b.even() && divides(day), b.unit == "d" && b.count == 1:
		origin = b.midnight(year, month, date)
	case b.unit == "h":
		origin = b.midnight(year, month, 1)
	case b.unit == "w":
		origin = b.midnight(year, month, date-int(local.Weekday()))
	default:
		origin = b.midnight(year, time.January, 1)
	}
	return b.advance(origin, t)
}

// ceiling returns the start of the first bucket that begins at or after t.
func (b buckets) ceiling(t int64) int64 {
	start := b.floor(t)
	if start < t {
		return b.next(start)
	}
	return start
}
