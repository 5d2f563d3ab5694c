package ha

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/promtsd/promtsd/storage/format"
)

func TestTheIntervalIsToldDespiteGapsAndClosePairs(t *testing.T) {
	for name, c := range map[string]struct {
		stored, offered []int64
		want            int64
	}{
		"a close pair is stored":      {stored: []int64{0, 3000, 16_000, 32_000, 48_000}, offered: []int64{35_000}, want: 13_000},
		"a gap is stored":             {stored: []int64{0, 16_000, 64_000}, offered: []int64{35_000}, want: 16_000},
		"only a gap is stored":        {stored: []int64{0, 64_000}, offered: []int64{19_000, 35_000}, want: 16_000},
		"the standby missed a scrape": {stored: []int64{0, 16_000}, offered: []int64{19_000, 51_000}, want: 16_000},
		"no list has a step":          {stored: []int64{0}, offered: []int64{3000}, want: unknownInterval},
	} {
		assert.Equal(t, c.want, intervalOf(c.stored, c.offered), name)
	}
}

func TestAnyOffsetFillsAGapAndNothingElse(t *testing.T) {
	const interval = 1000
	for offset := int64(1); offset < interval; offset++ {
		assert.False(t, fits(format.Point{T: offset}, []int64{-interval, 0, interval}, interval), "offset %d", offset)
		for _, gap := range []int64{2 * interval, 2*interval + 1, 3 * interval} {
			filled := false
			for at := offset; at < gap; at += interval {
				if fits(format.Point{T: at}, []int64{-interval, 0, gap}, interval) {
					filled = true
					assert.GreaterOrEqual(t, min(at, gap-at), int64(interval*9/20), "offset %d in a gap of %d", offset, gap)
				}
			}
			assert.True(t, filled, "offset %d in a gap of %d", offset, gap)
		}
	}
}
