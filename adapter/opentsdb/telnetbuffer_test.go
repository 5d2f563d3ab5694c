package opentsdb

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/adapter/httpio"
)

func TestATelnetBufferGrowsOnlyWhileThereIsRoom(t *testing.T) {
	memory := httpio.NewMemory(1 << 20)
	ctx, _ := memory.Open(t.Context())
	var s telnetSession
	buffer, rest := make([]byte, 0, firstTelnetBuffer), []byte("put m")
	for range 4 {
		buffer, rest = s.grow(ctx, buffer, rest)
	}
	require.Equal(t, 64<<10, cap(buffer))
	require.Equal(t, "put m", string(rest))
	require.EqualValues(t, telnetWeight*(cap(buffer)-firstTelnetBuffer), memory.Used())
}
