package ingest

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestAFullCacheKeepsWhatItHasForATime(t *testing.T) {
	const limit = 100_000
	c := newCache(limit)
	remember := func(key string) { c.remember([]verdict{{key: key, hash: c.hash(key)}}, 1, 0, 0) }
	has := func(key string) bool {
		found, _ := c.lookUp(c.hash(key), key, 1)
		return found != nil
	}
	key := func(n int) string { return fmt.Sprintf("%1000d", n) }

	outsized := strings.Repeat("x", maxCachedKeyBytes+1)
	remember(outsized)
	require.False(t, has(outsized))
	for n := range 1000 {
		remember(key(n))
	}
	require.InDelta(t, 95, c.byHash.Len(), 5)
	require.True(t, has(key(0)))
	require.False(t, has(key(999)))

	c.filled = c.filled.Add(-fullLife - time.Second)
	remember(key(999))
	require.False(t, has(key(0)))
	require.True(t, has(key(999)))
}
