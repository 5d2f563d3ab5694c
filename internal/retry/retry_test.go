package retry

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

var errDown = errors.New("down")

// pausesOf returns the time between the attempts of a call that fails so many times.
func pausesOf(t *testing.T, backoff Backoff, failures int) []time.Duration {
	t.Helper()
	var attempts []time.Time
	require.NoError(t, backoff.Do(t.Context(), func() error {
		attempts = append(attempts, time.Now())
		if len(attempts) <= failures {
			return errDown
		}
		return nil
	}))
	pauses := make([]time.Duration, failures)
	for i := range pauses {
		pauses[i] = attempts[i+1].Sub(attempts[i])
	}
	return pauses
}

func TestPausesDoubleUpToTheLongest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		bounds := []time.Duration{time.Second, 2 * time.Second, 4 * time.Second, 5 * time.Second, 5 * time.Second}
		for i, pause := range pausesOf(t, Backoff{First: time.Second, Longest: 5 * time.Second}, len(bounds)) {
			require.GreaterOrEqual(t, pause, bounds[i]/2)
			require.LessOrEqual(t, pause, bounds[i])
		}
	})
}

func TestAFailureMayAskForALongerPause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		backoff := Backoff{First: time.Second, Longest: time.Second, Asked: func(error) time.Duration { return time.Hour }}
		require.GreaterOrEqual(t, pausesOf(t, backoff, 1)[0], time.Hour)
	})
}

func TestAPermanentFailureIsNotTriedAgain(t *testing.T) {
	attempts := 0
	err := Backoff{}.Do(t.Context(), func() error {
		attempts++
		return Permanent(errDown)
	})
	require.ErrorIs(t, err, errDown)
	require.EqualError(t, err, "down")
	require.Equal(t, 1, attempts)
}

func TestTheEndOfTheContextKeepsTheCause(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	attempts := 0
	err := Backoff{}.Do(ctx, func() error {
		attempts++
		if attempts == 1 {
			return errDown
		}
		cancel()
		return ctx.Err()
	})
	require.ErrorIs(t, err, context.Canceled)
	require.ErrorIs(t, err, errDown)
}
