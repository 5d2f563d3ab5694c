package memlimit

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

// limit leaves queries 4500 bytes.
const limit = Limit(10_000)

func newTestPool(heap func() heapReading) *Pool {
	p := NewPool(limit)
	p.heap = heap
	return p
}

func emptyHeap() heapReading { return heapReading{} }

func TestTheGreediestGoesAndTheOtherWaitsForIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newTestPool(emptyHeap)
		greedy, greedyAccount := p.Open(t.Context())
		modest, modestAccount := p.Open(t.Context())
		tiny, tinyAccount := p.Open(t.Context())
		require.NoError(t, Hold(greedy, 4000))
		held := make(chan error, 1)
		go func() { held <- Hold(modest, 1000) }()
		synctest.Wait()
		require.ErrorIs(t, context.Cause(greedy), ErrGreediest)
		require.Empty(t, held)
		require.NoError(t, Hold(tiny, 10))

		greedyAccount.Close()
		require.NoError(t, <-held)
		require.ErrorIs(t, Hold(modest, 4000), ErrGreediest)
		require.NoError(t, tiny.Err())
		modestAccount.Close()
		tinyAccount.Close()
		require.Zero(t, p.Held())
		time.Sleep(time.Second)
	})
}

func TestAReplyIsCutShortOnlyIfItsClientIsSlow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newTestPool(emptyHeap)
		replying, replyingAccount := p.Open(t.Context())
		require.NoError(t, Hold(replying, 4000))
		BeginReply(replying)

		early, earlyAccount := p.Open(t.Context())
		require.ErrorIs(t, Hold(early, 1000), ErrGreediest)
		earlyAccount.Close()
		require.NoError(t, replying.Err())

		time.Sleep(replyGrace)
		late, lateAccount := p.Open(t.Context())
		held := make(chan error, 1)
		go func() { held <- Hold(late, 1000) }()
		synctest.Wait()
		require.ErrorIs(t, context.Cause(replying), ErrGreediest)
		replyingAccount.Close()
		require.NoError(t, <-held)
		lateAccount.Close()
		time.Sleep(time.Second)
	})
}

func TestAFullHeapEndsTheQueryThatDeclaredNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var live, collections atomic.Int64
		p := newTestPool(func() heapReading { return heapReading{live.Load(), uint64(collections.Add(1))} })
		live.Store(1000)
		declared, declaredAccount := p.Open(t.Context())
		silent, silentAccount := p.Open(t.Context())
		require.NoError(t, Hold(declared, 500))
		defer Undeclared(silent)()
		time.Sleep(time.Second)
		require.NoError(t, silent.Err())

		live.Store(8000)
		time.Sleep(time.Second)
		require.ErrorIs(t, context.Cause(silent), ErrGreediest)
		require.NoError(t, declared.Err())
		declaredAccount.Close()
		silentAccount.Close()
		time.Sleep(time.Second)
	})
}

func TestTheFlagTakesSizes(t *testing.T) {
	var l Limit
	require.NoError(t, l.Set("1536MiB"))
	require.Equal(t, Limit(1536<<20), l)
	for _, text := range []string{"1", "100MiB", "-1GiB", "lots"} {
		require.ErrorContains(t, l.Set(text), "at least 256MiB")
	}
}
