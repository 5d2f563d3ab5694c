package guard

import (
	"slices"
	"time"
)

// These are what the parts of the ledger take, with the slack of their tables.
const (
	hashBytes    = 20
	nameBytes    = 128
	hourBytes    = 512
	reducedBytes = 192
)

const (
	idleLife = time.Hour
	// keptHours stay whole whatever they take, as does the present one, or a sender that is
	// behind would have its hours read again for each request. max_series bounds each.
	keptHours = 2
)

func (l *ledger) grow(h *hour, bytes int) {
	h.bytes += bytes
	l.bytes += bytes
}

func (l *ledger) forget(h *hour) {
	l.grow(h, -h.bytes)
	delete(l.hours, h.base)
}

// reduce gives up an hour's counts, and keeps only their ceiling.
func (h *hour) reduce() {
	h.ceiling = h.series.size()
	h.series = hashSet{}
	h.values = hashSet{}
	h.metrics = nil
}

// fit keeps the ledger within its memory. It does not try again for each request
// if the kept hours alone pass that.
func (l *ledger) fit() {
	if l.bytes > max(l.limit, l.leftOver+l.limit/4) {
		l.reduceTo(l.limit/2, 0)
	}
}

// forgetIdle drops the hours that are idle, and reduces those used longest ago
// if backfill has brought many.
func (l *ledger) forgetIdle() {
	const spareBytes = 4 << 20
	largest := 0
	for _, h := range l.hours {
		if !h.held && time.Since(h.used) > idleLife {
			l.forget(h)
		}
		largest = max(largest, h.bytes)
	}
	if maxBytes := 3*largest + spareBytes; l.bytes > maxBytes {
		// An hour that was just used is likely to be in the sender's next request too.
		l.reduceTo(maxBytes, time.Second)
	}
	l.leftOver = min(l.leftOver, l.bytes)
	l.fit()
}

// reduceTo reduces hours that have been idle for a time, the longest first, until the rest fit in maxBytes.
func (l *ledger) reduceTo(maxBytes int, idle time.Duration) {
	var spare []*hour
	present := thisHour()
	for base, h := range l.hours {
		if !h.held && !h.reduced() && base != present {
			spare = append(spare, h)
		}
	}
	slices.SortFunc(spare, func(a, b *hour) int { return a.used.Compare(b.used) })
	for _, h := range spare[:max(0, len(spare)-keptHours)] {
		if l.bytes <= maxBytes || time.Since(h.used) < idle {
			break
		}
		l.grow(h, -h.bytes)
		h.reduce()
		if len(l.hours)*reducedBytes > l.limit/4 {
			l.forget(h)
		}
	}
	if idle == 0 {
		l.leftOver = l.bytes
	}
}
