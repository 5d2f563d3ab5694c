package table

import (
	"context"
	"time"
)

type patienceKey struct{}

// WithPatience bounds how long calls under the context go on trying after a
// failure. Unlike a deadline, it lets a store that is merely slow answer.
func WithPatience(ctx context.Context, patience time.Duration) context.Context {
	return context.WithValue(ctx, patienceKey{}, patience)
}

// Patience returns what WithPatience has set, or else usual.
func Patience(ctx context.Context, usual time.Duration) time.Duration {
	if patience, ok := ctx.Value(patienceKey{}).(time.Duration); ok {
		return patience
	}
	return usual
}

// StepTimeout bounds one round of calls in a longer job, whatever the job's size.
const StepTimeout = time.Minute

// ShortPatience is for calls that are soon made again, such as a poll's. It is how
// long the store may fail before that is reported. A slow store has StepTimeout.
const ShortPatience = 4 * time.Second

// InStep runs one round of calls under StepTimeout.
func InStep(ctx context.Context, step func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, StepTimeout)
	defer cancel()
	return step(ctx)
}
