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
