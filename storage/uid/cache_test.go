package uid

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestLongNamesWeighWhatTheyTake(t *testing.T) {
	const memory = 256 << 20
	options := Options{Memory: memory}
	table := New(nil, options)
	names := &table.spaces[TagValue].names
	const count, size = 5000, 4000
	for id := range uint64(count) {
		names.put(id, fmt.Sprintf("%*d", size, id))
	}
	held := (len(names.young) + len(names.old)) * size
	require.Less(t, int64(held), options.Memory.Names()/2)
	require.NotEmpty(t, names.get(count-1))
}
