package tsdquery

import (
	"strconv"
	"strings"
	"time"
	_ "time/tzdata" // Calendar buckets must work where the system has no zone files.
)

const (
	second int64 = 1000
	minute       = 60 * second
	hour         = 60 * minute
	day          = 24 * hour
	// lastInstant is the latest time that a request may name, in the year 2286.
	lastInstant int64 = 9_999_999_999_999
)

// duration is a count of one unit, such as 5m.
type duration struct {
	count int64
	unit  string
	// millis takes a month as 30 days and a year as 365.
	millis int64
}

var unitMillis = map[string]int64{
	"ms": 1, "s": second, "m": minute, "h": hour, "d": day, "w": 7 * day, "n": 30 * day, "y": 365 * day,
}

func parseDuration(text string) (duration, error) {
	unit := strings.TrimLeft(text, "0123456789")
	count, err := strconv.ParseInt(text[:len(text)-len(unit)], 10, 64)
	unit = strings.ToLower(unit)
	size := unitMillis[unit]
	switch {
	case err != nil || size == 0:
		return duration{}, invalid("Invalid duration: %s: want a whole number and one of ms, s, m, h, d, w, n, y", text)
	case count == 0:
		return duration{}, invalid("Zero or negative duration: %s", text)
	case count > lastInstant/size:
		return duration{}, invalid("Duration is too long: %s", text)
	}
	return duration{count: count, unit: unit, millis: count * size}, nil
}

// ParseInterval reads a duration such as 10m, as milliseconds.
func ParseInterval(text string) (int64, error) {
	d, err := parseDuration(text)
	return d.millis, err
}

// ParseTime reads any of OpenTSDB's ways to name an instant, as Unix
// milliseconds. A date is taken in the zone of now.
func ParseTime(text string, now time.Time) (int64, error) {
	lower := strings.ToLower(strings.TrimSpace(text))
	if lower == "now" {
		return now.UnixMilli(), nil
	}
	if span, ok := strings.CutSuffix(lower, "-ago"); ok {
		ago, err := parseDuration(span)
		return max(0, now.UnixMilli()-ago.millis), err
	}
	if strings.ContainsAny(lower, "/:") {
		for _, layout := range []string{"2006/01/02", "2006/01/02-15:04", "2006/01/02-15:04:05"} {
			t, err := time.ParseInLocation(layout, strings.Replace(lower, " ", "-", 1), now.Location())
			if err == nil && t.UnixMilli() <= lastInstant {
				return max(0, t.UnixMilli()), nil
			}
		}
		return 0, invalid("Invalid absolute date: %s: want yyyy/MM/dd, optionally with -HH:mm or -HH:mm:ss", text)
	}
	digits, inMillis := strings.CutSuffix(lower, "ms")
	if whole, fraction, dotted := strings.Cut(lower, "."); dotted && len(whole) <= 10 && len(fraction) <= 3 {
		digits = whole + (fraction + "000")[:3]
		inMillis = true
	}
	n, err := strconv.ParseUint(digits, 10, 63)
	if !inMillis && len(digits) <= 10 {
		n *= 1000
	}
	if err != nil || n > uint64(lastInstant) {
		return 0, invalid("Invalid time: %s: want Unix seconds or milliseconds, a date, now, or a form like 1h-ago", text)
	}
	return int64(n), nil
}

// loadZone finds a zone by name, or gives the fallback for no name.
func loadZone(name string, fallback *time.Location) (*time.Location, error) {
	if name == "" {
		return fallback, nil
	}
	zone, err := time.LoadLocation(name)
	if err != nil {
		return nil, invalid("Invalid timezone name: %s", name)
	}
	return zone, nil
}
