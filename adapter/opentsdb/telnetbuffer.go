package opentsdb

import (
	"context"
	"errors"

	"github.com/promtsd/promtsd/adapter/httpio"
	"github.com/promtsd/promtsd/internal/memlimit"
	"github.com/promtsd/promtsd/internal/retry"
)

// telnetWeight is what a byte of the buffer takes once usual lines are parsed and on their way to storage.
const telnetWeight = 8

var errNoMemoryForLine = errors.New("illegal argument: " + memlimit.Flag + " leaves no room for so long a line now")

// grow returns a larger buffer if memory allows, and the unfinished line that must go into it.
// A small buffer only makes batches small, so it waits for memory only if that line fills it.
func (s *telnetSession) grow(ctx context.Context, buffer, rest []byte) (grown, kept []byte) {
	size := 4 * cap(buffer)
	cost := telnetWeight * (size - cap(buffer))
	lineFillsBuffer := len(rest) >= cap(buffer)
	granted := httpio.AccountOf(ctx).Borrow(cost)
	if !granted && lineFillsBuffer && !s.skipping {
		granted = waitToBorrow(ctx, cost)
	}
	switch {
	case granted:
		return make([]byte, 0, size), rest
	case !lineFillsBuffer:
		return buffer, rest
	}
	s.refuseFragment(rest, errNoMemoryForLine)
	s.skipping = true
	s.store(ctx) // If it fails, the session is shutting down.
	return buffer, nil
}

// waitToBorrow asks for memory until it is granted, the commit timeout has passed, or ctx ends.
func waitToBorrow(ctx context.Context, size int) (granted bool) {
	ctx, cancel := context.WithTimeout(ctx, commitTimeout)
	defer cancel()
	backoff := retry.Backoff{First: quietTime, Longest: quietTime}
	_ = backoff.Do(ctx, func() error { // granted holds the outcome.
		granted = httpio.AccountOf(ctx).Borrow(size)
		if !granted {
			return errNoMemoryForLine
		}
		return nil
	})
	return granted
}
