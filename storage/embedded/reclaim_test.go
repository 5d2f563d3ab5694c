//go:build integration

package embedded

import (
	"testing"

	"github.com/stretchr/testify/require"
)

// A smaller store than this one of 500 MB has too few files to tell.
func TestDeletingNeedsLittleRoom(t *testing.T) {
	rows, before, after, err := deleteOnSmallDisk(t, 990, 200<<20)
	require.NoError(t, err)
	require.Less(t, after, before*4/5)
	count, err := countRows(rows)
	require.NoError(t, err)
	require.Equal(t, 990*6, count)
}
