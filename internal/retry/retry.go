// Package retry is the one loop that tries again after a failure.
package retry

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"
)

// Backoff says how long to pause between attempts. Each pause is drawn from the upper
// half of a bound that doubles, so that callers who failed together do not return together.
type Backoff struct {
	// First and Longest are the first bound and the highest.
	First, Longest time.Duration
	// Asked, if set, returns the least pause that a failure asks for.
	Asked func(err error) time.Duration
	// RetryAtOnce puts a bound of zero before First.
	RetryAtOnce bool
	// GiveUp, if set, is shown each failure. If it returns true, Do returns that failure unmarked.
	GiveUp func(err error) bool
}

// Do calls attempt until it succeeds or returns a Permanent error. If ctx ends
// first, the error holds both that and the last failure that had another cause.
func (b Backoff) Do(ctx context.Context, attempt func() error) error {
	var cause error
	bound := b.First
	if b.RetryAtOnce {
		bound = 0
	}
	for ; ; bound = min(max(2*bound, b.First), b.Longest) {
		err := attempt()
		if err == nil || IsPermanent(err) {
			return err
		}
		if b.GiveUp != nil && ctx.Err() == nil && b.GiveUp(err) {
			return err
		}
		if cause == nil || ctx.Err() == nil {
			cause = err
		}
		if err := Sleep(ctx, b.pause(bound, err)); err != nil {
			if errors.Is(cause, err) {
				return cause
			}
			return fmt.Errorf("%w, after: %w", err, cause)
		}
	}
}

func (b Backoff) pause(bound time.Duration, failure error) time.Duration {
	least := bound / 2
	if b.Asked != nil {
		least = max(least, b.Asked(failure))
	}
	return least + rand.N(bound/2+1)
}

// Sleep waits, and returns the context's error if that has ended.
func Sleep(ctx context.Context, length time.Duration) error {
	select {
	case <-time.After(length):
	case <-ctx.Done():
	}
	return ctx.Err()
}

// mark says whether an error is permanent. The outermost mark counts.
type mark struct {
	error
	permanent bool
}

func (m mark) Unwrap() error { return m.error }

// Permanent marks a failure after which Do gives up. It keeps the text, and nil stays nil.
func Permanent(err error) error {
	if err == nil {
		return nil
	}
	return mark{err, true}
}

// Unmarked undoes Permanent. A package returns its errors so, lest its reason
// to stop one call also end a loop of its caller's.
func Unmarked(err error) error {
	if !IsPermanent(err) {
		return err
	}
	return mark{err, false}
}

// IsPermanent reports an error that holds one which Permanent has marked.
func IsPermanent(err error) bool {
	outermost, _ := errors.AsType[mark](err)
	return outermost.permanent
}
