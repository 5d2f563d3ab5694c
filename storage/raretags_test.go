package storage_test

import (
	"fmt"
	"math"
	"testing"

	"github.com/prometheus/prometheus/model/labels"
	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/storage/storagetest"
)

func TestRareTagsAreFoundInEveryGroup(t *testing.T) {
	db := storagetest.OpenOn(t, storagetest.Store(t), neverDue)
	// The last group of one key is the first of the next.
	flushHosts(t, db, 1000, labels.FromStrings("__name__", "cpu", "peer", "h999"))
	requireHosts := func(text string, hosts ...int) {
		want := storagetest.Contents{}
		for _, n := range hosts {
			want[host(n).String()] = []storagetest.Entry{{T: epoch, Bits: math.Float64bits(1)}}
		}
		require.Equal(t, want, contentsOf(t, db, selector(t, text, epoch, epoch)), text)
	}
	for n := range 1000 {
		requireHosts(fmt.Sprintf(`cpu{host="h%d"}`, n), n)
	}
	requireHosts(`cpu{host=~"h1|h500|h999"}`, 1, 500, 999)
	requireHosts(`cpu{host=~"h[159]0.*0"}`, 100, 500, 900)
}
