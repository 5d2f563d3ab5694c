package ingest

import (
	"context"
	"time"

	"golang.org/x/time/rate"

	"github.com/promtsd/promtsd/internal/retry"
)

// A refused series is never cached, so it costs many times what a known one
// does. To keep a flood of them from starving other senders, replies to requests
// that carry them are delayed until such work is only a small share of the time.
// What was valid in those requests is already stored by then.
const (
	refusedShare = 0.1 // of one core
	refusedBurst = time.Second
	// maxDelay stays below the 5 s after which the OpenTelemetry collector gives up.
	maxDelay = 2 * time.Second
)

type pacer struct{ limiter *rate.Limiter }

func newPacer() *pacer {
	perSecond := refusedShare * float64(time.Second.Microseconds())
	return &pacer{rate.NewLimiter(rate.Limit(perSecond), int(refusedBurst.Microseconds()))}
}

func (p *pacer) wait(ctx context.Context, wasted time.Duration) {
	reservation := p.limiter.ReserveN(time.Now(), int(min(wasted, refusedBurst).Microseconds()))
	delay := reservation.Delay()
	if delay > maxDelay {
		// No debt is carried beyond what a reply can wait for.
		reservation.Cancel()
		delay = maxDelay
	}
	if delay > 0 {
		_ = retry.Sleep(ctx, delay) // A sender that has left needs no delay.
	}
}
