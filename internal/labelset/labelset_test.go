package labelset

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/prometheus/prometheus/model/labels"
	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/storage/format"
)

func TestSetsHoldWhatWasAdded(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	var table Table
	byHash := map[uint64]labels.Labels{}
	for range 20 {
		table.Reset()
		var sets []Set
		var wanted []labels.Labels
		distinct := map[labels.Label]bool{}
		for range random.IntN(300) {
			// Names and values are alike, so that swapping them makes another set.
			sent := map[string]string{}
			for _, n := range random.Perm(6)[:random.IntN(6)] {
				name := fmt.Sprint(n)
				value := []byte(fmt.Sprint(random.IntN(6)))[:random.IntN(2)]
				sent[name] = string(value)
				if len(value) > 0 {
					distinct[labels.Label{Name: name, Value: string(value)}] = true
				}
				table.Add(name, string(format.BorrowID(value)))
				clear(value)
			}
			sets = append(sets, table.End())
			wanted = append(wanted, labels.FromMap(sent).WithoutEmpty())
		}
		require.Equal(t, len(distinct), table.Len())
		for i, set := range sets {
			require.Equal(t, wanted[i].String(), set.Labels().String())
			if other, seen := byHash[set.Hash()]; seen {
				require.Equal(t, other.String(), wanted[i].String())
			}
			byHash[set.Hash()] = wanted[i]
			require.Equal(t, set.Hash(), new(Table).Of(wanted[i]).Hash())
		}
	}
}

func TestLabelsWithOneHashStayApart(t *testing.T) {
	var table Table
	first := table.find("a", "1", 7)
	require.NotSame(t, first, table.find("a", "2", 7))
	require.NotSame(t, first, table.find("b", "1", 7))
	require.Same(t, first, table.find("a", "1", 7))
}
