package hbase

import (
	"errors"
	"regexp"
	"strconv"
	"sync/atomic"
	"time"
)

// pace is how many rows one request to a table may hold. A quota refuses a request
// that is larger than it allows at once, however long we wait. So the number is
// halved when a server pushes back, and grows again slowly.
type pace struct {
	// maxRows is 0 while there is no bound.
	maxRows atomic.Int64
}

func (p *pace) limit(rows int) int {
	if maxRows := int(p.maxRows.Load()); maxRows > 0 {
		return min(rows, maxRows)
	}
	return rows
}

// note takes the outcome of a request of so many rows.
func (p *pace) note(rows int, pushedBack bool) {
	maxRows := p.maxRows.Load()
	switch {
	case pushedBack:
		p.maxRows.Store(int64(max(1, p.limit(rows/2))))
	case maxRows > mutationsPerCall:
		p.maxRows.CompareAndSwap(maxRows, 0)
	case maxRows > 0 && int64(rows) >= maxRows:
		p.maxRows.CompareAndSwap(maxRows, maxRows+1+maxRows/16)
	}
}

// isPushBack reports a server that works, and asks for less.
func isPushBack(err error) bool {
	e, _ := errors.AsType[exception](err)
	switch e.class {
	case "ThrottlingException", "RpcThrottlingException",
		"RegionTooBusyException", "CallQueueTooBigException", "CallDroppedException":
		return true
	}
	return false
}

// A throttled call is told to wait, such as "wait 1sec, 20ms" or "wait 0.50sec".
var waitPattern = regexp.MustCompile(`wait (?:([0-9.]+)sec)?(?:, )?(?:([0-9]+)ms)?$`)

// askedPause returns how long a server that pushed back should be left alone, or 0.
func askedPause(err error) time.Duration {
	if !isPushBack(err) {
		return 0
	}
	const minPause, maxPause = 20 * time.Millisecond, 2 * time.Second
	e, _ := errors.AsType[exception](err)
	match := waitPattern.FindStringSubmatch(e.message)
	if match == nil {
		return longestPause
	}
	seconds, _ := strconv.ParseFloat(match[1], 64) // A part that is absent is 0.
	millis, _ := strconv.ParseFloat(match[2], 64)
	return min(max(time.Duration((seconds*1000+millis)*float64(time.Millisecond)), minPause), maxPause)
}
