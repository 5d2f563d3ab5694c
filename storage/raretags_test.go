package storage_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/prometheus/prometheus/model/labels"
	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/storage"
	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/storagetest"
)

func TestRareTagsAreFoundInEveryGroup(t *testing.T) {
	db := storagetest.OpenOn(t, storagetest.Store(t), neverDue)
	all := make([]labels.Labels, 1000)
	for n := range all {
		all[n] = host(n)
	}
	// The last group of one key is the first of the next.
	all = slices.Concat(all, []labels.Labels{labels.FromStrings("__name__", "cpu", "peer", "h999")})
	series, err := storagetest.Resolve(t.Context(), db, all...)
	require.NoError(t, err)
	var batch storage.Batch
	for _, s := range series {
		batch.Add(s, format.FloatPoint(epoch, 1), nil)
	}
	require.NoError(t, db.Append(&batch))
	require.NoError(t, db.Flush(t.Context()))
	for n := range 1000 {
		require.Len(t, read(t, db, selector(t, fmt.Sprintf(`cpu{host="h%d"}`, n), epoch, epoch)), 1, "host %d", n)
	}
	for _, text := range []string{`cpu{host=~"h1|h500|h999"}`, `cpu{host=~"h[159]0.*0"}`} {
		require.Len(t, read(t, db, selector(t, text, epoch, epoch)), 3, text)
	}
}
