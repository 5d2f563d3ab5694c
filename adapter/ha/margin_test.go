package ha

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestTheMarginFollowsTheScrapeInterval(t *testing.T) {
	for name, c := range map[string]struct {
		stored, offered []int64
		want            int64
	}{
		"a close pair is stored":      {stored: []int64{0, 3000, 16_000, 32_000, 48_000}, offered: []int64{35_000}, want: 9750},
		"a gap is stored":             {stored: []int64{0, 16_000, 64_000}, offered: []int64{35_000}, want: 12_000},
		"only a gap is stored":        {stored: []int64{0, 64_000}, offered: []int64{19_000, 35_000}, want: 12_000},
		"the standby missed a scrape": {stored: []int64{0, 16_000}, offered: []int64{19_000, 51_000}, want: 12_000},
		"no list has a step":          {stored: []int64{0}, offered: []int64{3000}, want: unknownMargin},
	} {
		assert.Equal(t, c.want, marginFor(c.stored, c.offered), name)
	}
}
