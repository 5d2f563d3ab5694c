package hbase

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/promtsd/promtsd/internal/retry"
)

const (
	// patience is how long an operation may go on failing before it gives up.
	patience = 30 * time.Second
	// The pause between attempts stays short, so that work resumes as promptly
	// after a long outage as after a brief one.
	firstPause, longestPause = 5 * time.Millisecond, 500 * time.Millisecond
)

// slowed marks an attempt that did some of its work before the server asked for less.
type slowed struct{ error }

func (s slowed) Unwrap() error { return s.error }

// persist runs attempt until it succeeds, fails permanently, ctx ends or it has
// been failing for longer than limit. A slowed attempt starts that time anew.
func persist(ctx context.Context, limit time.Duration, attempt func() error) error {
	var failingSince time.Time
	backoff := retry.Backoff{
		First:       firstPause,
		Longest:     longestPause,
		RetryAtOnce: true,
		Asked:       askedPause,
		GiveUp: func(err error) bool {
			_, progressed := errors.AsType[slowed](err)
			if failingSince.IsZero() || progressed {
				failingSince = time.Now()
			}
			return time.Since(failingSince) > limit
		},
	}
	return backoff.Do(ctx, attempt)
}

// tableError is the failure with which a call on a table gave up.
type tableError struct {
	table string
	cause error
}

func (e tableError) Error() string { return fmt.Sprintf("HBase table %s: %v", e.table, e.cause) }

// Unwrap hides that the cause is permanent. A missing right or table ends this
// call, but an operator can mend it while a caller above goes on trying.
func (e tableError) Unwrap() error { return retry.Unmarked(e.cause) }
