package hbase

import (
	"net"
	"testing"

	"github.com/stretchr/testify/require"
)

// muteServer returns an address that accepts connections and never answers.
func muteServer(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { listener.Close() })
	return listener.Addr().String()
}

func closedPort(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	require.NoError(t, listener.Close())
	return listener.Addr().String()
}

func TestOpenNamesAnUnreachableZooKeeper(t *testing.T) {
	for cause, quorum := range map[string]string{
		"cannot ask ZooKeeper at 127.0.0.1": closedPort(t),
		"ZooKeeper did not answer":          muteServer(t),
		"with no path":                      "127.0.0.1:1/hbase",
	} {
		t.Run(cause, func(t *testing.T) {
			t.Parallel()
			requireOpenFails(t, Options{Quorum: quorum}, cause)
		})
	}
}

func requireOpenFails(t *testing.T, options Options, cause string) {
	t.Helper()
	_, err := Open(t.Context(), options)
	require.ErrorContains(t, err, cause)
	require.NotContains(t, err.Error(), "\n")
}
