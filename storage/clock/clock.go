// Package clock says whether this machine's wall clock can be trusted.
//
// A clock is sound from the moment that another one agrees with it until it
// steps. So a clock that was confirmed stays sound if the other goes wrong.
//
// A Clock is safe for concurrent use.
package clock

import (
	"errors"
	"fmt"
	"sync"
	"time"
)

// Tolerance is how far two clocks may differ and still agree. HBase allows its own servers as much.
const Tolerance = 30 * time.Second

// ErrInDoubt reports a clock that no other confirms.
var ErrInDoubt = errors.New("this machine's clock is in doubt")

// Clock is the wall clock and what is known of it.
type Clock struct {
	wall func() time.Time

	mu        sync.Mutex
	confirmed Reading
	// lead is how far the clock was ahead of the store's when they were last compared.
	lead time.Duration
}

// Reading is one moment, by the wall clock and by the monotonic one.
type Reading struct {
	Wall      time.Time
	Monotonic time.Time
}

// StepSince returns how far the wall clock has moved beyond the time that has passed.
func (r Reading) StepSince(earlier Reading) time.Duration {
	return r.Wall.Sub(earlier.Wall) - r.Monotonic.Sub(earlier.Monotonic)
}

// New returns a clock that nothing has confirmed yet.
func New(wall func() time.Time) *Clock { return &Clock{wall: wall} }

// Now returns the wall clock's time, sound or not.
func (c *Clock) Now() time.Time { return c.wall().Round(0) }

// Read returns the present moment.
func (c *Clock) Read() Reading { return Reading{Wall: c.Now(), Monotonic: time.Now()} }

// Compare is Confirm for the store's clock, and keeps the difference for Doubt to name.
func (c *Clock) Compare(store time.Time, since Reading) bool {
	c.mu.Lock()
	c.lead = c.Now().Sub(store)
	c.mu.Unlock()
	return c.Confirm(store, since)
}

// Confirm takes what another clock said at some moment since the reading, and
// reports whether the two agree. If they do, this one is sound.
func (c *Clock) Confirm(other time.Time, since Reading) bool {
	now := c.Read()
	earliest := now.Wall.Add(-now.Monotonic.Sub(since.Monotonic))
	if other.Before(earliest.Add(-Tolerance)) || other.After(now.Wall.Add(Tolerance)) {
		return false
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.confirmed = now
	return true
}

// Doubt returns why the clock cannot be trusted, or nil.
func (c *Clock) Doubt() error {
	now := c.Read()
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.confirmed.Monotonic.IsZero() {
		return fmt.Errorf("%w: it is %s HBase's, and no other adapter confirms it; set both right", ErrInDoubt, Describe(c.lead))
	}
	if step := now.StepSince(c.confirmed); step.Abs() > Tolerance {
		return fmt.Errorf("%w: it has stepped %s the time that HBase confirmed; set it right", ErrInDoubt, Describe(step))
	}
	return nil
}

// Describe puts one clock's lead on another into words.
func Describe(lead time.Duration) string {
	const day = 24 * time.Hour
	amount := lead.Abs().Round(time.Second).String()
	if lead.Abs() >= 2*day {
		amount = fmt.Sprintf("%d days", lead.Abs().Round(day)/day)
	}
	if lead < 0 {
		return amount + " behind"
	}
	return amount + " ahead of"
}
