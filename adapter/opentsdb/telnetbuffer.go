package opentsdb

import (
	"context"
	"errors"
	"time"

	"github.com/promtsd/promtsd/adapter/httpio"
	"github.com/promtsd/promtsd/internal/memlimit"
)

// telnetWeight is what a byte of the buffer takes once usual lines are parsed and on their way to storage.
const telnetWeight = 8

var errNoRoomForLine = errors.New("illegal argument: " + memlimit.Flag + " leaves no room for so long a line now")

// grow returns a larger buffer if memory allows, and the unfinished line that must go into it.
// A small buffer only makes batches small, so it waits for memory only if that line fills it.
func (s *telnetSession) grow(ctx context.Context, buffer, rest []byte) (grown, kept []byte) {
	account, size := httpio.AccountOf(ctx), 4*cap(buffer)
	for deadline := time.Now().Add(commitTimeout); ; time.Sleep(quietTime) {
		granted := account.Borrow(telnetWeight * (size - cap(buffer)))
		switch {
		case granted:
			return make([]byte, 0, size), rest
		case len(rest) < cap(buffer):
			return buffer, rest
		case s.skipping || ctx.Err() != nil || time.Now().After(deadline):
			s.refuseFragment(rest, errNoRoomForLine)
			s.skipping = true
			s.store(ctx) // If it fails, the session is shutting down.
			return buffer, nil
		}
	}
}
