package storage_test

import (
	"fmt"
	"testing"

	"github.com/prometheus/prometheus/model/labels"
	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/storage/storagetest"
)

func TestRareTagsAreFoundInEveryGroup(t *testing.T) {
	db := storagetest.OpenOn(t, storagetest.Store(t), neverDue)
	// The last group of one key is the first of the next.
	flushHosts(t, db, 1000, labels.FromStrings("__name__", "cpu", "peer", "h999"))
	for n := range 1000 {
		require.Len(t, contentsOf(t, db, selector(t, fmt.Sprintf(`cpu{host="h%d"}`, n), epoch, epoch)), 1, "host %d", n)
	}
	for _, text := range []string{`cpu{host=~"h1|h500|h999"}`, `cpu{host=~"h[159]0.*0"}`} {
		require.Len(t, contentsOf(t, db, selector(t, text, epoch, epoch)), 3, text)
	}
}
