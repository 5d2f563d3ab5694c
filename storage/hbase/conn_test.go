package hbase

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/tsuna/gohbase/hrpc"
)

// losingClient does as gohbase does when it is closed just as a reply arrives.
type losingClient struct {
	hrpc.RegionClient
	queued func()
}

func (c losingClient) QueueRPC(hrpc.Call) { c.queued() }
func (losingClient) Close()               {}

func TestClosingEndsACallThatTheClientLost(t *testing.T) {
	c := &conn{closed: make(chan struct{})}
	c.client = losingClient{queued: func() { c.close(errClosed) }}
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
	defer cancel()
	require.ErrorIs(t, c.ping(ctx), errClosed)
}
